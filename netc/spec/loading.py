"""One document from many files: `extends`, `imports`, and the specs that modules name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from netc.diagnostics import Position, error

from . import limits
from .bindings import Bindings, bare_param
from .document import VERSION, Item, check_version, read, read_text
from .fitting import with_trained_inputs
from .layer_syntax import name_from_file
from .merging import merge
from .overrides import Overrides, apply_overrides, override
from .report import check_keys
from .vector_files import with_vector_files

_NAMED_SOURCES = ("mnist", "fashion-mnist", "imagenette")


def load(path: Path, overrides: Overrides = ()) -> Item:
    """The spec with all that it takes from other files, so that it stands alone."""
    loader = _Loader()
    return loader.embed(apply_overrides(loader.read(path, None), overrides), path)


def _locate(item: Item, params: Bindings, what: str, names: Sequence[str] = ()) -> Item:
    """A path as an absolute one. A hub address or one of `names` stays as it is."""
    origin = params.origin(item)
    text, path = origin.text(what), origin.path(what)
    stays = text.startswith("hf://") or (text in names and not os.path.exists(path))
    return item.holding(text if stays else os.path.abspath(path))


class _Loader:
    def __init__(self) -> None:
        self._open: list[str] = []
        self._count = 0

    @contextmanager
    def _inside(self, path: Path, at: Position | None) -> Iterator[None]:
        real = os.path.realpath(path)
        if real in self._open:
            chain = " -> ".join(map(os.path.basename, [*self._open, real]))
            raise error("circular", f"these specs need one another: {chain}", at)
        if len(self._open) > limits.FILE_DEPTH:
            raise error("too-large", f"specs can nest at most {limits.FILE_DEPTH} deep", at)
        self._open.append(real)
        yield
        self._open.pop()

    def read(self, path: Path, at: Position | None) -> Item:
        """A file, merged with those that it extends and imports."""
        self._count += 1
        if self._count > limits.FILES:
            raise error("too-large", f"a spec can read at most {limits.FILES} files", at)
        with self._inside(path, at):
            document = read(path, at)
            if not isinstance(document.value, dict):
                hint = "it needs at least `inputs` and `layers`"
                raise document.wrong(f"{path} is not a spec: it must be a mapping", hint, "yaml")
            parent = document.get("extends")
            base = parent and self.read(parent.path("`extends`"), parent.at)
            imported = self._imports(document)
            document = merge(base, document, ())
        sections = {
            key: Item(found | document.section(key), document.at)
            for key, found in imported.items()
            if found
        }
        return document.updated({"extends": None, "imports": None, **sections})

    def _imports(self, document: Item) -> dict[str, dict[str, Item]]:
        """The blocks of other files, and the params that those may read."""
        imported: dict[str, dict[str, Item]] = {"blocks": {}, "params": {}}
        for item in imports.several() if (imports := document.get("imports")) else ():
            other = self.read(item.path("an import"), item.at)
            if not other.section("blocks"):
                raise item.wrong("this file has no `blocks` to import", code="missing-key")
            for key, found in imported.items():
                for name, value in other.section(key).items():
                    differs = found.setdefault(name, value).plain() != value.plain()
                    if differs and name not in document.section(key):
                        message = f"two imports define `{name}` under `{key}`, and differently"
                        raise item.wrong(message, "define it here too", "duplicate-name")
        return imported

    def embed(self, document: Item, path: Path) -> Item:
        """Bring in the modules' specs and the files of class names, and make paths absolute."""
        params = Bindings(document.section("params"))
        document = with_vector_files(document, params, lambda p: _locate(p, params, "`vectors`"))
        changes: dict[str, Item | None] = {}
        with self._inside(path, document.at):
            for key, embed in (("modules", self._module), ("inputs", _with_class_names)):
                if section := document.get(key):
                    found = section.mapping(f"`{key}`").items()
                    changes[key] = section.updated({n: embed(item, params) for n, item in found})
        if data := document.get("data"):
            changes["data"] = _with_locations(data, params)
        if not document.get("name"):
            changes["name"] = Item(name_from_file(path.stem), document.at)
        version = Item({"netc": Item(VERSION, document.at)}, document.at)
        return version.updated(document.updated({**changes, "netc": None}).value)

    def _module(self, module: Item, params: Bindings) -> Item:
        spec, weights = module.get("spec"), module.get("weights")
        if build := module.get("build"):
            if spec or weights:
                raise build.wrong("`build` stands for both `spec` and `weights`: give one way only")
            folder = Path(_locate(build, params, "`build`").value)
            spec = build.holding(str(folder / "spec.yaml"))
            weights = build.holding(str(folder / "weights.safetensors"))
        if spec is None:
            return module
        check_version(spec.get("netc"))  # of one that is written in place
        check_keys(module, "a module from a spec", ("spec", "build", "weights", "outputs", "set"))
        if weights:  # a param that is null leaves the module its random start
            is_null = params.bind(weights).value is None
            weights = None if is_null else _locate(weights, params, "`weights`")
        if isinstance(spec.value, dict):  # already embedded, as in a build folder's spec.yaml
            inner, path = spec, Path(f"{spec.at}")
            if other := inner.get("extends") or inner.get("imports"):
                raise other.wrong("a spec that is written in place cannot extend or import")
        else:
            path = Path(os.path.normpath(params.origin(spec).path("`spec`")))
            inner = self.read(path, spec.at)
        for key, value in module.section("set").items():
            inner = override(inner, key, params.bind(value), value.key_at or value.at)
        inner = self.embed(inner.updated({"data": None}), path)
        if weights and weights.value.endswith(".safetensors") and os.path.isfile(weights.value):
            inner = with_trained_inputs(inner, weights)
        return module.updated({"spec": inner, "weights": weights, "build": None, "set": None})


def _with_locations(data: Item, params: Bindings) -> Item:
    data.mapping("`data`")
    changes = {}
    if source := data.get("source"):
        changes["source"] = _locate(source, params, "`source`", _NAMED_SOURCES)
    if folder := data.get("folder"):
        changes["folder"] = _locate(folder, params, "`folder`")
    elif rows := data.get("rows"):
        bound = data.get("bind") or Item(None, data.at)
        templates = any("{" in (item.written or "") for item in bound.walk())
        if templates or any(isinstance(item.value, str) for item in rows.walk()):  # may name files
            changes["folder"] = Item(os.path.abspath(rows.at.source.folder), rows.at)
    return data.updated(changes)


def _with_class_names(item: Item, params: Bindings) -> Item:
    """`classes: names.txt` is the list of that file's lines."""
    origin = classes = item.get("classes")
    seen = set()
    while (param := bare_param(origin, params.params)) and param not in seen:
        seen.add(param)
        origin = params.params[param]
    if classes is None or origin is None:
        return item
    if isinstance(origin.value, list):  # names keep their spelling: 007, true
        names = [Item(name.text("a class"), name.at) for name in origin.value]
        return item.updated({"classes": Item(names, origin.at, classes.key_at)})
    if not isinstance(origin.value, str) or not origin.value.endswith(".txt"):
        return item
    lines = map(str.strip, read_text(origin.path("`classes`"), classes.at).split("\n"))
    return item.updated({"classes": Item.of(list(filter(None, lines)), classes.at, classes.key_at)})
