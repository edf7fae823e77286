"""A stage's losses and metrics, as a typed graph."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from netc.diagnostics import Position, error, nearest
from netc.ir import CHANNELS, Graph, Op, TensorType, Value
from netc.ir.network import Objective
from netc.ops.arithmetic import Reduce
from netc.ops.encoding import OneHot
from netc.ops.losses import (
    F1,
    Accuracy,
    Bce,
    CrossEntropy,
    Dice,
    Huber,
    Mae,
    Measure,
    Mse,
    PixelLoss,
    Shares,
)

from . import train_schema as schema
from .bindings import Bindings
from .document import Item
from .formulas import Formula
from .layer_syntax import check_name
from .leaks import sees_earlier_places
from .outputs import Readings
from .report import Poisoned, Report
from .scope import Place, Scope
from .targets import check_shares

_USUAL_METRICS = {"class": "top1", "labels": "f1", "tensor": "mae"}


def _kind(target: Value) -> str:
    return "class" if target.type.classes else "labels" if target.type.probabilities else "tensor"


@dataclass
class _ObjectiveScope(Scope):
    """Scaling belongs to the network, which holds the fitted numbers; one-hot does not."""

    network: Scope | None = None

    def prepared(self, value: Value, at: Position) -> Value:
        assert self.network is not None
        if value.type.dtype == "int64":
            return super().prepared(value, at)
        return self.network.prepared(value, at)


class ObjectiveBuilder:
    """`build` gives None if nothing says what to learn."""

    def __init__(
        self,
        readings: Readings,
        bindings: Bindings,
        report: Report,
        item: Item,
        settings: schema.Settings,
    ) -> None:
        self.readings, self.network, self.bindings = readings, readings.scope, bindings
        self.report, self.item, self.settings = report, item, settings
        self.scope = _ObjectiveScope(
            values=self.network.values, lengths=self.network.lengths, network=self.network
        )
        self.from_batch = {value: value.name for value in self.network.inputs}
        self.pairs: list[tuple[Value, Value]] = []  # what the losses compare: (scores, input)
        self.generated: set[Value] = set()  # the texts that are predicted from their own past
        self.shares: list[str] = []
        self.weighted: dict[str, Value] = {}

    @property
    def smooths(self) -> bool:
        """Whether `label_smoothing` has a loss to apply to."""
        return any(isinstance(node.op, CrossEntropy | Bce) for node in self.scope.nodes)

    def build(self) -> Objective | None:
        loss = self.item.get("loss")
        losses = self._written_losses(loss) if loss else self._default_losses()
        metrics: dict[str, Value] = {}
        if not losses:
            return None
        pairs = list(self.pairs)
        for item in self._metric_items(pairs):
            with self.report.collecting():
                for name, value in self._metrics(item, pairs).items():
                    if name in losses or name in ("loss", *metrics):
                        raise item.wrong(
                            f"two losses or metrics are named `{name}`", code="duplicate-name"
                        )
                    metrics[name] = value
        results = (*losses.values(), *metrics.values())
        read = dict.fromkeys([*(v for node in self.scope.nodes for v in node.inputs), *results])
        inputs = tuple(value for value in read if value not in self.scope.producers)
        graph = Graph("measure", inputs, tuple(self.scope.nodes), results)
        from_batch = {value: self.from_batch[value] for value in inputs if value in self.from_batch}
        return Objective(graph, losses, metrics, from_batch, tuple(self.shares))

    def _adjust(self, op: Op, inputs: list[Value]) -> tuple[Op, list[Value]]:
        scores, target = inputs
        at = (self.item.get("class_weights") or self.item).at
        if (
            target in self.network.inputs
            and scores in self.network.producers
            and target.type.dtype != "uint8"
        ):
            self.pairs.append((scores, target))
            if target.type.is_text and sees_earlier_places(self.network, scores, target, at):
                self.generated.add(target)
        if target.type.levels or not isinstance(op, CrossEntropy | Bce):
            return self._against_levels(op, inputs)
        inputs = [scores, self._checked_shares(op, target)]
        if "label_smoothing" not in op.model_fields_set:
            op = op.model_copy(update={"label_smoothing": self.settings.label_smoothing})
        weights, classes = self.settings.class_weights, target.type.classes
        if weights is None or classes is None or not isinstance(target.type.pending, OneHot):
            return op, inputs
        if isinstance(weights, tuple) and len(weights) != classes:
            raise error("bad-option", f"there are {len(weights)} weights for {classes} classes", at)
        if target.name not in self.weighted:
            found = TensorType((classes,), (CHANNELS,), batched=False)
            self.weighted[target.name] = Value(f"{target.name}_weights", found)
            self.from_batch[self.weighted[target.name]] = f"{target.name}/weights"
        return op, [*inputs, self.weighted[target.name]]

    def _against_levels(self, op: Op, inputs: list[Value]) -> tuple[Op, list[Value]]:
        """In a loss or a metric, a cross-entropy with an image's `levels` is that of its pixels."""
        if not isinstance(op, CrossEntropy | Bce) or not inputs[1].type.levels:
            return op, inputs
        if op.label_smoothing:
            raise self.item.wrong("`label_smoothing` does not go with an image's `levels`")
        return PixelLoss(how=op.how), inputs

    def _checked_shares(self, op: Op, target: Value) -> Value:
        """What the spec leaves open is checked in the data, or else while it trains."""
        at = (self.item.get("loss") or self.item).at
        producer = self.scope.producers.get(target) or self.network.producers.get(target)
        if check_shares(op.op, target, producer, at):
            return target
        if producer is None:
            self.shares.append(target.name)
            return target
        return self.scope.apply(Shares(), [target], Place("target", at))[0]

    def _formula(self, name: str, item: Item, adjusted: bool = True) -> Value:
        place = Place(name, item.at)
        if isinstance(item.value, str) and re.fullmatch(r"\$\w+", item.value):
            item = self.bindings.bind(item)  # a param may hold the whole expression

        def read(name: str) -> Value:
            value = self.network.read(name, item.at)
            if value.type.folded:
                raise item.wrong(
                    f"`{name}` is inside a `map`; use the map's result", code="bad-axis"
                )
            return value

        adjust = self._adjust if adjusted else self._against_levels
        value = Formula(item, self.scope, self.bindings, place, read, adjust).lower()
        if any(size != 1 for size in value.type.shape):
            message = "a loss or a metric must give one number for each example"
            hint = "wrap it in mean() or sum()"
            raise error("shape-mismatch", message, item.at, f"this gives {value.type}", hint)
        return (
            self.scope.apply(Reduce(), [value], place)[0]
            if value.type.rank or value.name
            else value
        )

    def _measure(self, op: Op, inputs: list[Value], name: str, at: Position) -> Value:
        return self.scope.apply(op, inputs, Place(name, at))[0]

    def _written_losses(self, loss: Item) -> dict[str, Value]:
        terms = loss.value if isinstance(loss.value, dict) else {"loss": loss}
        if len(terms) > 1 and "loss" in terms:
            raise loss.wrong("`loss` names the sum of the terms, so no term can", code="bad-name")
        losses = {}
        for name, item in terms.items():
            with self.report.collecting():
                check_name(name, item.key_at or item.at, "a loss", attribute=False)
                losses[name] = self._formula(name, item)
        if len(losses) < len(terms):
            raise Poisoned
        return losses

    def _default_losses(self) -> dict[str, Value]:
        """From `predicts`: cross-entropy for a class, and the squared error for numbers."""
        pairs = [  # probabilities without logits, such as an ensemble's mean, have no such loss
            (scores, target)
            for scores, target in self.readings.predictions()
            if not (target.type.classes and scores.type.probabilities)
            if scores in self.network.producers  # logits that are an input have nothing to learn
        ]
        predictors = Counter(target for _, target in pairs)
        losses = {}
        for scores, target in pairs:
            op: Measure = Mse()
            if target.type.classes:
                op = Bce() if scores.type.channels == 1 else CrossEntropy()
            if target.type.probabilities:
                op = Bce()
            if target.type.levels:
                op, scores = Bce(how="sum"), self.readings.scores(scores)
            layer = self.network.producers[scores].layer
            stem = target.name if predictors[target] == 1 else layer
            name = "loss" if len(pairs) == 1 else f"{stem}_loss"
            losses[name] = self._measure(*self._adjust(op, [scores, target]), name, self.item.at)
        return losses

    def _metric_items(self, pairs: list[tuple[Value, Value]]) -> list[Item]:
        if metrics := self.item.get("metrics"):
            return metrics.several()
        # Searching a whole vocabulary at each place would slow training by a tenth.
        targets = [target for _, target in pairs if target not in self.generated]
        names = dict.fromkeys(_USUAL_METRICS[_kind(target)] for target in targets)
        return [Item(name, self.item.at) for name in names]

    def _metrics(self, item: Item, pairs: list[tuple[Value, Value]]) -> dict[str, Value]:
        if isinstance(item.value, dict):
            for name, inner in item.value.items():
                check_name(name, inner.key_at or inner.at, "a metric", attribute=False)
            return {name: self._formula(name, inner, False) for name, inner in item.value.items()}
        name = item.text("a metric")
        top = re.fullmatch(r"top([1-9]\d{0,3})|accuracy", name)
        named: dict[str, Op] = {"mae": Mae(), "mse": Mse(), "huber": Huber(), "dice": Dice()}
        named["f1"] = F1()
        if not top and name not in named:
            hint = (
                nearest(name, ["top1", "top5", "accuracy", *named]) + "; or write NAME: EXPRESSION"
            )
            raise item.wrong(f"there is no metric `{name}`", hint, "unknown-name")
        kind = "class" if top or name == "dice" else "labels" if name == "f1" else "tensor"
        fitting = {t: s for s, t in reversed(pairs) if _kind(t) == kind}
        if not fitting:
            raise item.wrong(f"`{name}` needs a loss that compares a layer with a `{kind}` input")
        found = {}
        for target, scores in reversed(fitting.items()):
            key = name if len(fitting) == 1 else f"{target.name}_{name}"
            if kind == "tensor":  # in the data's own units
                self.readings.record(scores, target)
                scores = self.readings.unscaled(scores, item.at)
                target = Value(target.name, replace(target.type, pending=None))
                self.from_batch[target] = target.name
            op = Accuracy(k=int(top[1] or 1)) if top else named[name]
            found[key] = self._measure(op, [scores, target], key, item.at)
        return found
