"""CUDA graphs: which models can have them, when one is captured, and how many are kept.

Each graph has a session of its own, which only ever runs one shape in one thread. A shared session
is not safe: a larger batch reallocates cuBLAS's vector of ones under an earlier graph, the arena
lends a graph's scratch memory to other runs, and ONNX Runtime keeps graphs for each thread.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any

from ..data import listing
from ..outline import Outline
from ..sessions import Settings, Tensors, first_line
from .buffers import Buffers, Memory
from .gate import GATE

_REPEATS = 3  # calls in a row with one shape, before it is worth a session
_MOST = 8
_WEIGHT_BYTES = 2 << 30  # in all, as each graph holds a copy of the weights
_CUDA_LIBRARIES = ("torch", "cupy", "jax", "tensorflow")
# A replay would repeat their branch, their size or their noise. Recurrences wait for the GPU.
_UNREPLAYABLE = {
    *("Loop", "If", "Scan", "NonZero", "Compress", "Unique", "NonMaxSuppression"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial", "Dropout", "LSTM", "GRU", "RNN"),
}


def shape_obstacle(outline: Outline) -> str | None:
    """Why a model's work is not settled by its batch size, if it is not."""
    if found := outline.operators & _UNREPLAYABLE:
        return f"the model holds {listing(sorted(found))}"
    if outline.optional:
        return "the model has optional inputs"
    if outline.free_axes:
        return "the model has free axes besides the batch"
    return None if outline.numeric else "the model takes or gives more than numeric tensors"


def graph_obstacle(outline: Outline, settings: Settings, native: Any, memory: Memory) -> str | None:
    if settings.graphs is False:
        return "as asked"
    if settings.profile:
        return "the profiler cannot see inside one"
    if obstacle := shape_obstacle(outline):
        return obstacle
    if outline.bytes > _WEIGHT_BYTES:
        return "the weights are too large to copy"
    places = [*native.get_input_memory_infos(), *native.get_output_memory_infos()]
    if any(place.name.lower() != memory.kind for place in places):
        return "an input or an output belongs on the CPU"  # a replay would never read it again
    return None


class _OfThread(threading.local):
    def __init__(self) -> None:
        self.graphs: dict[Any, Buffers] = {}
        self.last: Any = None
        self.repeats = 0


def _shapes(feed: Tensors) -> frozenset[Any]:
    return frozenset((name, tensor.shape) for name, tensor in feed.items())


class Replays:
    def __init__(
        self,
        create: Callable[[], Any],
        memory: Memory,
        weight_bytes: int,
        obstacle: str | None,
        forced: bool,
    ) -> None:
        """`create` opens a session that captures its first run."""
        self._create, self._memory = create, memory
        self._obstacle, self._forced = obstacle, forced
        self._most = min(_MOST, _WEIGHT_BYTES // weight_bytes)
        # They outlive their threads, or else short-lived threads could capture without end.
        self._captured: list[Buffers] = []
        self._capturing = threading.Lock()
        self._own = _OfThread()

    def __str__(self) -> str:
        count = f"{len(self._captured)} captured"
        if not self._obstacle:
            return count
        return (
            f"{count}, then off: {self._obstacle}" if self._captured else f"off: {self._obstacle}"
        )

    @property
    def possible(self) -> bool:
        return bool(self._captured) or not self._obstacle

    def find(self, feed: Tensors) -> Buffers | None:
        """This thread's graph for these shapes."""
        own, shapes = self._own, _shapes(feed)
        own.repeats = own.repeats + 1 if shapes == own.last else 1
        own.last = shapes
        return own.graphs.get(shapes)

    def consider(self, feed: Tensors, results: Tensors) -> None:
        """Capture the feed that `find` had no graph for, if its shapes keep coming."""
        if self._own.repeats < _REPEATS or not self._safe():
            return
        if not self._capturing.acquire(blocking=False):
            return
        try:
            if not self._obstacle and len(self._captured) < self._most:
                self._captured.append(self._capture(feed, results))
                self._own.graphs[_shapes(feed)] = self._captured[-1]
        except Exception as error:  # the caller has its results, and the plain session is unharmed
            self._obstacle = f"a capture failed ({first_line(error)})"
        finally:
            self._capturing.release()

    def _safe(self) -> bool:
        """The gate cannot hold back a thread that reaches CUDA through another library."""
        alone = threading.active_count() == 1
        return self._forced or alone or sys.modules.keys().isdisjoint(_CUDA_LIBRARIES)

    def _capture(self, feed: Tensors, results: Tensors) -> Buffers:
        with GATE.shared():
            buffers = Buffers(self._create(), self._memory, results)
            buffers.fill(feed)
        with GATE.alone():
            buffers.compute()  # ONNX Runtime warms up and captures within this one call
        return buffers
