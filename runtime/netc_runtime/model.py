"""A loaded ONNX file."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .batching import batch_rows
from .checking import Signature
from .consistency import check_graph
from .contract import Contract, read_contract, read_form
from .data import Arrays, Error, Examples, Field, Mask, Text
from .data.examples import Rows
from .data.splits import bind
from .devices import open_session
from .outline import require_file
from .predictions import Predictions
from .prompts import examples_from_nothing, prompted_examples
from .sampling import Sampling
from .sessions import Tensors
from .values import as_table


def _silenced(outputs: Arrays, lengths: Arrays) -> Arrays:
    """Zeros for the rows whose texts are all empty, from which a translator makes something up."""
    blank = ~np.any(list(lengths.values()), 0)
    if not blank.any():
        return outputs
    return {name: np.where(blank, 0, array.T).T for name, array in outputs.items()}


class Model:
    def __init__(
        self,
        path: str | os.PathLike[str],
        device: str = "auto",
        *,
        threads: int | None = None,
        profile: str | os.PathLike[str] | None = None,
        tf32: bool | None = None,
        nhwc: bool | None = None,
        graphs: bool | None = None,
        mapped: bool = False,
    ) -> None:
        """Open an ONNX file on `cpu`, `cuda`, `cuda:1` or `tensorrt`, or with `auto` on the best.

        `threads` is for one run on the CPU, and `profile` starts the name of the profiler's file.
        `tf32`, `nhwc` and `graphs` overrule what a GPU does by default. `mapped` loads faster on a
        CPU, but the file must then not be overwritten in place while the model is in use.
        """
        self.path = Path(path)
        require_file(self.path)
        self._mapped = self.path.stat() if mapped else None
        try:
            self.session = open_session(
                self.path,
                device,
                threads=threads,
                profile=profile,
                tf32=tf32,
                nhwc=nhwc,
                graphs=graphs,
                mapped=mapped,
            )
            metadata = self.session.native.get_modelmeta().custom_metadata_map
            self._contract = read_contract(metadata, self.path)
            self.signature = Signature(self.session.native, self._contract, self.session.gpu)
        except UnicodeDecodeError:
            raise Error("bad-model", f"cannot load {self.path}: its text is damaged") from None
        self._require_unchanged(loading=True)
        self._check_metadata()
        self.device = self.session.device
        self.device_reason = self.session.reason
        self.form = read_form(metadata)

    def _check_metadata(self) -> None:
        ends = self.session.native.get_inputs(), self.session.native.get_outputs()
        try:
            if self._contract:
                check_graph(self._contract, *({t.name: t.shape for t in end} for end in ends))
        except ValueError as fault:
            raise Error("bad-model", f"{self.path} has damaged netc metadata: {fault}") from None

    def _require_unchanged(self, loading: bool = False) -> None:
        """Once it is loaded, a mapped file may be replaced, as netc does, but not written to."""
        if self._mapped and self.path.exists():
            now = self.path.stat()
            written = now.st_mtime_ns != self._mapped.st_mtime_ns
            if written if os.path.samestat(now, self._mapped) else loading:
                raise Error("bad-model", f"{self.path} changed while it was in use", "run it again")

    def end_profile(self) -> Path:
        """Stop the profiler that `profile` started, and give the JSON file that it wrote."""
        return Path(self.session.native.end_profiling())

    @property
    def graphs(self) -> str:
        """How many CUDA graphs have been captured, or why none will be."""
        return self.session.graphs

    @property
    def contract(self) -> Contract:
        if self._contract is None:
            raise Error(
                "bad-model",
                f"{self.path} was not written by netc, so it does not say how to prepare its input",
                "from Python, `run` takes its raw tensors",
            )
        return self._contract

    @property
    def trained(self) -> bool:
        return self.contract.trained

    @property
    def inputs(self) -> list[Field]:
        """What `predict` takes."""
        return self.contract.given

    def predict(self, /, *values: Any, **named: Any) -> Predictions:
        """Prepare and run examples: for each input, one value or a list of them.

        An image is a path, a Pillow image or a uint8 array; a class is its name; a tensor is an
        array or nested lists.
        """
        return self._predict(values, named, None, Sampling())

    def generate(
        self,
        /,
        *values: Any,
        prompt: Any = None,
        n: int = 1,
        seed: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        max_length: int | None = None,
        keep: float | None = None,
        **named: Any,
    ) -> Predictions:
        """`predict`, with `n` results for each example, which all start with its `prompt`."""
        settings = {"temperature": temperature, "top_k": top_k, "max_length": max_length}
        sampling = Sampling.of(n=n, seed=seed, keep=keep, **settings)
        return self._predict(values, named, prompt, sampling)

    def _predict(
        self, values: Sequence[Any], named: Mapping[str, Any], prompt: Any, sampling: Sampling
    ) -> Predictions:
        contract = self.contract
        if values or named or contract.required:
            table = as_table(contract.given, values, named)
            fields = bind(table, contract.given, contract.fields)[1]
            examples = prompted_examples(contract, fields, table, sampling, prompt)
        else:
            examples = examples_from_nothing(contract, sampling, prompt)
        batches = self.stream(examples, sampling=sampling)
        return Predictions.joined([(rows, predictions) for rows, _, predictions in batches])

    def stream(
        self,
        examples: Examples,
        skip: bool = False,
        sampling: Sampling | None = None,
        first: int = 0,
    ) -> Iterator[tuple[Rows, Arrays, Predictions]]:
        """Run examples a batch at a time; with `skip`, past images that cannot be read.

        Sequences come in the order of their lengths. For their noise, rows count from `first`.
        """
        contract, sampling = self.contract, sampling or Sampling()
        waiting: deque[tuple[Rows, Arrays]] = deque()  # a GPU reads ahead of its results

        def feeds() -> Iterator[Tensors]:
            for rows, arrays in examples.batches(batch_rows(contract, examples), skip):
                prompted = contract.prompt is not None and contract.prompt.name in arrays
                drawn = arrays | sampling.feed(contract, rows + first, prompted)
                waiting.append((rows, drawn))
                yield self._feed(drawn)

        for outputs in self.session.stream(feeds()):
            self._require_unchanged()
            rows, arrays = waiting.popleft()
            # A row that is too short for the network is made longer, and that is no part of it.
            own = {f"{name}_lengths": row.lengths[rows] for name, row in examples.ragged.items()}
            if self._translates:
                outputs = _silenced(outputs, own)
            yield rows, arrays | own, Predictions(outputs, contract, own)

    @cached_property
    def _translates(self) -> bool:
        texts = [self.contract.generated, *self.contract.required]
        return len(texts) > 1 and all(isinstance(field, Text) for field in texts)

    def _feed(self, arrays: Arrays) -> Tensors:
        feed = {name: arrays[name] for name in self.signature.arguments if name in arrays}
        feed |= {f.name: feed[f.name].astype(np.int64) for f in self.inputs if isinstance(f, Mask)}
        return self.signature.checked(self.contract.with_margins(feed))

    def run_batch(self, arrays: Arrays) -> Arrays:
        """`run` on those of a batch's arrays that the graph takes."""
        outputs = self.session.run(self._feed(arrays))
        self._require_unchanged()
        return outputs

    def run(self, arrays: Mapping[str, Any]) -> Tensors:
        """Run the graph on tensors that are already as it takes them.

        If any is a torch or CuPy tensor on the model's GPU, so are the results.
        """
        return self.session.run(self.signature.checked(arrays))


load = Model
