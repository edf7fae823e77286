"""The typed graph. Nodes and values are immutable, and equal only to themselves."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from netc.diagnostics import Position

from .op import Op
from .types import TensorType
from .weights import Weight


@dataclass(frozen=True, eq=False)
class Value:
    name: str  # of the input, layer or port; "" for a step inside a layer
    type: TensorType


@dataclass(frozen=True, eq=False)
class Call:
    """A use of a block (fresh weights), of a module (shared weights) or of the network itself."""

    kind: Literal["block", "module", "self"]
    graph: "Graph"
    arguments: Mapping[str, Any] = field(default_factory=dict)  # `in_channels` and the params
    defaults: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Node:
    op: Op | Call
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    layer: str = ""  # the layer that it is, or is a part of, as its activation is
    module: str = ""  # the path of the module that it runs, which starts its weights' names
    weights: Mapping[str, Weight] = field(default_factory=dict)
    when: str | None = None  # source of the condition, in a block whose other uses may skip it
    skipped: bool = False  # this use does skip it, and the node passes its first input on
    new: bool = False  # it takes nothing from pre-trained weights
    position: Position | None = None


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]  # each after those that it reads
    outputs: tuple[Value, ...]

    def slice(self, outputs: Iterable[Value], given: Iterable[Value] = ()) -> "Graph":
        """What it takes to compute `outputs`, from the `given` values and the inputs."""
        outputs, given = tuple(outputs), tuple(given)
        needed, stops, nodes = set(outputs), set(given), []
        for node in reversed(self.nodes):
            if any(value in needed and value not in stops for value in node.outputs):
                nodes.append(node)
                needed.update(node.inputs)
        inputs = tuple(value for value in dict.fromkeys((*given, *self.inputs)) if value in needed)
        return replace(self, inputs=inputs, nodes=tuple(reversed(nodes)), outputs=outputs)

    def verify(self) -> None:
        """Raise if a pass has broken the graph: that is a fault in netc, never in a spec."""
        known = set(self.inputs)
        for node in self.nodes:
            if not known.issuperset(node.inputs):
                raise AssertionError(f"`{node.layer}` reads a value that nothing before it gives")
            known.update(node.outputs)
        if not known.issuperset(self.outputs):
            raise AssertionError(f"nothing in `{self.name}` gives one of its outputs")


def join(*parts: str) -> str:
    return ".".join(filter(None, parts))
