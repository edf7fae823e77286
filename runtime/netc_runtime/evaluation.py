"""Measuring a model against data that has the answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .data import Class, Error, Examples, Field, Mask, Source, Table, listing
from .data.splits import bind, divide
from .model import Model
from .predictions import label_names


@dataclass(frozen=True)
class Scores:
    predicts: str
    metrics: dict[str, float]
    classes: list[dict[str, Any]]  # one row for each class that occurs or is predicted


@dataclass(frozen=True)
class Evaluation:
    split: str
    examples: int
    outputs: dict[str, Scores]
    unreadable: list[str]
    trained: bool
    device: str


def _ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else 0.0


class _ClassTally:
    def __init__(self, field: Class | Mask) -> None:
        self.field = field
        self.names = label_names(field)
        self.right, self.actual, self.guessed = np.zeros((3, len(self.names)), np.int64)
        self.in_top_five = 0

    def add(self, probabilities: NDArray[Any], answers: NDArray[Any]) -> None:
        rows, answers = probabilities.reshape(-1, len(self.names)), answers.ravel()
        guesses = rows.argmax(1)
        self.right += np.bincount(answers[guesses == answers], minlength=len(self.names))
        self.actual += np.bincount(answers, minlength=len(self.names))
        self.guessed += np.bincount(guesses, minlength=len(self.names))
        if isinstance(self.field, Class):
            best = np.argsort(-rows, 1, kind="stable")[:, :5]
            self.in_top_five += int((best == answers[:, None]).sum())

    def scores(self) -> Scores:
        classes = []
        for name, right, actual, guessed in zip(
            self.names, self.right, self.actual, self.guessed, strict=True
        ):
            row: dict[str, Any] = {
                "label": name,
                "count": int(actual),
                "precision": _ratio(right, guessed),
                "recall": _ratio(right, actual),
                "f1": _ratio(2 * right, actual + guessed),
            }
            if isinstance(self.field, Mask):
                row["iou"] = _ratio(right, actual + guessed - right)
            if actual or guessed:
                classes.append(row)
        metrics = {"top1": _ratio(self.right.sum(), self.actual.sum())}
        if isinstance(self.field, Mask):
            metrics["mean_iou"] = float(np.mean([row["iou"] for row in classes]))
        elif len(self.names) > 5:
            metrics["top5"] = _ratio(self.in_top_five, self.actual.sum())
        return Scores(self.field.name, metrics, classes)


class _NumberTally:
    def __init__(self, field: Field) -> None:
        self.field = field
        self.origin: NDArray[np.float64] | None = None  # sums are taken about it, for precision
        self.rows, self.absolute, self.squared, self.spread = 0, 0.0, 0.0, 0.0
        self.total: Any = 0.0

    def add(self, outputs: NDArray[Any], answers: NDArray[Any]) -> None:
        answers = answers.reshape(len(answers), -1).astype(np.float64)
        errors = outputs.reshape(answers.shape) - answers
        self.origin = answers[0] if self.origin is None else self.origin
        self.rows += len(answers)
        self.absolute += np.abs(errors).mean(1).sum()
        self.squared += np.square(errors).mean(1).sum()
        self.spread += np.square(answers - self.origin).mean(1).sum()
        self.total += (answers - self.origin).sum(0)

    def scores(self) -> Scores:
        metrics = {"mae": self.absolute / self.rows, "rmse": np.sqrt(self.squared / self.rows)}
        if (variation := self.spread - np.square(self.total).mean() / self.rows) > 0:
            metrics["r2"] = 1 - self.squared / variation
        return Scores(self.field.name, {name: float(v) for name, v in metrics.items()}, [])


def _choose(
    model: Model, source: Source, fields: Sequence[Field], split: str | None
) -> tuple[str, Table]:
    """The rows to measure on: by default, ones that training did not see."""
    tables = {name: bind(table, fields)[0] for name, table in source.read().items()}
    holdout = model.contract.holdout
    if holdout and "train" in tables and tables["train"].fingerprint() == holdout.fingerprint:
        whole = {"all": tables["train"]} if len(tables) == 1 else {}
        tables |= divide(tables["train"], model.contract.fields, holdout) | whole
    elif tables.keys() == {"train"}:
        if holdout and split != "all" and holdout.resembles(tables["train"]):
            raise Error(
                "changed-data",
                f"{tables['train'].origin} looks like the training data with some rows changed, "
                "so the rows that were held out cannot be found again",
                "give the data as it was, or data that training never saw; --split all measures "
                "every row, trained on or not",
            )
        tables = {"all": tables["train"]}
    split = split or next(name for name in ("test", "val", "all", "train") if name in tables)
    if split not in tables:
        raise Error("bad-data", f"the data has no `{split}` split", f"it has {listing(tables)}")
    return split, tables[split]


def evaluate(model: Model, source: Source, split: str | None = None) -> Evaluation:
    tallies: dict[str, _ClassTally | _NumberTally] = {}
    for output in model.contract.outputs:
        if output.predicts:
            field = model.contract.field_named(output.predicts)
            tallies[output.name] = (
                _ClassTally(field) if isinstance(field, Class | Mask) else _NumberTally(field)
            )
    if not tallies:
        raise Error(
            "bad-model",
            f"no output of {model.path} says what it predicts, so there is nothing to measure",
            "add `predicts: INPUT` to the output layer, and export again",
        )
    fields = list(dict.fromkeys([*model.inputs, *(tally.field for tally in tallies.values())]))
    split, table = _choose(model, source, fields, split)
    examples = Examples(bind(table, fields, model.contract.fields)[1], table)
    count = 0
    for rows, arrays, predictions in model.stream(examples, skip=True):
        count += len(rows)
        for name, tally in tallies.items():
            is_class = isinstance(tally, _ClassTally)
            outputs = predictions.probabilities(name) if is_class else predictions[name]
            tally.add(outputs, arrays[tally.field.name])
    if not count:
        raise Error("bad-image", f"no image can be read. The first: {examples.unreadable[0]}")
    scores = {name: tally.scores() for name, tally in tallies.items()}
    return Evaluation(split, count, scores, examples.unreadable, model.trained, model.device)
