"""What training costs each tower in memory, and what the towers send each other."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from netc.ir import Graph, Node, Value
from netc.ir.graph import join
from netc.ops._exchange import Exchange, OwnRow, Shared
from netc.ops.activations import Identity
from netc.ops.shaping import Flatten, Fold, Reshape, Transpose, Unfold

BYTES = 4  # of a float32
_NO_COPY = (Identity, Flatten, Reshape, Transpose, Fold, Unfold, Shared)


@dataclass(frozen=True)
class Crossing:
    """The bytes that all towers together send for one batch."""

    layer: str
    forward: int
    backward: int


def _rows(flat: Graph, batch: int) -> dict[Value, int]:
    """Inside a `map`, an example has several. The types of a module's own values do not say so."""
    rows = dict.fromkeys(flat.inputs, batch)
    for node in flat.nodes:
        count = max((rows[value] for value in node.inputs), default=0)
        if isinstance(node.op, Fold):
            _, size = node.outputs[0].type.folded[-1]
            count *= int(size) if isinstance(size, int) else 1
        elif isinstance(node.op, Unfold):
            count = rows[node.inputs[1]]
        rows |= dict.fromkeys(node.outputs, count)
    return rows


def _owner(node: Node, name: str) -> str:
    return node.weights[name].tied_to or join(node.module, name)


def weight_bytes(flat: Graph, tower: int) -> dict[str, int]:
    """Of one tower's part of each weight. `flat` is a tower's graph, as everywhere here."""
    return {
        join(node.module, name): weight.size * (8 if weight.dtype == "int64" else BYTES)
        for node in flat.nodes
        for name, weight in node.weights.items()
        if not weight.tied_to and (not isinstance(node.op, OwnRow) or name.startswith(f"{tower}."))
    }


def activation_bytes(flat: Graph, batch: int) -> int:
    """If every layer's result is kept for the backward pass."""
    rows, nodes = _rows(flat, batch), (n for n in flat.nodes if not isinstance(n.op, _NO_COPY))
    return BYTES * sum(rows[value] * value.type.size for node in nodes for value in node.outputs)


def crossings(
    flat: Graph, batch: int, trained: Collection[str], losses: Iterable[int]
) -> list[Crossing]:
    """A gradient crosses between a `trained` weight and the outputs at the indices `losses`."""
    learning: set[Value] = set()
    for node in flat.nodes:
        learns = any(_owner(node, name) in trained for name in node.weights)
        passes = getattr(node.op, "differentiable", True)
        if passes and (learns or learning.intersection(node.inputs)):
            learning.update(node.outputs)
    rows = _rows(flat, batch)
    reached, found = {flat.outputs[index] for index in losses}, []
    for node in reversed(flat.nodes):
        goes_back = bool(reached.intersection(node.outputs) & learning)
        if goes_back:
            reached.update(node.inputs)
        if isinstance(node.op, Exchange):
            (sent,) = node.inputs
            forward, backward = (BYTES * rows[sent] * n for n in node.op.crossing(sent.type))
            found.append(Crossing(node.layer, forward, backward * goes_back))
    return found[::-1]
