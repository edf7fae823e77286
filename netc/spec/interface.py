"""A spec's inputs as a whole: which of them the layers read, and which are answers."""

import re
from collections.abc import Mapping
from dataclasses import replace

from netc.diagnostics import error, nearest
from netc.ir import Free

from .bindings import Bindings
from .document import Item
from .inputs import Declared, declare
from .layer_syntax import check_name
from .report import Poisoned, Report, check_keys
from .scope import Scope


def declare_inputs(
    holder: Item,
    bindings: Bindings,
    others: Mapping[str, Declared],
    report: Report,
    bound: Mapping[str, object],
) -> dict[str, Declared | None]:
    """The `inputs` of a spec or of an entry; None for one that has failed.

    `others` are those that `like` can name, and `bound` is the data's `bind`.
    """
    found: dict[str, Declared | None] = {}
    errors = report.errors
    for name, item in holder.section("inputs").items():
        at, found[name] = item.key_at or item.at, None
        with report.collecting():
            check_name(name, at, "an input", attribute=False)
            item.mapping(f"the input `{name}`")
            if name in bound:
                item = item.updated({"bind": Item.of(bound[name], at)})
            if errors and (like := item.get("like")) and like.written not in others:
                raise Poisoned  # the module that it names has failed
            found[name] = declare(name, item, bindings, others)
    for name, declared in dict(found).items():
        if declared and (partner := declared.item.get("aligned")):
            found[name] = None
            with report.collecting():
                found[name] = _aligned(declared, partner, found)
    return found


def _aligned(text: Declared, partner: Item, inputs: Mapping[str, Declared | None]) -> Declared:
    """The text on another input's ragged axis."""
    name = partner.text("`aligned`")
    if name in inputs and name != text.record["name"] and inputs[name] is None:
        raise Poisoned
    able = {n: d for n, d in inputs.items() if d and d.type.ragged and not d.item.get("aligned")}
    if name not in able:
        message = "`aligned` names another text or ragged tensor, which is not itself aligned"
        raise partner.wrong(message, nearest(name, able) if able else None, "unknown-name")
    return replace(text, type=replace(text.type, shape=able[name].type.shape[:1]))


def add_inputs(scope: Scope, holder: Item, inputs: Mapping[str, Declared | None]) -> None:
    items = holder.section("inputs")
    sizes = {size for found in inputs.values() if found for size in found.type.shape}
    for name, found in inputs.items():
        item = items.get(name) or (found.item if found else holder)
        scope.add_input(name, found.type if found else None, item.key_at or item.at)
        if found and found.type.ragged and found.type.dtype == "float32":
            scope.unmasked.add(scope.inputs[-1])
        size = found.type.ragged.get(0) if found and not found.item.get("aligned") else None
        if size and size.root not in scope.lengths:
            if Free(size.root) in sizes:
                message = f"the axis {size.root} is ragged in `{name}`, and not in another input"
                raise error("ragged", message, item.key_at or item.at, hint="rename one of them")
            if (own := f"{name}_lengths") in inputs:
                message = f"the name `{own}` is kept for the lengths of `{name}`"
                raise error("duplicate-name", message, item.key_at or item.at)
            scope.add_lengths(size.root, own)


def check_bound_names(document: Item) -> None:
    if (data := document.get("data")) and (bind := data.get("bind")):
        check_keys(bind, "`inputs`, which `bind` refers to,", document.section("inputs"))


def require_inputs(document: Item) -> None:
    if not document.section("inputs"):
        hint = "for example, `inputs: {x: {type: tensor, shape: [4]}}`"
        raise error("missing-key", "a spec needs `inputs`", document.at, hint=hint)


def likely_sources(document: Item, inputs: Mapping[str, Declared]) -> list[str]:
    """The inputs that are not answers, as far as can be told before the layers are read."""

    def values(section: str, key: str) -> list[str]:
        items = found.walk() if (found := document.get(section)) else ()
        return [str(inner.plain()) for item in items if (inner := item.get(key))]

    classes = {name for name, found in inputs.items() if "count" in found.record}
    in_losses = set(re.findall(r"\w+", " ".join(values("train", "loss"))))
    noises = [name for name, found in inputs.items() if found.record["kind"] == "noise"]
    names = [name for name in document.section("inputs") if name not in noises]
    for answers in (set(values("layers", "predicts")), classes, in_losses):
        names = [name for name in names if name not in answers] or names
    return [*names, *noises]
