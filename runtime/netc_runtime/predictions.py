"""A model's outputs, and how to read them as labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contract import Contract, Output
from .data import Arrays, Class, Error, Image, Labels, Mask, Text, listing
from .data.examples import Rows


def _label_name(field: Class | Labels | Mask, index: int) -> str:
    return field.labels[index] if field.labels and index < len(field.labels) else f"#{index}"


def label_names(field: Class | Labels | Mask) -> list[str]:
    """A name for every class; one that has none goes by its number."""
    count = max(len(field.labels or ()), field.count or 0)
    return [_label_name(field, index) for index in range(count)]


def _largest(rows: NDArray[Any], k: int) -> NDArray[np.int64]:
    """The places of each row's `k` largest, without sorting the rest. Of equals, the first wins."""
    left = rows.copy()
    best = np.empty(rows[:, :k].shape, np.int64)
    every = np.arange(len(rows))
    for places in best.T:
        places[:] = left.argmax(-1)
        left[every, places] = -np.inf
    return best


def _stacked(arrays: Sequence[NDArray[Any]], places: Sequence[Rows]) -> NDArray[Any]:
    """Each one's rows at its places, padded with zeros to the largest."""
    counts, *sizes = zip(*(array.shape for array in arrays), strict=True)
    whole = np.zeros((sum(counts), *map(max, sizes)), arrays[0].dtype)
    for array, rows in zip(arrays, places, strict=True):
        corner = whole[:, *(slice(size) for size in array.shape[1:])]
        corner[rows] = array
    return whole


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
        groups, found = zip(*parts, strict=True)
        if len(found) == 1 and (rows := groups[0].tolist()) == sorted(rows):
            return parts[0][1]
        every = np.sort(np.concatenate(groups))
        places = [np.searchsorted(every, group) for group in groups]
        arrays = {name: _stacked([part[name] for part in found], places) for name in found[0]}
        lengths = {n: _stacked([p._lengths[n] for p in found], places) for n in found[0]._lengths}
        return cls(arrays, found[0].contract, lengths)

    def _ragged(self, name: str) -> list[tuple[int, NDArray[np.int64]]]:
        """An output's ragged axes, each with the rows' lengths along it."""
        if name not in self:
            raise Error("bad-option", f"there is no output `{name}`", f"there are {listing(self)}")
        axes = []
        for output in self.contract.outputs:
            for axis, source, steps in output.ragged if output.name == name else ():
                lengths = self._lengths[source]
                for times, plus, over in steps:
                    lengths = np.maximum((lengths * times + plus) // over, 0)
                axes.append((axis, lengths))
        return axes

    def lengths(self, output: str) -> NDArray[np.int64]:
        """[N] for an output with one ragged axis, and otherwise [N, ragged axes]."""
        found = [lengths for _, lengths in self._ragged(output)]
        table = np.array(found, np.int64).reshape(len(found), len(self[output])).T
        return table[:, 0] if len(found) == 1 else table

    def rows(self, output: str | None = None) -> list[NDArray[Any]]:
        """Each example's own part of an output, without padding; of the first, by default."""
        name = output or self.contract.outputs[0].name
        axes, rows = self._ragged(name), list(self[name])
        for axis, lengths in axes:
            whole = (slice(None),) * axis
            rows = [row[(*whole, slice(n))] for row, n in zip(rows, lengths, strict=True)]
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
            field = self.contract.target_of(output)
            if name in (None, output.name) and isinstance(field, kind):
                return output, field
        which = f"the output `{name}` does not predict" if name else "no output predicts"
        raise Error("bad-model", f"{which} {noun}", "`predicts` on a layer says that it does")

    def probabilities(self, output: str | None = None) -> NDArray[np.float32]:
        """[N, classes], or [N, height, width, classes]; of the first such output by default."""
        found, field = self._predicting(output, Class | Labels | Mask, "a class")
        scores = self[found.name]
        if scores.ndim > 2:
            scores = np.moveaxis(scores, found.class_axis + 1, -1)
        if isinstance(field, Labels):  # each label has a probability of its own
            return scores if found.form == "probabilities" else np.exp(-np.logaddexp(0, -scores))
        if scores.shape[-1] == 1:  # one unit scores the second of two classes
            first = 1 - scores if found.form == "probabilities" else np.zeros_like(scores)
            scores = np.concatenate([first, scores], -1)
        if found.form != "probabilities":
            with np.errstate(invalid="ignore"):  # an infinite logit gives NaN, which callers see
                scores = np.exp(scores - scores.max(-1, keepdims=True))
            scores /= scores.sum(-1, keepdims=True)
        return scores

    def labels(self, output: str | None = None, threshold: float = 0.5) -> list[list[str]]:
        """For each example, the labels whose probability is over `threshold`, likeliest first."""
        found, field = self._predicting(output, Labels, "a `labels` input")
        rows, names = self.probabilities(found.name), label_names(field)
        ranked = np.argsort(-rows, 1, kind="stable")
        counts = (rows > threshold).sum(1)
        return [[names[i] for i in ids[:count]] for ids, count in zip(ranked, counts, strict=True)]

    def top(self, k: int = 5, output: str | None = None) -> list[list[tuple[str, float]]]:
        """For each example, its `k` likeliest labels with their probabilities."""
        _, field = self._predicting(output, Class | Labels | Mask, "a class")
        if isinstance(field, Mask):
            raise Error("bad-model", "a mask has a class for each pixel", "use `probabilities`")
        rows = self.probabilities(output)
        best = _largest(rows, k)
        pairs = zip(best.tolist(), rows[np.arange(len(rows))[:, None], best].tolist(), strict=True)
        return [
            [(_label_name(field, i), p) for i, p in zip(ids, found, strict=True)]
            for ids, found in pairs
        ]
