"""The `train` section: its stages, and each one's settings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from netc.diagnostics import Diagnostic, error, nearest
from netc.ir import Graph, Options
from netc.ir.network import Objective, Stage, Step
from netc.passes import multiply_adds

from . import train_schema as schema
from .bindings import Bindings
from .document import Item
from .inputs import Declared
from .layer_syntax import read_layer
from .merging import merge
from .objectives import ObjectiveBuilder
from .outputs import Readings
from .report import Poisoned, Report, choose, validate
from .steps import bound, step_items
from .trained_weights import TrainedWeights

_LEAST_FOR_BF16 = 10_000_000  # multiply-adds: below this bf16 gains nothing, and costs digits


def _setting(options: Options, *always: str) -> tuple[str, dict[str, Any]]:
    given = options.model_dump(exclude_defaults=True)
    return type(options).__name__, {key: getattr(options, key) for key in always} | given


def _optimizer(item: Item) -> tuple[str, dict[str, Any]]:
    if isinstance(item.value, dict) and not item.get("type"):
        item = item.updated({"type": Item("adam", item.at)})
    return _setting(choose(item, "`optimizer`", schema.OPTIMIZERS)[1], "lr")


type Watches = list[tuple[schema.Watch, Item]]


class StageReader:
    def __init__(
        self,
        readings: Readings,
        inputs: Mapping[str, Declared],
        bindings: Bindings,
        report: Report,
        item: Item,
    ) -> None:
        self.readings, self.bindings, self.report = readings, bindings, report
        self.images = [each.record for each in inputs.values() if each.record["kind"] == "image"]
        self.item = bound(item, bindings)

    def read(self, flat: Graph | None) -> Stage | None:
        """`flat` is the network's layers, unless some of them failed."""
        item, errors = self.item, self.report.errors
        settings = schema.Settings()
        with self.report.collecting():
            plain = item.updated(dict.fromkeys(schema.STRUCTURED_KEYS))
            settings = validate(
                schema.Settings, plain, "`train`", [*schema.STRUCTURED_KEYS, "stages"]
            )
        record, watches = self._structured()
        items = step_items(item, self.bindings) if item.get("steps") else {"": item}
        builders, steps = [], []
        for name, step in items.items():
            builder = ObjectiveBuilder(self.readings, self.bindings, self.report, step, settings)
            if (objective := builder.build()) is None:
                return None
            builders.append(builder)
            steps.append(self._step(name, step, objective, several=len(items) > 1))
        self._check_loss_settings(settings, builders)
        if flat is None:
            return None
        for scores, target in (pair for builder in builders for pair in builder.pairs):
            self.readings.record(scores, target)
        self._check_figures(steps, watches)
        if errors != self.report.errors:
            raise Poisoned
        trained = TrainedWeights(item, flat)
        trained.check_batch(settings.batch)
        for step, found in zip(items.values(), steps, strict=True):
            trained.check_reach(step, found.objective, self.readings.scope)
        weighted = [name for builder in builders for name in builder.weighted]
        return Stage(self._finish(settings, record, weighted, flat), tuple(steps))

    def _structured(self) -> tuple[dict[str, Any], Watches]:
        """The keys that become objects in train.py, and those of them that watch a figure."""
        item = self.item
        record: dict[str, Any] = {}
        watches: Watches = []
        with self.report.collecting():
            record["optimizer"] = _optimizer(item.get("optimizer") or Item("adam", item.at))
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
                record.setdefault("augment", []).append(self._augmentation(found))
        return record, watches

    def _step(self, name: str, item: Item, objective: Objective, several: bool) -> Step:
        if not name:
            return Step(objective, {})
        updated = [part.text("a layer") for part in item.value["update"].several()]
        settings: dict[str, Any] = {"name": name, "update": updated}
        if (repeat := item.get("repeat")) and repeat.value > 1:
            settings["repeat"] = int(repeat.value)
        if own := item.get("optimizer"):
            settings["optimizer"] = _optimizer(_merged("optimizer", self.item, own))
        if several and "loss" in objective.losses:
            objective = replace(objective, losses={f"{name}_loss": objective.losses["loss"]})
        return Step(objective, settings)

    def _check_loss_settings(
        self, settings: schema.Settings, builders: list[ObjectiveBuilder]
    ) -> None:
        """Each must apply to the loss of one step at least."""
        if (weights := self.item.get("class_weights")) and not any(b.weighted for b in builders):
            raise weights.wrong("`class_weights` needs a `cross_entropy` or `bce` loss on a class")
        if settings.label_smoothing and not any(builder.smooths for builder in builders):
            message = "`label_smoothing` needs a `cross_entropy` or `bce` loss"
            raise self.item.value["label_smoothing"].wrong(message)

    def _check_figures(self, steps: list[Step], watches: Watches) -> None:
        known = Counter(
            name for step in steps for name in (*step.objective.losses, *step.objective.metrics)
        )
        if twice := next((name for name, count in known.items() if count > 1), None):
            message = f"two steps have a loss or a metric named `{twice}`"
            raise self.item.value["steps"].wrong(message, code="duplicate-name")
        for watch, found in watches:
            if (name := watch.max or watch.min or "loss") not in ("loss", *known):
                hint = nearest(name, dict.fromkeys(["loss", *known]))
                raise found.wrong(f"there is no loss or metric `{name}`", hint, "unknown-name")

    def _finish(
        self,
        settings: schema.Settings,
        structured: dict[str, Any],
        weighted: list[str],
        flat: Graph,
    ) -> dict[str, Any]:
        plain = settings.model_dump(exclude_defaults=True, exclude={"label_smoothing", "seed"})
        record = {"epochs": settings.epochs, "batch": settings.batch, **structured, **plain}
        if settings.class_weights is not None:
            record["class_weights"] = dict.fromkeys(weighted, settings.class_weights)
        if settings.precision == "auto" and multiply_adds(flat) < _LEAST_FOR_BF16:
            record["precision"] = "fp32"
        if freeze := self.item.get("freeze"):
            record["freeze"] = [item.text("a layer") for item in freeze.several()]
        return record

    def _augmentation(self, item: Item) -> tuple[str, dict[str, Any]]:
        layer = read_layer(item)
        if layer.op not in schema.AUGMENTATIONS:
            hint = nearest(layer.op, schema.AUGMENTATIONS)
            raise error(
                "unknown-name", f"there is no augmentation `{layer.op}`", layer.at, hint=hint
            )
        options = validate(schema.AUGMENTATIONS[layer.op], layer.options, f"`{layer.op}`")
        if None in self.readings.scope.values.values():  # an image may be what has failed
            raise Poisoned
        if not any(image["shape"][0] == 3 or layer.op != "pca_colour" for image in self.images):
            kind = "a three-channel image" if layer.op == "pca_colour" else "an image"
            raise error("bad-option", f"`{layer.op}` needs {kind} among the inputs", layer.at)
        has_room = any((image["resize"] or 0) > min(image["shape"][1:]) for image in self.images)
        if isinstance(options, schema.Crop) and not options.pad and not has_room:
            hint = "give the image a `resize` larger than its shape, or write `crop: {pad: 4}`"
            message = "`crop` has no room to move in, so this network cannot train"
            self.report.add(
                Diagnostic("bad-option", message, layer.at, hint=hint, severity="warning")
            )
        return _setting(options)


