"""Which nodes make up each layer, and which blocks, modules and repeats are shown unfolded."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from netc.diagnostics import error, nearest
from netc.ir import Call, Graph, Node
from netc.ir.graph import join
from netc.ops._ragged import FillPadding, Lengths
from netc.ops.encoding import ScalePixels, Standardise
from netc.ops.shaping import Fold, Unfold


class Foldable(NamedTuple):
    path: str
    level: int  # how many blocks it is inside
    names: tuple[str, ...]  # what else `unfold` may call it


def is_hidden(node: Node) -> bool:
    """The compiler adds it, or `when` leaves it out."""
    return node.skipped or isinstance(node.op, ScalePixels | Standardise | FillPadding | Lengths)


def layers(graph: Graph) -> Iterator[tuple[str, list[list[Node]]]]:
    """Each layer's name and its copies. A copy is an op or a call, and what follows it."""
    shown = (node for node in graph.nodes if not is_hidden(node))
    for name, nodes in itertools.groupby(shown, lambda node: node.layer):
        copies: list[list[Node]] = []
        for node in nodes:
            if not copies or isinstance(node.op, Call) or re.search(r"\.\d+$", node.module):
                copies.append([])
            copies[-1].append(node)
        yield name, copies


def is_map(node: Node) -> bool:
    return isinstance(node.op, Fold | Unfold)


def foldables(graph: Graph, within: str = "", level: int = 0) -> Iterator[Foldable]:
    for name, copies in layers(graph):
        layer = join(within, name)
        if len(copies) > 1:
            yield Foldable(layer, level, ())
        for index, (first, *_) in enumerate(copies):
            if isinstance(first.op, Call):
                path = join(layer, str(index)) if len(copies) > 1 else layer
                yield Foldable(path, level, (layer, first.op.graph.name))
                yield from foldables(first.op.graph, path, level + 1)


def unfolded_paths(graph: Graph, names: Iterable[str], depth: int) -> frozenset[str]:
    """Those down to `depth`, those that `names` call, and all that these are inside."""
    found = list(foldables(graph))
    paths = {each.path for each in found if each.level < depth}
    for name in names:
        chosen = [each.path for each in found if name in (each.path, *each.names)]
        if not chosen:
            known = dict.fromkeys(n for each in found for n in (each.path, *each.names))
            hint = nearest(name, known) if known else "this network has none"
            message = f"there is no block, module or repeated layer `{name}` to unfold"
            raise error("unknown-name", message, hint=hint)
        for path in chosen:
            paths.update(itertools.accumulate(path.split("."), join))
    return frozenset(paths)


def is_within(path: str, outer: str) -> bool:
    return f"{path}.".startswith(f"{outer}.")
