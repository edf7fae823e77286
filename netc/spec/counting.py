"""A spec's size from its text alone, so that one which is too large is refused before any work.

Where a count follows from a shape it is taken as 1, and `Context.grow` is the check that remains.
"""

from collections.abc import Mapping

from netc.diagnostics import Error, error

from . import limits
from .bindings import Bindings
from .document import Item
from .layer_syntax import MAIN, read_layer
from .merging import as_mapping
from .report import FATAL

_MOST_USES = 200  # that are counted with their own arguments, which may all differ
_UNKNOWN = "$_unknown"  # an expression that cannot be worked out


def check_size(document: Item) -> int:
    """The number of its layers. Other faults are left for the compiler to explain."""
    train = document.get("train") or document
    stages = train.get("stages")
    steps = [part.get("steps") for part in (train, *_items(stages))]
    for what, lists in (
        ("entries", [document.get("entries")]),
        ("stages", [stages]),
        ("steps", steps),
    ):
        for item in filter(None, lists):
            if len(_items(item)) > limits.PARTS:
                message = f"there can be at most {limits.PARTS:,} {what}"
                raise error("too-large", message, item.key_at or item.at)
    counter = _Counter(document)
    total = counter.whole["self"] = counter.count(document, counter.top)
    for entry in _items(document.get("entries")):
        counter.count(entry, counter.top, total)
    return total


def _items(item: Item | None) -> list[Item]:
    return list(_keyed(item).values()) or (item.several() if item else [])


def _keyed(item: Item | None) -> Mapping[str, Item]:
    return item.value if item and isinstance(item.value, dict) else {}


def _bound(item: Item | None, bindings: Bindings) -> Item | None:
    try:
        return item and bindings.bind(item)
    except Error as failure:
        if failure.diagnostics[0].code in FATAL:
            raise
        return None


class _Counter:
    def __init__(self, document: Item) -> None:
        self.top = Bindings(document.section("params"))
        self.blocks = {**_keyed(document.get("modules")), **_keyed(document.get("blocks"))}
        self.whole = {
            name: check_size(spec)
            for name, module in _keyed(document.get("modules")).items()
            if (spec := module.get("spec"))
        }
        self._known: dict[tuple[str, str], int] = {}
        self._open: list[str] = []

    def count(self, holder: Item, bindings: Bindings, total: int = 0) -> int:
        defaults = holder.get("defaults")
        items = _items(holder.get("layers"))
        if (total := total + len(items)) > limits.LAYERS:
            raise limits.too_many_layers(holder.value["layers"].at)
        for item in items:
            try:
                layer = read_layer(item)
            except Error:
                continue
            options = layer.options
            if shared := _keyed(defaults and defaults.get(layer.op)):
                options = Item({**shared, **options.value}, options.at)
            if (when := _bound(options.get("when"), bindings)) and when.value is False:
                continue
            if layer.op == "map":
                inside = self.count(options.updated({"defaults": defaults}), bindings)
            else:
                inside = self.whole.get(layer.op) or self._block(layer.op, options, bindings)
            total += _copies(options, bindings) * (1 + inside) - 1
            if total > limits.LAYERS:
                raise limits.too_many_layers((options.get("repeat") or layer).at)
        return total

    def _block(self, name: str, options: Item, bindings: Bindings) -> int:
        if name not in self.blocks or name in self._open or len(self._open) > limits.BLOCK_DEPTH:
            return 0
        block = as_mapping(self.blocks[name], ("blocks", name))
        params, each = dict(_keyed(block.get("params"))), options.get("each")
        for key, default in params.items():
            given = options.get(key) or (options.get(MAIN) if len(params) == 1 else None)
            if len(self._known) > _MOST_USES or (each and not _keyed(each)) or key in _keyed(each):
                params[key] = Item(_UNKNOWN, default.at)
            elif given:
                params[key] = _bound(given, bindings) or Item(_UNKNOWN, default.at)
        use = name, repr([item.plain() for item in params.values()])
        if use not in self._known:
            self._open.append(name)
            self._known[use] = self.count(block, Bindings(params, self.top))
            self._open.pop()
        return self._known[use]


def _copies(options: Item, bindings: Bindings) -> int:
    if (repeat := _bound(options.get("repeat"), bindings)) and isinstance(repeat.value, int):
        return max(repeat.value, 1)
    lists = _keyed(_bound(options.get("each"), bindings)).values()
    return max([1, *(len(item.several()) for item in lists)])
