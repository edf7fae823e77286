"""A list of layers as it is written: each one's op, its options and its name."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from netc.diagnostics import Position, error
from netc.ir import REGISTRY
from netc.ir.python_names import EMITTED_NAMES, MODULE_ATTRIBUTES

from .document import Item, spelling_hint

MAIN = ""  # the key that holds the value of `op: value`, until the op says which option that is
LAYER_KEYS = (
    *("name", "from", "when", "repeat", "each", "expect", "predicts", "tie", "new"),
    *("act", "dropout", "init"),
)
_WORD = re.compile(r"(?!.*__)[A-Za-z][A-Za-z0-9_]{0,99}")  # __ marks the steps inside a layer
_NUMBER = re.compile(r"0|[1-9][0-9]{0,8}")


def check_name(
    name: str, at: Position, what: str, attribute: bool = True, number: bool = True
) -> str:
    """An `attribute` becomes one of a PyTorch module, and only then can it be a `number`."""
    is_word = _WORD.fullmatch(name) and name.lower() not in ("true", "false", "null")
    if not is_word and not (attribute and number and _NUMBER.fullmatch(name)):
        hint = "start with a letter, and go on with ASCII letters, digits and single _"
        raise error("bad-name", f"{name!r} cannot name {what}", at, hint=hint)
    if attribute and name in MODULE_ATTRIBUTES:
        message = f"`{name}` cannot name {what}: every PyTorch module has an attribute of that name"
        raise error("bad-name", message, at, hint=f"call it `{name}1`, for example")
    return name


def _names_a_class(name: str) -> bool:
    reserved = name in EMITTED_NAMES or keyword.iskeyword(name)
    return bool(_WORD.fullmatch(name)) and not reserved


def check_class_name(item: Item) -> None:
    if not isinstance(item.value, str) or not _names_a_class(item.value):
        text = item.text("`name`")
        message = f"{text!r} cannot be the spec's `name`, which names a Python class, in ASCII"
        raise item.wrong(message, f"call it `{name_from_file(text)}`, for example", "bad-name")


def name_from_file(stem: str) -> str:
    stem = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()  # é is e
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", stem))[:90]
    return name if _names_a_class(name) else f"Network{name}"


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
        at = next((inner.key_at for inner in item.walk() if inner is not item), None) or item.at
        raise error("bad-layer", "a layer is one op with its options", at, hint=hint)
    ((op, options),) = item.value.items()
    at = options.key_at or item.at
    if not isinstance(options.value, dict):
        options = Item({} if options.value is None else {MAIN: options}, options.at, at)
    name = options.get("name")
    if name and name.value == "":
        raise name.wrong("a layer's name cannot be empty", code="bad-name")
    return Layer(op, at, options, name.text("`name`") if name else "")


def name_layers(
    layers: list[Layer], counts: Counter[str], is_taken: Callable[[str], bool]
) -> list[Layer]:
    """An unnamed layer is its op and a count: the second `dense` is `dense2`."""
    written, named = {layer.name for layer in layers}, []
    for layer in layers:
        name = layer.name
        counts[layer.op] += 1
        while not name:
            name = f"{layer.op}{'_' * layer.op[-1:].isdigit()}{counts[layer.op]}"
            if name in written or is_taken(name):
                name = ""
                counts[layer.op] += 1
        named.append(replace(layer, name=name))
    return named


def read_layers(item: Item) -> list[Layer]:
    """A list of layers on its own, each with its name."""
    return name_layers(list(map(read_layer, item.value)), Counter(), lambda name: False)


def spelled_out(layer: Layer) -> Layer:
    """With its name written, and its main argument under its key where the op is known."""
    options = layer.options
    changes: dict[str, Item | None] = {"name": options.get("name") or Item(layer.name, layer.at)}
    if (main := options.get(MAIN)) and (op := REGISTRY.get(layer.op)) and op.main:
        changes |= {MAIN: None, op.main: main}
    return replace(layer, options=options.updated(changes))
