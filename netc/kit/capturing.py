"""Both passes over a batch as one CUDA graph, which the GPU runs with no Python in between."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .hardware import is_out_of_memory
from .progress import say
from .project import Batch, Measures

type Result = tuple[Tensor, Measures]
type Passes = Callable[[Batch, Tensor], Result]
_WARM_UP = 3  # batches that run as usual first, while kernels are chosen and compiled


class Recorder:
    """All that needs a GPU."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def warm_up(self, run: Callable[[], Result]) -> Result:
        """On the stream that will record, as the libraries keep workspaces for each."""
        main = torch.cuda.current_stream()
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            result = run()
        main.wait_stream(self._stream)
        return result

    @contextmanager
    def _no_waiting(self) -> Iterator[None]:
        """A wait for the GPU then raises before it starts, which leaves the recording whole."""
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(mode)

    def record(self, run: Callable[[], Result]) -> tuple[Callable[[], None], Result]:
        """Computes nothing. Each call of the function fills the result and the gradients."""
        graph = torch.cuda.CUDAGraph()
        # Another thread pins the next batch meanwhile.
        recording = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        with recording, self._no_waiting():
            result = run()
        return graph.replay, result


class Captured:
    """`passes`, for batches of one shape and one weight, when no weight has a gradient yet."""

    def __init__(self, passes: Passes, trained: Sequence[nn.Parameter], recorder: Recorder) -> None:
        self._passes, self._trained, self._recorder = passes, trained, recorder
        self._calls = 0
        self._replay: Callable[[], None] | None = None

    def __call__(self, batch: Batch, weight: Tensor) -> Result:
        self._calls += 1
        if self._calls <= _WARM_UP:
            return self._recorder.warm_up(lambda: self._passes(batch, weight))
        if self._calls == _WARM_UP + 1:
            self._record(batch, weight)
        if self._replay is None:
            return self._passes(batch, weight)
        for name, tensor in batch.items():
            self._batch[name].copy_(tensor)
        self._replay()
        for parameter, gradient in zip(self._trained, self._gradients, strict=True):
            parameter.grad = gradient
        loss, measures = self._result
        copies = ({name: values.clone() for name, values in found.items()} for found in measures)
        return loss.clone(), Measures(*copies)

    def _record(self, batch: Batch, weight: Tensor) -> None:
        self._batch = {name: tensor.clone() for name, tensor in batch.items()}
        try:
            self._replay, self._result = self._recorder.record(
                lambda: self._passes(self._batch, weight)
            )
            self._gradients = [parameter.grad for parameter in self._trained]
        except RuntimeError as error:
            reason = "too little memory" if is_out_of_memory(error) else str(error).splitlines()[0]
            say(f"note: going on without a CUDA graph: {reason}")
        for parameter in self._trained:
            parameter.grad = None
