"""Where the paths of word vectors are written: on an `embed`, or in a param that leads there."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from .bindings import Bindings, bare_param
from .document import Item


class _Finder:
    """A block's name says whose params an item can read; "" stands for the spec's alone."""

    def __init__(self, document: Item) -> None:
        self.blocks = document.section("blocks")
        self.params = {name: block.section("params") for name, block in self.blocks.items()}
        self.params[""] = document.section("params")
        modules = [m for m in document.section("modules").values() if not m.get("spec")]
        own = [*filter(None, map(document.get, ("layers", "defaults"))), *modules]
        self.holders = [*(("", item) for item in own), *self.blocks.items()]
        self.followed: set[tuple[str, str]] = set()

    def given(self, op: str, key: str) -> Iterator[Item]:
        """The values that the uses of an op or a block give to one option."""
        is_main = list(self.params.get(op, ())) == [key]
        for block, holder in self.holders:
            for use in filter(None, (item.get(op) for item in holder.walk())):
                each = use.get("each")
                found = [use.get(key), each and each.get(key)]
                if is_main and isinstance(use.value, str):
                    found = [use]
                for item in filter(None, found):
                    for value in item.several():
                        yield from self.written(value, block)

    def written(self, item: Item, block: str) -> Iterator[Item]:
        for owner in (block, ""):
            if param := bare_param(item, self.params[owner]):
                if (owner, param) not in self.followed:
                    self.followed.add((owner, param))
                    yield from self.written(self.params[owner][param], owner)
                    yield from self.given(owner, param) if owner else ()
                return
        yield item


def _replaced(item: Item, new: Mapping[int, Item]) -> Item:
    if isinstance(item.value, dict):
        return replace(item, value={key: _replaced(v, new) for key, v in item.value.items()})
    if isinstance(item.value, list):
        return replace(item, value=[_replaced(inner, new) for inner in item.value])
    return new.get(id(item), item)


def with_vector_files(document: Item, locate: Callable[[Item], Item]) -> Item:
    """Each path is made absolute where it is written, so a param that holds one still works."""
    finder, params = _Finder(document), Bindings(document.section("params"))
    paths = () if "embed" in finder.blocks else finder.given("embed", "vectors")
    new = {id(path): locate(path) for path in paths if params.bind(path).value is not None}
    return _replaced(document, new) if new else document
