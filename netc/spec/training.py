"""The `train` section: its stages, and each one's settings."""

from typing import Any

from netc.diagnostics import error, nearest
from netc.ir import Graph, Options
from netc.ir.network import Stage
from netc.ops.normalisation import BatchNorm
from netc.passes import multiply_adds

from . import train_schema as schema
from .bindings import Bindings
from .document import Item
from .layer_syntax import read_layer
from .merging import merge
from .objectives import ObjectiveBuilder
from .outputs import Readings
from .report import Poisoned, Report, choose, validate

_LEAST_FOR_BF16 = 10_000_000  # multiply-adds: below this bf16 gains nothing, and costs digits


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
        settings = schema.Settings()
        record: dict[str, Any] = {}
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
                record.setdefault("augment", []).append(self._augmentation(found))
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
        self._check_parts(settings, flat)
        if freeze := self.item.get("freeze"):
            record["freeze"] = [item.text("a layer") for item in freeze.several()]
        return record

    def _check_parts(self, settings: schema.Settings, flat: Graph) -> None:
        """That `freeze` and `lr_scale` name layers, and that those left can be trained."""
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
        prefixes = tuple(f"{item.text('a layer')}." for item in frozen)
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
