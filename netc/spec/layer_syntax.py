"""A list of layers as it is written: each one's op, its options and its name."""

import re
from collections import Counter
from dataclasses import dataclass, replace

from netc.diagnostics import Position, error
from netc.ir.emit import MODULE_ATTRIBUTES

from .document import Item, spelling_hint

MAIN = ""  # the key that holds the value of `op: value`, until the op says which option that is
LAYER_KEYS = (
    *("name", "from", "when", "repeat", "each", "expect", "predicts", "tie", "new"),
    *("act", "dropout", "init"),
)


def check_name(name: str, at: Position, what: str, attribute: bool = True) -> str:
    """`attribute` says that the name becomes one of a PyTorch module, and may then be a number."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}" + "|[0-9]{1,9}" * attribute, name):
        hint = "use ASCII letters, digits and _, and start with a letter"
        raise error("bad-name", f"{name!r} cannot name {what}", at, hint=hint)
    if attribute and name in MODULE_ATTRIBUTES:
        message = f"`{name}` cannot name {what}: every PyTorch module has an attribute of that name"
        raise error("bad-name", message, at, hint=f"call it `{name}1`, for example")
    return name


@dataclass(frozen=True)
class Layer:
    op: str
    at: Position  # of the op
    options: Item
    name: str = ""

    def to_item(self) -> Item:
        return Item({self.op: replace(self.options, key_at=self.at)}, self.at)


def read_layer(item: Item) -> Layer:
    """`op`, `op: main_argument` or `op: {options}`."""
    if isinstance(item.value, str):
        if hint := spelling_hint(item.value):
            raise item.wrong(f"`{item.value}` is not a layer", hint, "yaml")
        return Layer(item.value, item.at, Item({}, item.at, item.at))
    if not isinstance(item.value, dict) or len(item.value) != 1:
        hint = "write `- conv: {filters: 8, kernel: 3}`, or indent the options further than the op"
        raise item.wrong("a layer is one op with its options", hint, "bad-layer")
    ((op, options),) = item.value.items()
    at = options.key_at or item.at
    if not isinstance(options.value, dict):
        options = Item({} if options.value is None else {MAIN: options}, options.at, at)
    return Layer(op, at, options)


def name_layers(layers: list[Layer], counts: Counter[str] | None = None) -> list[Layer]:
    """An unnamed layer is its op and a count: the second `dense` is `dense2`."""
    written = [
        item.text("`name`") if (item := layer.options.get("name")) else "" for layer in layers
    ]
    taken, counts = set(written), Counter() if counts is None else counts
    named = []
    for layer, name in zip(layers, written, strict=True):
        counts[layer.op] += 1
        while not name:
            name = f"{layer.op}{'_' * layer.op[-1:].isdigit()}{counts[layer.op]}"
            if name in taken:
                name = ""
                counts[layer.op] += 1
        named.append(replace(layer, name=name))
    return named
