"""A flat graph with its weights, and what passes need to look around it and rewrite it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from netc.ir import ZEROS, Graph, Node, Op, Value, Weight
from netc.ir.graph import join
from netc.ops._towers import Towered

Array = NDArray[Any]


def recast[Kind: Op](op: Any, kind: type[Kind], **options: Any) -> Kind:
    """The same options, as an op of a subclass."""
    return cast(Kind, kind.model_construct(**{**dict(op), **options}))


def groups_of(node: Node) -> int:
    """Of a convolution or a dense layer that has one weight tensor, and otherwise 0."""
    if not isinstance(node.op, Towered) or not isinstance(node.op.reads, str):
        return 0
    return int(node.op.parts(node.inputs[0].type)[""][2])


@dataclass(frozen=True)
class Program:
    """A value that a pass leaves in the graph still holds what it held, to rounding."""

    graph: Graph
    arrays: dict[str, Array]  # passes add to it, and never change an entry
    looped: frozenset[Value] = frozenset()  # what a decoder computes a step at a time

    @cached_property
    def producers(self) -> Mapping[Value, Node]:
        return {value: node for node in self.graph.nodes for value in node.outputs}

    @cached_property
    def readers(self) -> Mapping[Value, Sequence[Node]]:
        found: dict[Value, list[Node]] = {v: [] for v in (*self.graph.inputs, *self.producers)}
        for node in self.graph.nodes:
            for value in node.inputs:
                found[value].append(node)
        return found

    def sole_reader(self, value: Value) -> Node | None:
        readers = self.readers[value]
        return readers[0] if len(readers) == 1 and value not in self.graph.outputs else None

    def sole_source(self, node: Node) -> Node | None:
        """The node that gives this one its first input, if nothing else reads that."""
        return self.producers.get(node.inputs[0]) if self.sole_reader(node.inputs[0]) else None

    def weight(self, node: Node, name: str) -> Array:
        return self.arrays[node.weights[name].tied_to or join(node.module, name)]

    def bias(self, node: Node) -> Array:
        """Zeros, if the layer has none."""
        if "bias" in node.weights:
            return self.weight(node, "bias")
        return np.zeros(node.outputs[0].type.channels, np.float32)

    def with_weights(self, node: Node, **arrays: Array) -> Node:
        """The node with these as all its weights."""
        weights = {}
        for name, array in arrays.items():
            path = self._store(join(node.module or node.layer, name), array)
            weights[name] = Weight(array.shape, ZEROS, dtype=str(array.dtype), tied_to=path)
        return replace(node, weights=weights)

    def _store(self, stem: str, array: Array) -> str:
        """A module that runs several times has its new weights stored once."""
        path, count = stem, 0
        while (found := self.arrays.get(path)) is not None:
            same = found.dtype == array.dtype and np.array_equal(found.flat[:9], array.flat[:9])
            if found is array or (same and np.array_equal(found, array)):
                return path
            count += 1
            path = f"{stem}@{count}"
        self.arrays[path] = array
        return path

    def with_nodes(self, nodes: Iterable[Node]) -> "Program":
        """Those that nothing needs are left out."""
        needed = replace(self.graph, nodes=tuple(nodes)).slice(self.graph.outputs).nodes
        graph = replace(self.graph, nodes=needed)
        graph.verify()
        return replace(self, graph=graph)

    def rewritten(self, rule: Callable[[Node], Sequence[Node] | None]) -> "Program":
        """`rule` gives the nodes that take a node's place. A decoder's steps stay as they are."""
        nodes: list[Node] = []
        for node in self.graph.nodes:
            nodes += (self.looped.isdisjoint(node.outputs) and rule(node)) or [node]
        return self.with_nodes(nodes)
