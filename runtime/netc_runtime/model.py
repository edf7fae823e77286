"""A loaded ONNX file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .checking import Signature
from .contract import Contract, read_contract
from .data import Arrays, Error, Examples, Field, Mask, Picture, Table, Text, listing
from .data.examples import Rows
from .data.fields import without_noise
from .devices import first_line, open_session
from .predictions import Predictions
from .sampling import Sampling
from .values import as_rows

_BATCH_BYTES = 8 << 20  # of input: about 50 photographs, or thousands of table rows
_BATCH_ROWS = 256
_BATCH_PLACES = 8192  # of sequences, padding included


class Model:
    def __init__(self, path: str | os.PathLike[str], device: str = "auto") -> None:
        self.path = Path(path)
        if not self.path.is_file():
            inside = self.path / "model.onnx"
            hint = f"did you mean {inside}?" if inside.is_file() else "`netc build` writes one"
            raise Error("bad-model", f"{self.path} is not an ONNX file", hint)
        self.session = open_session(self.path, device)
        self.device = self.session.device
        self.device_reason = self.session.reason
        metadata = self.session.native.get_modelmeta().custom_metadata_map
        self._contract = read_contract(metadata, self.path)

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.session.native, self._contract)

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

    @cached_property
    def prompt(self) -> Field | None:
        """The start of what a decoder generates, as an input."""
        if (generation := self.contract.generation) is None:
            return None
        target = self.contract.field_named(generation.target)
        if not isinstance(target, Text):
            return replace(target, name=generation.prompt, target=False)
        whole: dict[str, Any] = {"eos": False, "shortest": 0, "window": None, "truncate": None}
        return replace(target, name=generation.prompt, bind=target.bind or target.name, **whole)

    @property
    def inputs(self) -> list[Field]:
        """What each example gives. For a decoder with no other input, that is its prompt."""
        return self.required or ([self.prompt] if self.prompt else [])

    @property
    def required(self) -> list[Field]:
        """The inputs that it cannot run without."""
        return without_noise(map(self.contract.field_named, self.contract.inputs))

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
        options = {
            "temperature": temperature,
            "top_k": top_k,
            "max_length": max_length,
            "keep": keep,
        }
        return self._predict(values, named, prompt, Sampling.of(n=n, seed=seed, **options))

    def _predict(
        self, values: Sequence[Any], named: Mapping[str, Any], prompt: Any, sampling: Sampling
    ) -> Predictions:
        if values or named or self.required:
            examples = self.examples(self.inputs, self._table(values, named), sampling, prompt)
        else:
            examples = self.from_nothing(sampling, prompt)
        parts = [(rows, found) for rows, _, found in self.stream(examples, sampling=sampling)]
        return Predictions.joined(parts)

    def from_nothing(self, sampling: Sampling, prompt: Any = None) -> Examples:
        """For a model that needs no input."""
        if isinstance(self.prompt, Text) or (self.prompt and prompt is not None):
            return self.examples(
                self.inputs, self._table(["" if prompt is None else prompt], {}), sampling
            )
        return self.examples(
            [], Table("the samples", {"": np.zeros((1, 0))}, named=False), sampling, prompt
        )

    def _table(self, values: Sequence[Any], named: Mapping[str, Any]) -> Table:
        fields = self.inputs
        names = [field.name for field in fields]
        given = dict(zip(names, values, strict=False)) | dict(named)
        if len(values) + len(named) != len(given) or given.keys() != set(names):
            raise Error("bad-input", f"the model takes {listing(names) or 'no input'}, once each")
        columns = {field.name: as_rows(field, given[field.name]) for field in fields}
        sizes = {len(cells) for cells in columns.values()}
        if len(sizes) > 1 or 0 in sizes:
            counts = ", ".join(f"`{name}` has {len(cells)}" for name, cells in columns.items())
            message = f"the inputs need the same number of examples, one at least: {counts}"
            raise Error("bad-input", message)
        return Table("the input", columns, named=False)

    def examples(
        self, fields: Sequence[Field], table: Table, sampling: Sampling, prompt: Any = None
    ) -> Examples:
        """A table's rows, each `sampling.n` times over, with a prompt for all or for each."""
        sampling.check(self.contract)
        if prompt is not None:
            if self.prompt is None or not self.required:
                reason = "its input is its prompt" if self.prompt else "it does not generate"
                raise Error("bad-option", f"this model takes no further prompt: {reason}")
            cells = list(as_rows(self.prompt, prompt))
            if len(cells) not in (1, len(table)):
                message = f"there are {len(cells)} prompts for {len(table)} examples"
                raise Error("bad-input", message)
            fields = [*fields, replace(self.prompt, bind=None)]
            column = {self.prompt.name: cells * (len(table) // len(cells))}
            table = replace(table, columns={**table.columns, **column})
        if sampling.n > 1:
            table = table.select(np.arange(len(table)).repeat(sampling.n))
        examples = Examples(fields, table)
        generation = self.contract.generation
        if generation and (prompts := examples.ragged.get(generation.prompt)):
            most, row = sampling.max_length or generation.max_length, int(prompts.lengths.argmax())
            if prompts.lengths[row] > most:
                problem = (
                    f"the prompt has {prompts.lengths[row]:,} tokens, and `max_length` is {most}"
                )
                hint = "`max_length` counts the prompt; --max-length raises it"
                raise fields[-1].fault(table, row, problem, hint)
        return examples

    def batches(self, examples: Examples) -> list[Rows]:
        """Groups of rows that are worth running together."""
        row_bytes = sum(array[0].nbytes for array in examples.arrays.values())
        row_bytes += sum(int(np.prod(f.shape)) for f in self.inputs if isinstance(f, Picture))
        size = min(max(_BATCH_BYTES // max(row_bytes, 1), 1), _BATCH_ROWS)
        rows, groups = examples.by_length(examples.rows), []
        while len(rows):
            count = min(size, len(rows))
            for found in examples.ragged.values():
                places = np.maximum.accumulate(found.lengths[rows[:count]]) * np.arange(
                    1, count + 1
                )
                count = max(int(np.searchsorted(places, _BATCH_PLACES, "right")), 1)
            groups.append(rows[:count])
            rows = rows[count:]
        return groups

    def stream(
        self, examples: Examples, skip: bool = False, sampling: Sampling | None = None
    ) -> Iterator[tuple[Rows, Arrays, Predictions]]:
        """Run examples a batch at a time; with `skip`, past images that cannot be read.

        Sequences come in the order of their lengths.
        """
        sampling = sampling or Sampling()
        for rows, arrays in examples.batches(self.batches(examples), skip):
            prompted = self.prompt is not None and self.prompt.name in arrays
            yield (
                rows,
                arrays,
                self.run_batch(arrays | sampling.feed(self.contract, rows, prompted)),
            )

    def run_batch(self, arrays: Arrays) -> Predictions:
        """`run` on those of a batch's arrays that the graph takes."""
        feed = {name: arrays[name] for name in self.signature.arguments if name in arrays}
        feed |= {f.name: feed[f.name].astype(np.int64) for f in self.inputs if isinstance(f, Mask)}
        return Predictions(self.run(feed), self.contract, feed)

    def run(self, arrays: Mapping[str, Any]) -> Arrays:
        """Run the graph on tensors that are already as it takes them."""
        feed = self.signature.checked(arrays)
        try:
            return self.session.run(feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            message = f"{self.path} failed on the {self.device}: {first_line(error)}"
            raise Error("run-failed", message) from None


def load(path: str | os.PathLike[str], device: str = "auto") -> Model:
    """Open an ONNX file on `cuda`, on `cpu`, or with `auto` on a GPU if one works."""
    return Model(path, device)