def _merged(key: str, base: Item, changes: Item) -> Item:
    """An optimizer's or a schedule's options over those of `base`."""
    old = base.get(key)
    old = Item({"type": old}, old.at) if old and isinstance(old.value, str) else old
    return merge(
        old or Item.of({"type": "adam"} if key == "optimizer" else {}, changes.at), changes
    )


def stage_items(train: Item, bindings: Bindings) -> list[Item]:
    """Each stage's keys over the section's own. Only optimizers and schedules merge by key."""
    train.mapping("`train`")
    base, stages = train.updated({"stages": None}), train.get("stages")
    if stages is None:
        return [base]
    items = []
    for stage in stages.sequence("`stages`") or [Item({}, stages.at)]:
        changes: dict[str, Item | None] = {**stage.mapping("a stage"), "when": None}
        if when := stage.get("when"):
            if not isinstance(runs := bindings.bind(when).value, bool):
                raise when.wrong("`when` must be true or false")
            if not runs:
                continue
        if seed := stage.get("seed"):
            raise seed.wrong("a run has one `seed`: give it beside `stages`")
        for key in {"optimizer", "schedule"} & changes.keys():
            changes[key] = _merged(key, base, stage.value[key])
        for key, other in (("steps", "loss"), ("loss", "steps")):  # each takes the other's place
            if stage.get(key):
                changes.setdefault(other, None)
        items.append(base.updated(changes))
    if not items:
        raise stages.wrong("`when` leaves out every stage")
    return items
