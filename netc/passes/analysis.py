"""Facts about a flat graph."""

import bisect
import hashlib
import json

from netc.ir import Free, Graph, Op, Value, Weight
from netc.ir.graph import join
from netc.ops._ragged import FillPadding, Lengths


def weights_of(flat: Graph) -> dict[str, Weight]:
    """By their names in the state dict."""
    return {join(n.module, name): w for n in flat.nodes for name, w in n.weights.items()}


def parameter_count(flat: Graph) -> int:
    return sum(w.size for w in weights_of(flat).values() if w.learned and not w.tied_to)


def multiply_adds(flat: Graph) -> int:
    """For one example, counting a free axis as 1."""
    return sum(
        node.op.multiply_adds(node.outputs[0].type, *(value.type for value in node.inputs))
        for node in flat.nodes
        if isinstance(node.op, Op)
    )


def free_minimums(flat: Graph) -> dict[str, int]:
    """For each free axis, the smallest size at which no layer's result is empty."""
    values = [*flat.inputs, *(value for node in flat.nodes for value in node.outputs)]
    least: dict[str, int] = {}
    for size in {size for value in values for size in value.type.shape if isinstance(size, Free)}:
        needed = bisect.bisect_left(range(2**31), 1, lo=1, key=size.at)
        least[size.root] = max(least.get(size.root, 1), needed)
    return least


def free_maximums(flat: Graph) -> dict[str, int]:
    """For each free axis that some layer limits, the largest size that all of them take."""
    most: dict[str, int] = {}
    for node in flat.nodes:
        limit = node.op.longest(*(v.type for v in node.inputs)) if isinstance(node.op, Op) else None
        if limit and isinstance(size := node.inputs[0].type.shape[0], Free):
            fits = bisect.bisect_right(range(2**31), limit, key=size.at) - 1
            most[size.root] = min(most.get(size.root, fits), fits)
    return most


def function_hash(flat: Graph) -> str:
    """A hash of what the weights take part in computing at inference.

    Stored weights carry it, so it must never change for a spec that a release accepted. It leaves
    out how weights start, dropout, the names of layers without weights, the masks that the
    compiler adds, and options at their defaults, so an op can gain an option.
    """

    def digest(*parts: object) -> str:
        return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()

    known: dict[Value, str] = {v: digest(v.name, v.type.shape, v.type.dtype) for v in flat.inputs}
    nodes = [node for node in flat.nodes if not isinstance(node.op, Lengths)]
    read = set()
    for node in nodes:
        assert isinstance(node.op, Op)
        if node.op.inert or isinstance(node.op, FillPadding):
            known[node.outputs[0]] = known[node.inputs[0]]
            continue
        unhashed = set(node.op.unhashed)
        options = node.op.model_dump(mode="json", exclude_defaults=True, exclude=unhashed)
        weights = {join(node.module, name): w.tied_to for name, w in node.weights.items()}
        inputs = [(known[v], v.type.towers) for v in node.inputs if not v.type.lengths_of]
        read |= {found for found, _ in inputs}
        for port, value in enumerate(node.outputs):
            known[value] = digest(node.op.op, options, weights, inputs, port)
    ends = {known[value] for node in nodes for value in node.outputs} - read
    return digest(sorted(ends))[:16]


def reached_weights(flat: Graph) -> set[str]:
    """The learned weights that a gradient from the outputs arrives at. A tied one is its owner."""
    reached, found = set(flat.outputs), set()
    for node in reversed(flat.nodes):
        if not reached.isdisjoint(node.outputs) and getattr(node.op, "differentiable", True):
            reached.update(node.inputs)
            own = node.weights.items()
            found |= {w.tied_to or join(node.module, name) for name, w in own if w.learned}
    return found
