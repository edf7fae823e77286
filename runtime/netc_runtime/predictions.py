"""A model's outputs, and how to read them as labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contract import Contract, Output
from .data import Arrays, Class, Error, Image, Mask, Text
from .data.examples import Rows


def label_names(field: Class | Mask) -> list[str]:
    """A name for every class; one that has none goes by its number."""
    named = field.labels or ()
    return [*named, *(f"#{index}" for index in range(len(named), field.count or 0))]


def _stacked(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """One after another, each padded with zeros to the largest."""
    if len({array.shape[1:] for array in arrays}) > 1:
        shape = np.max([array.shape for array in arrays], 0)[1:]
        arrays = [np.pad(a, [(0, 0), *((0, n) for n in shape - a.shape[1:])]) for a in arrays]
    return np.concatenate(arrays)


class Predictions(dict[str, NDArray[Any]]):
    """Each output's array by name, with one row for each example. Sequences end in zeros."""

    def __init__(self, arrays: Arrays, contract: Contract, inputs: Arrays | None = None) -> None:
        super().__init__(arrays)
        self.contract = contract
        known = {**(inputs or {}), **arrays}
        self._lengths = {n: known[n] for output in contract.outputs for _, n, _ in output.ragged}

    @classmethod
    def joined(cls, parts: Sequence[tuple[Rows, "Predictions"]]) -> "Predictions":
        """The predictions for some groups of rows as one, in the rows' order."""
        order = np.argsort(np.concatenate([rows for rows, _ in parts]))
        found = [part for _, part in parts]
        arrays = {name: _stacked([part[name] for part in found])[order] for name in found[0]}
        lengths = {
            n: _stacked([part._lengths[n] for part in found])[order] for n in found[0]._lengths
        }
        return cls(arrays, found[0].contract, lengths)

    def rows(self, output: str) -> list[NDArray[Any]]:
        """Each example's own part of an output, without padding."""
        rows = list(self[output])
        for axis, name, steps in next(o.ragged for o in self.contract.outputs if o.name == output):
            lengths = self._lengths[name]
            for times, plus, over in steps:
                lengths = (lengths * times + plus) // over
            rows = [row.take(range(n), axis) for row, n in zip(rows, lengths, strict=True)]
        return rows

    def token_ids(self, output: str | None = None) -> tuple[Text, list[NDArray[np.int64]]]:
        """What was generated, or the likeliest token at each place."""
        found, field = self._predicting(output, Text, "a text")
        rows = self.rows(found.name)
        if found.form != "generated":
            by_place = (np.moveaxis(row, found.class_axis, -1) for row in rows)
            rows = [np.where(field.writable, row, -np.inf).argmax(-1) for row in by_place]
        return field, rows

    def texts(self, output: str | None = None) -> list[str]:
        """For each example its text; of the first output that predicts one, by default."""
        field, rows = self.token_ids(output)
        return [field.decode(row.tolist()) for row in rows]

    def greys(self, output: str | None = None) -> NDArray[Any]:
        """`images` before they are rounded."""
        found, field = self._predicting(output, Image, "an image")
        if found.form == "generated":
            return self[found.name]
        return np.asarray(field.greys(self[found.name], found.form.endswith("logits")))

    def images(self, output: str | None = None) -> NDArray[np.uint8]:
        """[N, H, W, C]; of the first output that predicts an image, by default."""
        return np.asarray(np.nan_to_num(self.greys(output)).round(), np.uint8)

    def _predicting(self, name: str | None, kind: Any, noun: str) -> tuple[Output, Any]:
        for output in self.contract.outputs:
            if output.predicts and name in (None, output.name):
                field = self.contract.field_named(output.predicts)
                if isinstance(field, kind):
                    return output, field
        which = f"the output `{name}` does not predict" if name else "no output predicts"
        raise Error("bad-model", f"{which} {noun}", "`predicts` on a layer says that it does")

    def probabilities(self, output: str | None = None) -> NDArray[np.float32]:
        """[N, classes], or [N, height, width, classes]; of the first such output by default."""
        found, _ = self._predicting(output, Class | Mask, "a class")
        scores: NDArray[Any] = np.moveaxis(self[found.name], found.class_axis + 1, -1)
        if scores.shape[-1] == 1:  # one unit scores the second of two classes
            first = 1 - scores if found.form == "probabilities" else np.zeros_like(scores)
            scores = np.concatenate([first, scores], -1)
        if found.form != "probabilities":
            scores = np.exp(scores - scores.max(-1, keepdims=True))
            scores /= scores.sum(-1, keepdims=True)
        return scores

    def top(self, k: int = 5, output: str | None = None) -> list[list[tuple[str, float]]]:
        """For each example, its `k` likeliest labels with their probabilities."""
        _, field = self._predicting(output, Class | Mask, "a class")
        if isinstance(field, Mask):
            raise Error("bad-model", "a mask has a class for each pixel", "use `probabilities`")
        names = label_names(field)
        rows = self.probabilities(output)
        best = np.argsort(-rows, -1, kind="stable")[:, :k]
        return [
            [(names[i], float(row[i])) for i in ids] for row, ids in zip(rows, best, strict=True)
        ]
