"""The layers, a file for each family. A file put here registers its ops by being imported."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from netc.diagnostics import error
from netc.ir import REGISTRY, Op

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PLUGIN_GROUP = "netc.ops"

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def _load(entry: "EntryPoint") -> str | None:
    """Import a package's op, and say what is wrong with it, if anything is."""
    try:
        entry.load()
    except Exception as failure:
        return f"failed to load: {failure!r}"
    if entry.name not in REGISTRY:
        return f'does not define the op `{entry.name}`: write `class X(Op, op="{entry.name}")`'
    return None


def find(name: str) -> type[Op] | None:
    """A built-in op, or the one that an installed package offers under this name."""
    if name not in REGISTRY:
        from importlib.metadata import entry_points  # slow to import, and seldom needed

        for entry in entry_points(group=PLUGIN_GROUP, name=name):
            if fault := _load(entry):
                raise error("plugin", f"{entry.value}, installed for `{name}`, {fault}")
    if kind := REGISTRY.get(name):
        for method in ("infer", "torch", *["onnx"] * (not kind.training_only)):
            if not hasattr(kind, method):
                raise error("plugin", f"{kind.__module__}:{kind.__name__} has no `{method}` method")
    return kind


def every_op() -> dict[str, type[Op]]:
    """The built-in ops, and those of all installed packages."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=PLUGIN_GROUP):
        find(entry.name)
    return dict(REGISTRY)
