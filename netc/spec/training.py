"""The `train` section: stages, and each one's losses and metrics as a typed graph."""

import re
from dataclasses import dataclass, replace
from typing import Any

from netc.diagnostics import Position, error, nearest
from netc.ir import CHANNELS, Graph, Op, Options, TensorType, Value
from netc.ir.network import Objective, Stage
from netc.ops.arithmetic import Reduce
from netc.ops.losses import Accuracy, Bce, CrossEntropy, Dice, Huber, Mae, Measure, Mse
from netc.ops.normalisation import BatchNorm
from netc.passes import multiply_adds

from . import train_schema as schema
from .bindings import Bindings
from .document import Item
from .formulas import Formula
from .layer_syntax import check_name, read_layer
from .loading import merge
from .outputs import Readings
from .report import Poisoned, Report, choose, validate
from .scope import Place, Scope

_LEAST_FOR_BF16 = 10_000_000  # multiply-adds: below this bf16 gains nothing, and costs digits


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
        self.scope = _ObjectiveScope(values=self.network.values, network=self.network)
        self.from_batch = {value: value.name for value in self.network.inputs}
        self.pairs: list[tuple[Value, Value]] = []  # what the losses compare: (scores, input)
        self.weighted: dict[str, Value] = {}

    def build(self) -> Objective | None:
        losses, metrics = {}, {}
        errors = self.report.errors
        if loss := self.item.get("loss"):
            for name, item in (
                loss.value if isinstance(loss.value, dict) else {"loss": loss}
            ).items():
                with self.report.collecting():
                    check_name(name, item.key_at or item.at, "a loss", attribute=False)
                    losses[name] = self._formula(name, item)
            if len(losses) > 1 and "loss" in losses:
                raise loss.wrong(
                    "`loss` names the sum of the terms, so no term can", code="bad-name"
                )
        else:
            losses = self._default_losses()
        if errors != self.report.errors or (
            loss and len(losses) < len(loss.value if isinstance(loss.value, dict) else [0])
        ):
            raise Poisoned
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
        if (weights := self.item.get("class_weights")) and not self.weighted:
            raise weights.wrong("`class_weights` needs a `cross_entropy` or `bce` loss on a class")
        results = (*losses.values(), *metrics.values())
        read = dict.fromkeys([*(v for node in self.scope.nodes for v in node.inputs), *results])
        inputs = tuple(value for value in read if value not in self.scope.producers)
        graph = Graph("measure", inputs, tuple(self.scope.nodes), results)
        from_batch = {value: self.from_batch[value] for value in inputs if value in self.from_batch}
        return Objective(graph, losses, metrics, from_batch)

    def _adjust(self, op: Op, inputs: list[Value]) -> tuple[Op, list[Value]]:
        scores, target = inputs
        at = (self.item.get("class_weights") or self.item).at
        if (
            target in self.network.inputs
            and scores in self.network.producers
            and target.type.dtype != "uint8"
        ):
            self.pairs.append((scores, target))
        if not isinstance(op, CrossEntropy | Bce):
            return op, inputs
        if "label_smoothing" not in op.model_fields_set:
            op = op.model_copy(update={"label_smoothing": self.settings.label_smoothing})
        weights, classes = self.settings.class_weights, target.type.classes
        if weights is None or classes is None:
            return op, inputs
        if isinstance(weights, tuple) and len(weights) != classes:
            raise error("bad-option", f"there are {len(weights)} weights for {classes} classes", at)
        if target.name not in self.weighted:
            found = TensorType((classes,), (CHANNELS,), batched=False)
            self.weighted[target.name] = Value(f"{target.name}_weights", found)
            self.from_batch[self.weighted[target.name]] = f"{target.name}/weights"
        return op, [*inputs, self.weighted[target.name]]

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

        adjust = self._adjust if adjusted else lambda op, inputs: (op, inputs)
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

    def _default_losses(self) -> dict[str, Value]:
        """From `predicts`: cross-entropy for a class, and the squared error for numbers."""
        losses = {}
        for scores, target in self.readings.targets.items():
            if target.type.classes and scores.type.probabilities:
                continue  # such as the mean of an ensemble
            op: Measure = Mse()
            if target.type.classes:
                op = Bce() if scores.type.channels == 1 else CrossEntropy()
            name = f"{target.name}_loss"
            losses[name] = self._measure(*self._adjust(op, [scores, target]), name, self.item.at)
        return {"loss": losses.popitem()[1]} if len(losses) == 1 else losses

    def _metric_items(self, pairs: list[tuple[Value, Value]]) -> list[Item]:
        if metrics := self.item.get("metrics"):
            return metrics.several()
        names = dict.fromkeys("top1" if target.type.classes else "mae" for _, target in pairs)
        return [Item(name, self.item.at) for name in names]

    def _metrics(self, item: Item, pairs: list[tuple[Value, Value]]) -> dict[str, Value]:
        if isinstance(item.value, dict):
            return {
                check_name(name, inner.key_at or inner.at, "a metric", False): self._formula(
                    name, inner, False
                )
                for name, inner in item.value.items()
            }
        name = item.text("a metric")
        top = re.fullmatch(r"top([1-9]\d{0,3})|accuracy", name)
        named: dict[str, Op] = {"mae": Mae(), "mse": Mse(), "huber": Huber(), "dice": Dice()}
        if not top and name not in named:
            hint = (
                nearest(name, ["top1", "top5", "accuracy", *named]) + "; or write NAME: EXPRESSION"
            )
            raise item.wrong(f"there is no metric `{name}`", hint, "unknown-name")
        on_classes = bool(top) or name == "dice"
        fitting = {t: s for s, t in reversed(pairs) if bool(t.type.classes) == on_classes}
        if not fitting:
            kind = "class" if on_classes else "tensor"
            raise item.wrong(f"`{name}` needs a loss that compares a layer with a `{kind}` input")
        found = {}
        for target, scores in reversed(fitting.items()):
            key = name if len(fitting) == 1 else f"{target.name}_{name}"
            if not on_classes:  # in the data's own units
                self.readings.record(scores, target)
                scores = self.readings.finished(scores, item.at)
                target = Value(target.name, replace(target.type, pending=None))
                self.from_batch[target] = target.name
            op = Accuracy(k=int(top[1] or 1)) if top else named[name]
            found[key] = self._measure(op, [scores, target], key, item.at)
        return found


