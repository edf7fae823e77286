"""Metrics that are gathered a batch at a time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..contract import Output
from ..data import Arrays, Class, Error, Examples, Field, Frames, Image, Labels, Mask, Text
from ..data.text import UNKNOWN
from ..predictions import Predictions, label_names

_MOST_TAGS = 200  # an aligned text with more tokens holds words, which are not listed


@dataclass(frozen=True)
class Scores:
    predicts: str | None
    metrics: dict[str, float]
    classes: list[dict[str, Any]]  # one row for each class that occurs or is predicted


def _ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else 0.0


def _own_places(batch: Arrays, field: Field) -> NDArray[Any]:
    """Those of all the rows, one after another."""
    padded, lengths = batch[field.name], batch[f"{field.name}_lengths"]
    return padded[np.arange(padded.shape[1]) < lengths[:, None]]


def _nothing_to_measure(field: Field) -> Error:
    return Error(
        "bad-data", f"every row of `{field.name}` is empty, so there is nothing to measure"
    )


def require_readable(examples: Examples) -> None:
    """Once every row has been tried."""
    if len(examples.unreadable) == len(examples):
        raise Error("bad-image", f"no image can be read. The first: {examples.unreadable[0]}")


def likelihood_metrics(nats: float, tokens: int, unknown: int, field: Text) -> dict[str, float]:
    """<unk> is easier to predict than the words that it stands for, so its share is given too."""
    if not tokens:
        raise _nothing_to_measure(field)
    metrics = {"nats_per_token": nats / tokens, "perplexity": math.exp(min(nats / tokens, 700))}
    return metrics | ({"unknown": unknown / tokens} if unknown else {})


def _class_rows(
    names: Iterable[str], counts: Iterable[NDArray[np.int64]], iou: bool = False
) -> list[dict[str, Any]]:
    """For each class that occurs or is guessed. `counts` are the right, actual and guessed."""
    return [
        {
            "label": name,
            "count": int(actual),
            "precision": _ratio(right, guessed),
            "recall": _ratio(right, actual),
            "f1": _ratio(2 * right, actual + guessed),
            **({"iou": _ratio(right, actual + guessed - right)} if iou else {}),
        }
        for name, right, actual, guessed in zip(names, *counts, strict=True)
        if actual or guessed
    ]


def _area_under_curve(negatives: NDArray[Any], positives: NDArray[Any]) -> float:
    """The share of pairs in which the positive scores higher. A tie counts as a half."""
    ordered = np.sort(negatives)
    halves = (ordered.searchsorted(positives) + ordered.searchsorted(positives, "right")).sum()
    return _ratio(halves / 2, len(negatives) * len(positives))


class _ClassTally:
    def __init__(self, output: Output, field: Class | Mask) -> None:
        self.output, self.field = output, field
        self.names = label_names(field)
        self.right, self.actual, self.guessed = np.zeros((3, len(self.names)), np.int64)
        self.in_top_five = 0
        self.second: list[list[NDArray[Any]]] = [[], []]  # its probabilities, by the true class

    def add(self, predictions: Predictions, batch: Arrays) -> None:
        rows = predictions.probabilities(self.output.name).reshape(-1, len(self.names))
        answers, guesses = batch[self.field.name].ravel(), rows.argmax(1)
        own = np.take_along_axis(rows, answers[:, None], 1)
        known = ~np.isnan(own[:, 0])  # a row that overflowed guesses nothing
        hits = known & (guesses == answers)
        self.right += np.bincount(answers[hits], minlength=len(self.names))
        self.actual += np.bincount(answers, minlength=len(self.names))
        self.guessed += np.bincount(guesses[known], minlength=len(self.names))
        if isinstance(self.field, Mask):
            return
        earlier = np.arange(len(self.names)) < answers[:, None]  # of equals, the first wins
        ahead = np.count_nonzero((rows > own) | (earlier & (rows == own)), 1)
        self.in_top_five += int((known & (ahead < 5)).sum())
        for answer, found in enumerate(self.second if len(self.names) == 2 else ()):
            found.append(rows[known & (answers == answer), 1])

    def scores(self) -> Scores:
        counts = self.right, self.actual, self.guessed
        classes = _class_rows(self.names, counts, iou=isinstance(self.field, Mask))
        metrics = {"top1": _ratio(self.right.sum(), self.actual.sum())}
        if isinstance(self.field, Mask):
            metrics["mean_iou"] = float(np.mean([row["iou"] for row in classes]))
        elif len(self.names) > 5:
            metrics["top5"] = _ratio(self.in_top_five, self.actual.sum())
        elif len(self.names) == 2 and self.actual.all():
            metrics["auc"] = _area_under_curve(*map(np.concatenate, self.second))
        metrics["baseline"] = _ratio(self.actual.max(), self.actual.sum())
        return Scores(self.field.name, metrics, classes)


class _LabelTally:
    def __init__(self, output: Output, field: Labels) -> None:
        self.output, self.field = output, field
        self.counts = np.zeros((3, field.count or 0), np.int64)  # right, actual and guessed
        self.rows, self.exact, self.f1 = 0, 0, 0.0

    def add(self, predictions: Predictions, batch: Arrays) -> None:
        guessed = predictions.probabilities(self.output.name) > 0.5
        actual = batch[self.field.name] > 0.5
        right, both = (guessed & actual).sum(1), guessed.sum(1) + actual.sum(1)
        self.counts += np.sum([guessed & actual, actual, guessed], 1)
        self.rows += len(actual)
        self.exact += int((2 * right == both).sum())
        self.f1 += float(np.where(both, 2 * right / both.clip(min=1), 1).sum())

    def scores(self) -> Scores:
        classes = _class_rows(label_names(self.field), self.counts)
        right, actual, guessed = self.counts.sum(1)
        metrics = {
            "f1": self.f1 / self.rows,
            "micro_f1": _ratio(2 * right, actual + guessed),
            "macro_f1": _ratio(sum(row["f1"] for row in classes), len(classes)),
            "exact": self.exact / self.rows,
        }
        return Scores(self.field.name, metrics, classes)


class _NumberTally:
    def __init__(self, output: Output, field: Field) -> None:
        self.output, self.field = output, field
        self.origin: NDArray[np.float64] | None = None  # sums are taken about it, for precision
        self.rows, self.absolute, self.squared, self.spread = 0, 0.0, 0.0, 0.0
        self.total: Any = 0.0

    def add(self, predictions: Predictions, batch: Arrays) -> None:
        outputs, answers = predictions[self.output.name], batch[self.field.name]
        if isinstance(self.field, Frames):
            outputs = np.concatenate(predictions.rows(self.output.name))
            answers = _own_places(batch, self.field)
            if not len(answers):
                return
        answers = answers.reshape(len(answers), -1).astype(np.float64)
        errors = outputs.reshape(answers.shape) - answers
        self.origin = answers[0] if self.origin is None else self.origin
        self.rows += len(answers)
        self.absolute += np.abs(errors).mean(1).sum()
        self.squared += np.square(errors).mean(1).sum()
        self.spread += np.square(answers - self.origin).mean(1).sum()
        self.total += (answers - self.origin).sum(0)

    def scores(self) -> Scores:
        if not self.rows:
            raise _nothing_to_measure(self.field)
        metrics = {"mae": self.absolute / self.rows, "rmse": np.sqrt(self.squared / self.rows)}
        if (variation := self.spread - np.square(self.total).mean() / self.rows) > 0:
            metrics["r2"] = 1 - self.squared / variation
        return Scores(self.field.name, {name: float(v) for name, v in metrics.items()}, [])


class _TokenTally:
    def __init__(self, output: Output, field: Text) -> None:
        self.output, self.field = output, field
        self.nats, self.right, self.tokens, self.unknown = 0.0, 0, 0, 0
        tags = (field.vocabulary or ()) if field.aligned else ()
        self.tags = tags if len(tags) <= _MOST_TAGS else ()
        self.counts = np.zeros((3, len(self.tags)), np.int64)  # right, actual and guessed

    def add(self, predictions: Predictions, batch: Arrays) -> None:
        rows, answers = predictions.rows(self.output.name), _own_places(batch, self.field)
        scores = np.concatenate([np.moveaxis(row, self.output.class_axis, -1) for row in rows])
        if self.output.form == "probabilities":
            scores = np.log(scores.clip(min=1e-38))
        scores[:, ~self.field.writable] = -np.inf
        scores -= scores.max(1, keepdims=True)
        chosen = scores[np.arange(len(answers)), answers]
        self.nats += float((np.log(np.exp(scores).sum(1)) - chosen).sum(dtype=np.float64))
        guesses = scores.argmax(1)
        right = answers[(guesses == answers) & (answers != UNKNOWN)]
        self.right += len(right)
        if count := len(self.tags):
            self.counts += [np.bincount(ids, minlength=count) for ids in (right, answers, guesses)]
        self.unknown += int((answers == UNKNOWN).sum())
        self.tokens += len(answers)

    def scores(self) -> Scores:
        metrics = likelihood_metrics(self.nats, self.tokens, self.unknown, self.field)
        classes = _class_rows(self.tags, self.counts)
        return Scores(self.field.name, {"top1": self.right / self.tokens, **metrics}, classes)


def image_metrics(nats: float, images: int, field: Image) -> dict[str, float]:
    bits = nats / images / math.prod(field.shape) / math.log(2)
    return {"nats_per_image": nats / images, "bits_per_value": bits}


class _PixelTally:
    """The likelihood under a model of pixels, and otherwise the squared error of pixels in 0..1."""

    def __init__(self, output: Output, field: Image) -> None:
        self.output, self.field = output, field
        self.total, self.images = 0.0, 0

    def add(self, predictions: Predictions, batch: Arrays) -> None:
        levels = self.field.levels or 256
        answers = batch[self.field.name].astype(np.int64) * levels // 256
        self.images += len(answers)
        if self.output.form == "causal logits":
            scores = self.field.level_scores(predictions[self.output.name])
            chosen = np.take_along_axis(scores, answers[..., None], 4)[..., 0]
            self.total += float((np.logaddexp.reduce(scores, 4) - chosen).sum(dtype=np.float64))
        else:
            errors = predictions.greys(self.output.name) / 255 - answers / (levels - 1)
            self.total += float(np.square(errors).mean((1, 2, 3)).sum())

    def scores(self) -> Scores:
        if self.output.form == "causal logits":
            return Scores(self.field.name, image_metrics(self.total, self.images, self.field), [])
        return Scores(self.field.name, {"mse": self.total / self.images}, [])


class _MeanTally:
    """For an output that is one number for each example, such as a loss that layers work out."""

    def __init__(self, output: Output) -> None:
        self.output, self.total, self.rows = output, 0.0, 0

    def add(self, predictions: Predictions, batch: Arrays) -> None:
        self.total += float(predictions[self.output.name].sum(dtype=np.float64))
        self.rows += len(predictions[self.output.name])

    def scores(self) -> Scores:
        return Scores(None, {"mean": self.total / self.rows}, [])


type Tally = _ClassTally | _LabelTally | _TokenTally | _PixelTally | _NumberTally | _MeanTally


def tally_for(output: Output, field: Field | None) -> Tally:
    if isinstance(field, Class | Mask):
        return _ClassTally(output, field)
    if isinstance(field, Labels):
        return _LabelTally(output, field)
    if isinstance(field, Text):
        return _TokenTally(output, field)
    if isinstance(field, Image):
        return _PixelTally(output, field)
    return _NumberTally(output, field) if field else _MeanTally(output)
