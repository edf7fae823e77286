"""A model's outputs, and how to read them as labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contract import Contract, Output
from .data import Arrays, Class, Error, Mask


def label_names(field: Class | Mask) -> list[str]:
    """A name for every class; one that has none goes by its number."""
    named = field.labels or ()
    return [*named, *(f"#{index}" for index in range(len(named), field.count or 0))]


class Predictions(dict[str, NDArray[Any]]):
    """Each output's array by name, with one row for each example."""

    def __init__(self, arrays: Arrays, contract: Contract) -> None:
        super().__init__(arrays)
        self.contract = contract

    def _classifying(self, name: str | None) -> tuple[Output, Class | Mask]:
        for output in self.contract.outputs:
            if output.predicts and name in (None, output.name):
                field = self.contract.field_named(output.predicts)
                if isinstance(field, Class | Mask):
                    return output, field
        which = f"the output `{name}` does not predict" if name else "no output predicts"
        raise Error("bad-model", f"{which} a class", "`predicts` on a layer says that it does")

    def probabilities(self, output: str | None = None) -> NDArray[np.float32]:
        """[N, classes], or [N, height, width, classes]; of the first such output by default."""
        found, _ = self._classifying(output)
        scores = np.moveaxis(self[found.name], found.class_axis + 1, -1)
        if scores.shape[-1] == 1:  # one unit scores the second of two classes
            first = 1 - scores if found.form == "probabilities" else np.zeros_like(scores)
            scores = np.concatenate([first, scores], -1)
        if found.form != "probabilities":
            scores = np.exp(scores - scores.max(-1, keepdims=True))
            scores /= scores.sum(-1, keepdims=True)
        return scores

    def top(self, k: int = 5, output: str | None = None) -> list[list[tuple[str, float]]]:
        """For each example, its `k` likeliest labels with their probabilities."""
        _, field = self._classifying(output)
        if isinstance(field, Mask):
            raise Error("bad-model", "a mask has a class for each pixel", "use `probabilities`")
        names = label_names(field)
        rows = self.probabilities(output)
        best = np.argsort(-rows, -1, kind="stable")[:, :k]
        return [
            [(names[i], float(row[i])) for i in ids] for row, ids in zip(rows, best, strict=True)
        ]
