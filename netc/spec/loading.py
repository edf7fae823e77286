"""One document from many: `extends`, `imports`, `--set`, and the specs that modules name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from netc.diagnostics import Position, SourceText, error, nearest
from netc.ops import find

from .bindings import Bindings, bare_param
from .document import Item, parse, read, read_text
from .layer_syntax import MAIN, Layer, name_layers, read_layer
from .report import check_keys

VERSION = 1
SET = "--set"  # what messages call the place of an override
SECTIONS = (
    *("netc", "name", "extends", "imports", "params", "inputs", "towers", "init", "defaults"),
    *("blocks", "modules", "layers", "outputs", "entries", "data", "train"),
)
Overrides = Mapping[str, Any] | Sequence[str]
_MOST_FILES = 200


def merge(base: Item | None, change: Item, key: str = "") -> Item:
    """Mappings merge by key, and layers by name. Null removes, and a new `type` starts afresh."""
    if base is None:
        return change
    if key == "layers" and isinstance(base.value, list) and isinstance(change.value, list):
        return _merge_layers(base, change)
    if not isinstance(base.value, dict) or not isinstance(change.value, dict):
        return change
    old_type, new_type = base.get("type"), change.get("type")
    if old_type and new_type and old_type.value != new_type.value:
        return change
    changes = {name: merge(base.get(name), item, name) for name, item in change.value.items()}
    return base.updated(
        {n: None if i.value is None and key != "keep" else i for n, i in changes.items()}
    )


def _spelled_out(layer: Layer) -> Layer:
    """With its name written, and its main argument under its key where the op is known."""
    changes: dict[str, Item | None] = {
        "name": layer.options.get("name") or Item(layer.name, layer.at)
    }
    if (main := layer.options.get(MAIN)) and (op := find(layer.op)) and op.main:
        changes |= {MAIN: None, op.main: main}
    return replace(layer, options=layer.options.updated(changes))


def _merge_layers(base: Item, change: Item) -> Item:
    layers = [_spelled_out(layer) for layer in name_layers(list(map(read_layer, base.value)))]
    cursor = len(layers)  # where a new layer goes: after the last new one, or at the end
    for layer in map(read_layer, change.value):
        names = [old.name for old in layers]
        name = item.text("`name`") if (item := layer.options.get("name")) else ""
        side = next((key for key in ("after", "before") if layer.options.get(key)), None)
        if name and name in names:
            old = layers[names.index(name)]
            kept = old.options if old.op == layer.op else Item({}, layer.options.at)
            options = merge(kept, layer.options, "keep")  # here null switches a default off
            layers[names.index(name)] = replace(layer, options=options, name=name)
            continue
        if side:
            anchor = layer.options.value[side]
            if (wanted := anchor.text(f"`{side}`")) not in names:
                message = f"the spec that this extends has no layer `{wanted}`"
                raise anchor.wrong(message, nearest(wanted, names), "unknown-name")
            cursor = names.index(wanted) + (side == "after")
        options = layer.options.updated({"after": None, "before": None})
        layers.insert(cursor, replace(layer, options=options, name=name))
        cursor += 1
    return replace(base, value=[layer.to_item() for layer in layers])


def _assign(
    item: Item | None, keys: list[str], value: Item, at: Position, parent: str = ""
) -> Item:
    if not keys:
        return replace(value, key_at=at)
    key, *rest = keys
    if item is not None and isinstance(item.value, list):
        items = list(item.value)
        if parent in ("layers", "module"):
            layers = name_layers(list(map(read_layer, items)))
            names = [layer.name for layer in layers]
            if key not in names or not rest:
                hint = f"write layers.NAME.OPTION; {nearest(key, names)}"
                raise error("unknown-name", f"`{key}` is not a layer's option", at, hint=hint)
            layer = _spelled_out(layers[names.index(key)])
            options = _assign(layer.options, rest, value, at)
            items[names.index(key)] = replace(layer, options=options).to_item()
        elif key.isdecimal() and int(key) < len(items):
            items[int(key)] = _assign(items[int(key)], rest, value, at)
        else:
            raise error(
                "unknown-name", f"`{parent}` is a list, with items 0 to {len(items) - 1}", at
            )
        return replace(item, value=items)
    if item is None or not isinstance(item.value, dict):  # `optimizer: sgd` is `{type: sgd}`
        typed = item is not None and parent in ("optimizer", "schedule")
        item = Item({"type": item} if typed else {}, at, at)
    inner = _assign(item.get(key), rest, value, at, "module" if parent == "modules" else key)
    return item.updated({key: inner})


def override(document: Item, key: str, value: Item, at: Position) -> Item:
    """Set a param by its name, or any value by its dotted path."""
    keys, params = key.split("."), document.section("params")
    if keys[0] in params:
        keys.insert(0, "params")
    elif keys[0] not in SECTIONS or (keys[0] == "params" and not set(keys[1:2]) <= params.keys()):
        paths = [f"{name}.{k}" for name in ("train", "data") for k in document.section(name)]
        close = [path for path in paths if path.endswith(f".{key}")] or [*params, *paths]
        hint = nearest(close[0] if len(close) == 1 else key, close)
        raise error("unknown-name", f"the spec has no param or section `{key}`", at, hint=hint)
    return _assign(document, keys, value, at)


def apply_overrides(document: Item, overrides: Overrides) -> Item:
    """`KEY=VALUE` texts are YAML; a mapping's values are taken as they are."""
    is_mapping = isinstance(overrides, Mapping)
    texts = [f"{key}={overrides[key]}" for key in overrides] if is_mapping else overrides  # type: ignore[call-overload]
    for given, text in zip(overrides, texts, strict=True):
        key, equals, written = text.partition("=")
        source = SourceText(SET, Path(), text.split("\n"))
        at = Position(source, 1, 1, len(key))
        if not equals:
            raise error("bad-option", "`--set` takes KEY=VALUE", at)
        if isinstance(overrides, Mapping):
            plain = overrides[given]
            plain = os.fspath(plain) if isinstance(plain, os.PathLike) else plain
            value = Item.of(plain, Position(source, 1, len(key) + 2, len(written)))
        else:
            value = parse(written, source, len(key) + 1)
        document = override(document, key.strip(), value, at)
    return document