def _setting(options: Options, *always: str) -> tuple[str, dict[str, Any]]:
    given = options.model_dump(exclude_defaults=True)
    return type(options).__name__, {key: getattr(options, key) for key in always} | given


class StageReader:
    def __init__(self, readings: Readings, bindings: Bindings, report: Report, item: Item) -> None:
        self.readings, self.bindings, self.report = readings, bindings, report
        unbound = ("loss", "metrics")
        found = item.mapping("`train`").items()
        self.item = item.updated({k: bindings.bind(v) for k, v in found if k not in unbound})

    def read(self, flat: Graph | None) -> Stage | None:
        """`flat` is the network's layers, unless some of them failed."""
        item, errors = self.item, self.report.errors
        settings, record = schema.Settings(), {}
        with self.report.collecting():
            plain = item.updated(dict.fromkeys(schema.STRUCTURED_KEYS))
            settings = validate(
                schema.Settings, plain, "`train`", [*schema.STRUCTURED_KEYS, "stages"]
            )
        with self.report.collecting():
            optimizer = item.get("optimizer") or Item("adam", item.at)
            record["optimizer"] = _setting(
                choose(optimizer, "`optimizer`", schema.OPTIMIZERS)[1], "lr"
            )
        watches: list[tuple[schema.Watch, Item]] = []
        with self.report.collecting():
            if found := item.get("schedule"):
                schedule = choose(found, "`schedule`", schema.SCHEDULES)[1]
                record["schedule"] = _setting(schedule)
                watches += [(schedule, found)] if isinstance(schedule, schema.Watch) else []
        with self.report.collecting():
            if found := item.get("best"):
                watches.append((validate(schema.Best, found, "`best`"), found))
                record["best"] = _setting(watches[-1][0])
        for found in augment.several() if (augment := item.get("augment")) else ():
            with self.report.collecting():
                record.setdefault("augment", []).append(self._augmentation(found))  # type: ignore[attr-defined]
        builder = ObjectiveBuilder(self.readings, self.bindings, self.report, item, settings)
        objective = builder.build()
        if objective is None or flat is None:
            return None
        for scores, target in builder.pairs:
            self.readings.record(scores, target)
        known = ["loss", *objective.losses, *objective.metrics]
        for watch, found in watches:
            if (name := watch.max or watch.min or "loss") not in known:
                raise found.wrong(
                    f"there is no loss or metric `{name}`", nearest(name, known), "unknown-name"
                )
        if errors != self.report.errors:
            raise Poisoned
        return Stage(self._finish(settings, record, builder, flat), objective)

    def _finish(
        self,
        settings: schema.Settings,
        structured: dict[str, Any],
        builder: ObjectiveBuilder,
        flat: Graph,
    ) -> dict[str, Any]:
        plain = settings.model_dump(exclude_defaults=True, exclude={"label_smoothing", "seed"})
        record = {"epochs": settings.epochs, "batch": settings.batch, **structured, **plain}
        if settings.class_weights is not None:
            record["class_weights"] = dict.fromkeys(builder.weighted, settings.class_weights)
        if settings.precision == "auto" and multiply_adds(flat) < _LEAST_FOR_BF16:
            record["precision"] = "fp32"
        learners = [node for node in flat.nodes if any(w.learned for w in node.weights.values())]
        parts = [node.module.split(".") for node in learners]
        paths = dict.fromkeys(".".join(p[:n]) for p in parts for n in range(1, len(p) + 1))
        frozen = freeze.several() if (freeze := self.item.get("freeze")) else []
        scaled = [
            Item(key, inner.key_at or inner.at)
            for key, inner in self.item.section("lr_scale").items()
        ]
        for item in (*frozen, *scaled):
            if (name := item.text("a layer")) not in paths:
                raise item.wrong(
                    f"there is no layer or module `{name}` with weights",
                    nearest(name, paths),
                    "unknown-name",
                )
        if frozen:
            record["freeze"] = [item.text("a layer") for item in frozen]
        prefixes = tuple(f"{name}." for name in record.get("freeze", ()))
        live = [node for node in learners if not f"{node.module}.".startswith(prefixes)]
        if frozen and not live:
            raise frozen[0].wrong("this freezes every weight, so nothing would be trained")
        for node in live if settings.batch == 1 else ():
            if (
                isinstance(node.op, BatchNorm)
                and node.inputs[0].type.size == node.inputs[0].type.channels
            ):
                raise self.item.value["batch"].wrong(
                    f"`{node.layer}` cannot normalise a batch of one"
                )
        return record

    def _augmentation(self, item: Item) -> tuple[str, dict[str, Any]]:
        layer = read_layer(item)
        if layer.op not in schema.AUGMENTATIONS:
            hint = nearest(layer.op, schema.AUGMENTATIONS)
            raise error(
                "unknown-name", f"there is no augmentation `{layer.op}`", layer.at, hint=hint
            )
        options = validate(schema.AUGMENTATIONS[layer.op], layer.options, f"`{layer.op}`")
        scope = self.readings.scope
        images = [value.type for value in scope.inputs if value.type.dtype == "uint8"]
        if not any(x.channels == 3 or layer.op != "pca_colour" for x in images):
            if None in scope.values.values():
                raise Poisoned
            kind = "a three-channel image" if layer.op == "pca_colour" else "an image"
            raise error("bad-option", f"`{layer.op}` needs {kind} among the inputs", layer.at)
        return _setting(options)


def stage_items(train: Item) -> list[Item]:
    """Each stage's keys over the section's own. Only optimizers and schedules merge by key."""
    train.mapping("`train`")
    base, stages = train.updated({"stages": None}), train.get("stages")
    if stages is None:
        return [base]
    items = []
    for stage in stages.sequence("`stages`") or [Item({}, stages.at)]:
        changes = dict(stage.mapping("a stage"))
        if "seed" in changes:
            raise changes["seed"].wrong("a run has one `seed`: give it beside `stages`")
        for key in {"optimizer", "schedule"} & changes.keys():
            old = base.get(key)
            old = Item({"type": old}, old.at) if old and isinstance(old.value, str) else old
            changes[key] = merge(
                old or Item.of({"type": "adam"} if key == "optimizer" else {}, stage.at),
                changes[key],
            )
        items.append(base.updated(changes))
    return items
