"""The layers, a file for each family. A file put here registers its ops by being imported."""

import importlib
import pkgutil

from netc.diagnostics import error
from netc.ir import REGISTRY, Op

PLUGIN_GROUP = "netc.ops"

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def find(name: str) -> type[Op] | None:
    """A built-in op, or the one that an installed package offers under this name."""
    if name not in REGISTRY:
        from importlib.metadata import entry_points  # slow to import, and seldom needed

        for entry in entry_points(group=PLUGIN_GROUP, name=name):
            try:
                entry.load()
            except Exception as failure:
                message = f"the op `{name}` from {entry.value} failed to load: {failure!r}"
                raise error("plugin", message) from None
            if name not in REGISTRY:
                hint = f'declare its class as `class Name(Op, op="{name}")`'
                raise error("plugin", f"{entry.value} does not define the op `{name}`", hint=hint)
    return REGISTRY.get(name)