def locate(item: Item, params: Bindings, what: str, names: Sequence[str] = ()) -> Item:
    """A path as an absolute one. A hub address or one of `names` stays as it is."""
    origin = params.origin(item)
    text, path = origin.text(what), origin.path(what)
    stays = text.startswith("hf://") or (text in names and not path.exists())
    return Item(text if stays else os.path.abspath(path), item.at, item.key_at)


class Loader:
    def __init__(self) -> None:
        self._open: list[Path] = []
        self._count = 0

    def load(self, path: Path, overrides: Overrides = ()) -> Item:
        document = apply_overrides(self._read(path, None), overrides)
        return self._embed(document, path)

    def _enter(self, path: Path, at: Position | None) -> None:
        self._count += 1
        if path.resolve() in self._open:
            chain = " -> ".join(p.name for p in [*self._open, path])
            raise error("circular", f"these specs need one another: {chain}", at)
        if self._count > _MOST_FILES or len(self._open) > 20:
            raise error("too-large", f"a spec can read at most {_MOST_FILES} others, 20 deep", at)
        self._open.append(path.resolve())

    def _read(self, path: Path, at: Position | None) -> Item:
        """A file, merged with those that it extends and imports."""
        self._enter(path, at)
        document = read(path, at)
        if not isinstance(document.value, dict):
            hint = "it needs at least `inputs` and `layers`"
            raise document.wrong(f"{path} is not a spec: it must be a mapping", hint, "yaml")
        version = document.get("netc")
        if version and version.value != VERSION:
            message = f"this netc reads specs of version {VERSION}, not {version.plain()!r}"
            raise version.wrong(message, "upgrade netc, or write `netc: 1`", "newer-format")
        imported: dict[str, dict[str, Item]] = {"blocks": {}, "params": {}}
        for item in imports.several() if (imports := document.get("imports")) else ():
            other = self._read(item.path("an import"), item.at)
            for name, block in other.section("blocks").items():
                first = imported["blocks"].setdefault(name, block)
                if first.plain() != block.plain() and name not in document.section("blocks"):
                    raise item.wrong(
                        f"two imports define the block `{name}`", code="duplicate-name"
                    )
            imported["params"] |= other.section("params")
        if parent := document.get("extends"):
            base = self._read(parent.path("`extends`"), parent.at)
            document = merge(base, document)
        sections = {
            key: Item(found | document.section(key), document.at)
            for key, found in imported.items()
            if found
        }
        self._open.pop()
        return document.updated({"extends": None, "imports": None, **sections})

    def _embed(self, document: Item, path: Path) -> Item:
        """Bring in the modules' specs and the files of class names, so that it stands alone."""
        self._enter(path, document.at)
        params = Bindings(document.section("params"))
        changes: dict[str, Item | None] = {}
        for key, embed in (("modules", self._module), ("inputs", _with_class_names)):
            if section := document.get(key):
                found = section.mapping(f"`{key}`").items()
                changes[key] = section.updated({n: embed(item, params) for n, item in found})
        if (data := document.get("data")) and (source := data.get("source")):
            named = ("mnist", "fashion-mnist", "imagenette")
            changes["data"] = data.updated({"source": locate(source, params, "`source`", named)})
        if not document.get("name"):
            words = "".join(c if c.isalnum() and c.isascii() else " " for c in path.stem).split()
            name = "".join(word[0].upper() + word[1:] for word in words)
            changes["name"] = Item(name if name[:1].isalpha() else f"Network{name}", document.at)
        self._open.pop()
        return Item({"netc": Item(VERSION, document.at)}, document.at).updated(
            document.updated(changes).value
        )

    def _module(self, module: Item, params: Bindings) -> Item:
        spec, build, weights = module.get("spec"), module.get("build"), module.get("weights")
        if not spec and not build:
            return module
        check_keys(module, "a module from a spec", ("spec", "build", "weights", "outputs", "set"))
        weights = weights and locate(weights, params, "`weights`")
        if build:
            if spec or weights:
                raise build.wrong("`build` stands for both `spec` and `weights`: give one way only")
            folder = Path(locate(build, params, "`build`").value)
            spec = replace(build, value=str(folder / "spec.yaml"), written=None)
            weights = replace(spec, value=str(folder / "weights.safetensors"))
        assert spec is not None
        if isinstance(spec.value, dict):  # already embedded, as in a build folder's spec.yaml
            inner, path = spec, Path(f"{spec.at}")
        else:
            path = Path(os.path.normpath(params.origin(spec).path("`spec`")))
            inner = self._read(path, spec.at)
        for key, value in module.section("set").items():
            inner = override(inner, key, params.bind(value), value.key_at or value.at)
        inner = self._embed(inner.updated({"data": None}), path)
        if weights and weights.value.endswith(".safetensors") and os.path.isfile(weights.value):
            inner = _with_fitted(inner, weights)
        return module.updated({"spec": inner, "weights": weights, "build": None, "set": None})


