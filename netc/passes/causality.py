"""Whether the scores for each place of a target depend only on the places before it."""

from dataclasses import dataclass

from netc.ir import Graph, Node, Op, Value
from netc.ops.sequences import Shift


@dataclass(frozen=True)
class Leak:
    node: Node  # the first that lets a place see itself or a later one
    reason: str
    hint: str


def dependents(flat: Graph, target: Value) -> list[Node]:
    """The nodes that must run again whenever `target` changes."""
    changed, nodes = {target}, []
    for node in flat.nodes:
        if changed.intersection(node.inputs):
            changed.update(node.outputs)
            nodes.append(node)
    return nodes


def _leak_at(node: Node, index: int, target: Value) -> Leak | None:
    """`index` is that of an input that is the target, or that sees only its earlier places."""
    op, value, time = node.op, node.inputs[index], target.type.shape[0]
    assert isinstance(op, Op)
    axes = [axis for axis, size in enumerate(value.type.shape) if size == time]
    reaches = {op.reach(index, value.type, axis) for axis in axes}
    if reaches == {"size"}:
        return None
    if isinstance(op, Shift):
        hint = "shift it once"
        return None if value is target else Leak(node, "shifts what is already shifted", hint)
    if value is target:
        hint = (
            f"put `shift: {{from: {target.name}}}` before it; to encode a text and then rebuild "
            "it, bind a second input to the same column"
        )
        return Leak(node, f"reads `{target.name}` without a `shift`", hint)
    if op.mixes_rows:
        return Leak(node, "takes its statistics from all places in training", "use `layernorm`")
    if "any" in reaches:
        hint = "use `pad: causal` in a conv, `causal: true` in `multihead`, and one-way recurrence"
        return Leak(node, "reads later places", hint)
    return None


def find_leak(flat: Graph, target: Value) -> Leak | None:
    """`flat` gives the scores, and holds nothing else."""
    read = {value for node in flat.nodes for value in node.inputs} | set(flat.outputs)
    seen = {target}
    for node in dependents(flat, target):
        for index, value in enumerate(node.inputs):
            if value in seen and (leak := _leak_at(node, index, target)):
                return leak
        assert isinstance(node.op, Op)
        for port, value in zip(node.op.ports(), node.outputs, strict=False):
            if value in read and value.type.shape.count(target.type.shape[0]) != 1:
                reason = f"gives `{port}` from the whole sequence"
                return Leak(node, reason, "read the layer's own result")
        seen.update(node.outputs)
    return None
