"""Where the paths of word vectors are written: on an `embed`, or in a param that it names."""

from collections.abc import Callable, Iterator

from .bindings import Bindings, bare_param
from .document import Item


def _paths(document: Item) -> Iterator[Item]:
    blocks = document.section("blocks")
    if "embed" in blocks:
        return
    modules = [module for module in document.section("modules").values() if not module.get("spec")]
    own = filter(None, map(document.get, ("layers", "defaults")))
    for holder in (*own, *modules, *blocks.values()):
        for item in holder.walk():
            if (embed := item.get("embed")) and (path := embed.get("vectors")):
                if bare_param(path, holder.section("params")):
                    hint = "use a param of the spec, which its blocks can read"
                    raise path.wrong("a block's param cannot hold a path", hint)
                yield path


def with_vector_files(document: Item, params: Bindings, locate: Callable[[Item], Item]) -> Item:
    """Each path is made absolute where it is written, so that `--set` still changes a param's."""
    new = {}
    for path in _paths(document):
        if params.bind(path).value is not None:  # which also refuses params in a circle
            while param := bare_param(path, params.params):
                path = params.params[param]
            new[id(path)] = locate(path)
    return document.mapped(lambda item: new.get(id(item), item)) if new else document