def _with_class_names(item: Item, params: Bindings) -> Item:
    """`classes: names.txt` is the list of that file's lines."""
    classes = item.get("classes")
    origin = classes and params.origin(classes)
    if not classes or not origin or not str(origin.value).endswith(".txt"):
        if origin and isinstance(origin.value, list):  # names keep their spelling: 007, true
            return item.updated(
                {"classes": Item.of([n.text("a class") for n in origin.value], origin.at)}
            )
        return item
    lines = read_text(origin.path("`classes`"), classes.at).splitlines()
    return item.updated({"classes": Item.of([n.strip() for n in lines if n.strip()], classes.at)})


def _with_fitted(document: Item, weights: Item) -> Item:
    """Write what a module's weights learned about its inputs into its spec."""
    from netc_runtime import data  # NumPy is slow to import, and most specs never need it

    try:
        provenance = data.read_provenance(Path(weights.value))
    except data.Error as failure:
        raise error(failure.code, failure.message, weights.at, hint=failure.hint) from None
    inputs = document.section("inputs")
    for field in provenance.fields if provenance else ():
        if field.name not in inputs:
            continue
        record, item = field.to_json(), inputs[field.name]
        fitted = {"vocabulary": record.get("vocabulary"), "bind": record["bind"]}
        if labels := record.get("labels"):
            fitted["classes"] = [*labels, *(f"#{i}" for i in range(len(labels), record["count"]))]
        if (param := bare_param(item.get("classes"), document.section("params"))) and labels:
            document = override(document, param, Item(record["count"], weights.at), weights.at)
        if field.kind == "tensor" and item.plain().get("shape", "auto") == "auto":
            fitted["shape"] = record["shape"]
        item = item.updated({k: Item.of(v, weights.at) for k, v in fitted.items() if v is not None})
        document = _assign(document, ["inputs", field.name], item, item.key_at or item.at)
    return document
