"""Which towers of a layer's result depend on which towers of its inputs."""

from collections.abc import Collection

from netc.ir import Graph, Node, Value
from netc.passes.towers import Splitter

type Wiring = frozenset[tuple[int, int]]  # (the tower that is read, the tower that reads it)


def straight(towers: int) -> Wiring:
    return frozenset((tower, tower) for tower in range(towers))


def chained(first: Wiring, second: Wiring) -> Wiring:
    return frozenset((a, d) for a, b in first for c, d in second if b == c)


def _through(node: Node, index: int, result: Value) -> Wiring:
    sources, towers = node.inputs[index].type.towers, result.type.towers
    table = getattr(node.op, "reads", "")
    if isinstance(table, tuple):
        return frozenset((source, tower) for tower, row in enumerate(table) for source in row)
    if sources == towers > 1:
        splitter = Splitter(Graph("", (), (), ()))
        splitter.count = towers
        plan = splitter.plan(node, "")
        if plan and plan[1][index] == "part":
            return straight(towers)
    return frozenset((source, tower) for source in range(sources) for tower in range(towers))


def wiring(flat: Graph, source: Value, results: Collection[Value]) -> Wiring:
    reached = {source: straight(source.type.towers)}
    for node in flat.nodes:
        for index, value in enumerate(node.inputs):
            for result in node.outputs if value in reached else ():
                found = chained(reached[value], _through(node, index, result))
                reached[result] = reached.get(result, frozenset()) | found
    return frozenset().union(*(reached.get(result, ()) for result in results))
