"""How a spec changes the one that it extends."""

from collections.abc import Iterator
from dataclasses import replace

from netc.diagnostics import error, nearest

from .document import Item
from .layer_syntax import Layer, read_layers, spelled_out

type Keys = tuple[str, ...]  # the way to a value from the top of a spec; a layer's key is its op

_DISPLACED: dict[Keys, set[str]] = {
    ("data", "source"): {"rows", "folder"},
    ("data", "rows"): {"source"},
    ("train", "best", "max"): {"min"},
    ("train", "best", "min"): {"max"},
}


def holds_layers(keys: Keys) -> bool:
    """Whether a list in this place is one of layers, and not, say, a param named `layers`."""
    match keys:
        case ("layers",) | ("blocks" | "modules" | "entries", _, "layers"):
            return True
        case (*outer, "map", "layers"):
            return holds_layers(tuple(outer))
    return False


def _is_layer(keys: Keys) -> bool:
    return keys[-2:-1] == ("layers",) and holds_layers(keys[:-1])


def as_mapping(item: Item, keys: Keys) -> Item:
    """The long form of a short one, so that one of its keys can change."""
    match keys, item.value:
        case ("train", *_, "optimizer" | "schedule"), str():
            return item.holding({"type": item})
        case ("blocks" | "modules", _), list():
            return item.holding({"layers": item})
    return item


def displaced(keys: Keys, key: str) -> set[str]:
    """The keys that `key` takes the place of."""
    return _DISPLACED.get((*keys, key), set())


def merge(base: Item | None, change: Item, keys: Keys = ("",)) -> Item:
    """Mappings merge by key, and layers by name. Null removes, and a new `type` starts afresh.

    `keys` is empty for two whole specs, and can be left out for values that hold no layers.
    """
    if base is None:
        return change
    old, new = as_mapping(base, keys), as_mapping(change, keys)
    if isinstance(old.value, list) and isinstance(new.value, list) and holds_layers(keys):
        return _merge_layers(old, new, keys)
    if not isinstance(old.value, dict) or not isinstance(new.value, dict):
        return change
    if isinstance(change.value, str) or _starts_afresh(old, new, keys):
        return change
    # In a layer null switches a default off, and a param can be null.
    keeps_null = _is_layer(keys) or keys[-1:] == ("params",)
    changes: dict[str, Item | None] = {}
    for key, item in new.value.items():
        if item.value is None:
            changes[key] = item if keeps_null else None
        else:
            changes |= dict.fromkeys(displaced(keys, key) - new.value.keys())
            changes[key] = merge(old.get(key), item, (*keys, key))
    return old.updated(changes)


def _starts_afresh(old: Item, new: Item, keys: Keys) -> bool:
    if keys[-1:] in (("init",), ("act",)):  # {normal: 0.01} cannot join {uniform: 0.1}
        return not {*old.value, *new.value} <= {"weight", "bias"}
    if keys[-2:-1] == ("init",):
        return True
    typed = keys[:1] in (("inputs",), ("entries",), ("train",), ("",))
    before, after = old.get("type"), new.get("type")
    if not typed or before is None or after is None or not isinstance(after.value, str):
        return False
    return bool(before.value != after.value)


class _Order:
    """Names in a linked list, so that each insertion takes constant time. "" is both ends."""

    def __init__(self) -> None:
        self.next, self.previous = {"": ""}, {"": ""}

    def insert(self, name: str, after: str) -> None:
        following = self.next[after]
        self.next[after] = self.previous[following] = name
        self.previous[name], self.next[name] = after, following

    def __iter__(self) -> Iterator[str]:
        name = ""
        while name := self.next[name]:
            yield name


def _by_name(layers: list[Layer]) -> dict[str, Layer]:
    found: dict[str, Layer] = {}
    for layer in layers:
        if (first := found.setdefault(layer.name, layer)) is not layer:
            message = f"two layers are named `{layer.name}`"
            raise error("duplicate-name", message, layer.at, f"already used at {first.at}")
    return found


def _merge_layers(base: Item, change: Item, keys: Keys) -> Item:
    layers = _by_name([spelled_out(layer) for layer in read_layers(base)])
    order, cursor = _Order(), ""  # a new layer goes after the last new one, or at the end
    for name in layers:
        order.insert(name, cursor)
        cursor = name
    for name, layer in _by_name(read_layers(change)).items():
        if not layer.options.get("name"):
            name = f" {name}"  # it is new, whatever the base's layers are called
        after, before = layer.options.get("after"), layer.options.get("before")
        anchor = after or before
        if anchor and (name in layers or (after and before)):
            raise anchor.wrong("only a new layer takes `after` or `before`, and only one of them")
        if old := layers.get(name):
            kept = old.options if old.op == layer.op else None
            layers[name] = replace(layer, options=merge(kept, layer.options, (*keys, layer.op)))
            continue
        if anchor:
            if (wanted := anchor.text("a layer's name")) not in layers:
                message = f"the spec that this extends has no layer `{wanted}`"
                raise anchor.wrong(message, nearest(wanted, layers), "unknown-name")
            cursor = wanted if after else order.previous[wanted]
        options = layer.options.updated({"after": None, "before": None})
        layers[name] = replace(layer, options=options)
        order.insert(name, cursor)
        cursor = name
    return base.holding([layers[name].to_item() for name in order])
