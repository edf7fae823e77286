"""`--set KEY=VALUE`."""

import math
import numbers
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from netc.diagnostics import Position, SourceText, error, nearest

from .document import Item, parse
from .layer_syntax import read_layers, spelled_out
from .merging import Keys, as_mapping, displaced, holds_layers

SET = "--set"  # what messages call the place of an override
SECTIONS = (
    *("netc", "name", "extends", "imports", "params", "inputs", "towers", "init", "defaults"),
    *("blocks", "modules", "layers", "outputs", "entries", "data", "train"),
)
type Overrides = Mapping[str, Any] | Sequence[str]


def assign(item: Item | None, keys: Sequence[str], value: Item, above: Keys = ()) -> Item:
    """`item` with `value` under these keys. A layer's key is its name."""
    if not keys:
        return value
    at, (key, *rest) = value.key_at or value.at, keys
    if above[:1] in (("blocks",), ("modules",)) and item and isinstance(item.value, list):
        in_short_form = len(above) == 2 and key != "layers"  # modules.critic.conv1.filters
        key, rest = ("layers", list(keys)) if in_short_form else (key, rest)
    item = item and as_mapping(item, above)
    if item is None or not isinstance(item.value, dict | list):
        item = Item({}, at, at)
    if isinstance(item.value, dict):
        inner = assign(item.get(key), rest, value, (*above, key))
        return item.updated({**dict.fromkeys(displaced(above, key)), key: inner})
    items = list(item.value)
    if holds_layers(above):
        layers = read_layers(item)
        names = [layer.name for layer in layers]
        if key not in names:
            raise error("unknown-name", f"there is no layer `{key}`", at, hint=nearest(key, names))
        if not rest:
            raise error("bad-option", f"name one of the layer's options: `{key}.OPTION`", at)
        layer = spelled_out(layers[names.index(key)])
        options = assign(layer.options, rest, value, (*above, layer.op))
        items[names.index(key)] = replace(layer, options=options).to_item()
    elif key.isdecimal() and len(key) < 9 and int(key) < len(items):
        items[int(key)] = assign(items[int(key)], rest, value, (*above, key))
    else:
        message = f"`{above[-1]}` is a list of {len(items)}: name an item by its number, from 0"
        raise error("unknown-name", message, at)
    return item.holding(items)


def override(document: Item, key: str, value: Item, at: Position) -> Item:
    """Set a param by its name, or any value by its dotted path."""
    keys, params = key.split("."), document.section("params")
    if keys[0] in params and (len(keys) == 1 or keys[0] not in SECTIONS):
        keys.insert(0, "params")
    elif keys[0] in ("extends", "imports", "netc"):
        raise error("bad-option", f"`{keys[0]}` can be written only in a file", at)
    elif keys[0] not in SECTIONS or (keys[0] == "params" and not set(keys[1:2]) <= params.keys()):
        paths = [f"{name}.{k}" for name in ("train", "data") for k in document.section(name)]
        close = [path for path in paths if path.endswith(f".{key}")] or [*params, *paths]
        hint = nearest(close[0] if len(close) == 1 else key, close)
        raise error("unknown-name", f"the spec has no param or section `{key}`", at, hint=hint)
    if keys[0] == "params" and keys[2:] and keys[2] not in _keys_of(params[keys[1]]):
        raise error("unknown-name", f"the param `{keys[1]}` has no `{keys[2]}`", at)
    return assign(document, keys, replace(value, key_at=at))


def _keys_of(item: Item) -> list[str]:
    if isinstance(item.value, list):
        return list(map(str, range(len(item.value))))
    return list(item.value) if isinstance(item.value, dict) else []


def _plain(value: object, at: Position) -> Any:
    """A Python caller's value as one that YAML could hold."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        return str.__str__(os.fspath(value))
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(inner, at) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, at) for inner in value]
    raise error("bad-option", "a spec holds only mappings, lists, finite numbers and text", at)


def apply_overrides(document: Item, overrides: Overrides) -> Item:
    """`KEY=VALUE` texts are YAML; a mapping's values are taken as they are."""
    for given in [overrides] if isinstance(overrides, str) else overrides:
        text = f"{given}={overrides[given]}" if isinstance(overrides, Mapping) else given
        key, equals, written = text.partition("=")
        source = SourceText(SET, Path(), text.splitlines())
        at = Position(source, 1, 1, len(key))
        if not equals:
            raise error("bad-option", "`--set` takes KEY=VALUE", at)
        if isinstance(overrides, Mapping):
            value_at = Position(source, 1, len(key) + 2, len(written))
            value = Item.of(_plain(overrides[given], value_at), value_at)
        elif not written.strip():  # most often a shell variable that is not set
            hint = f"to remove a value, write {key}=null"
            raise error("bad-option", f"`{key}` is given no value", at, hint=hint)
        else:
            value = parse(written, source, len(key) + 1)
        document = override(document, key.strip(), value, at)
    return document
