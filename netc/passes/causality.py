"""Whether the scores for each place of a target depend only on the places before it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from netc.ir import Graph, Node, Op, Value
from netc.ops.arithmetic import Combine
from netc.ops.sequences import Shift

_SHARED_STATISTICS = "takes its statistics from all places in training"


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
        return Leak(node, _SHARED_STATISTICS, "use `layernorm`")
    if "any" in reaches:
        hint = "use `pad: causal` in a conv, `causal: true` in `multihead`, and one-way recurrence"
        return Leak(node, "reads later places", hint)
    return None


def _text_leak(flat: Graph, text: Value) -> Leak | None:
    """Each value that follows from the text must keep its places, on one axis or in a `map`."""
    read = {value for node in flat.nodes for value in node.inputs} | set(flat.outputs)
    seen = {text}
    for node in dependents(flat, text):
        assert isinstance(node.op, Op)
        for index, value in enumerate(node.inputs):
            if value in seen and (leak := _leak_at(node, index, text)):
                return leak
        for port, value in zip(node.op.ports() or [""], node.outputs, strict=True):
            sizes = [*value.type.shape, *(size for _, size in value.type.folded)]
            if value in read and sizes.count(text.type.shape[0]) != 1:
                if port:
                    reason = f"gives `{port}` from the whole sequence"
                    return Leak(node, reason, "read the layer's own result")
                return Leak(node, "moves the places", "keep one result for each token")
        seen.update(node.outputs)
    return None


def _colours_seen(op: Op, seen: list[list[int]]) -> list[int]:
    """For each colour's channels of the result, the last colour of its own pixel that it sees."""
    last = [max(column) for column in zip(*seen, strict=True)]
    mask, colours = op.masking() or ("", 0)
    if colours == len(last):
        return [max([-1, *last[: colour + (mask == "B")]]) for colour in range(colours)]
    if (mask, colours) == ("A", 1):
        return [-1] * len(last)
    return last if op.mixes == "nothing" else [max(last)] * len(last)


def _pixel_leak(flat: Graph, image: Value) -> Leak | None:
    seen = {image: list(range(image.type.channels))}
    culprits: dict[Value, Node | None] = {image: None}  # of each value that sees its own answer
    for node in dependents(flat, image):
        op, result = node.op, node.outputs[0]
        assert isinstance(op, Op)
        given = {index: value for index, value in enumerate(node.inputs) if value in seen}
        if op.mixes_rows:
            return Leak(node, _SHARED_STATISTICS, "use `layernorm`, in a model of one colour")
        reaches = {op.reach(i, v.type, axis) for i, v in given.items() for axis in (1, 2)}
        moves = (result.type.axes, result.type.shape[1:]) != (image.type.axes, image.type.shape[1:])
        if moves or (not op.masking() and reaches != {"own"}):
            return Leak(node, "reads later pixels", "use `maskedconv`, or a kernel of 1")
        colours = _colours_seen(op, [seen[value] for value in given.values()])
        if any(value.type.channels != result.type.channels for value in given.values()):
            colours = colours if op.masking() else [max(colours)] * len(colours)
        seen |= dict.fromkeys(node.outputs, colours)
        if any(last >= colour for colour, last in enumerate(colours)):
            earlier = [culprits[value] for value in given.values() if value in culprits]
            only_passes = op.mixes == "nothing" and len(given) == 1
            blamed = next(filter(None, earlier), None if only_passes else node)
            culprits |= dict.fromkeys(node.outputs, blamed)
    if flat.outputs[0] not in culprits:
        return None
    hint = "the first layer needs `mask: A`, and nothing may go round it"
    if image.type.channels > 1:
        hint += f"; every layer that mixes channels needs `colours: {image.type.channels}`"
    node = culprits[flat.outputs[0]] or flat.nodes[-1]
    return Leak(node, "reads the pixel or the colour that it must predict", hint)


def find_leak(flat: Graph, target: Value) -> Leak | None:
    """`flat` gives the scores, and holds nothing else."""
    return (_text_leak if target.type.is_text else _pixel_leak)(flat, target)


def _encodings(graph: Graph) -> dict[Value, Value]:
    """Each value that spells out a text or an image place by place, with that text or image."""
    found = {v: v for v in graph.inputs if v.type.is_text or v.type.dtype == "uint8"}
    for node in graph.nodes:
        if not isinstance(node.op, Op) or node.weights:
            continue
        result, read = node.outputs[0], _operands(node)
        if node.op.mixes == "nothing" and read and all(value in found for value in read):
            found[result] = found[read[0]]
        elif result.type.is_text and not result.type.shifted:
            found[result] = result
    return found


def _operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value.type.batched and not value.type.lengths_of]


def compared_in_arithmetic(graph: Graph, losses: Iterable[Value]) -> Iterator[tuple[Value, Value]]:
    """Each (scores, text or image) that first meet in arithmetic, after the last weights.

    That is how a loss looks when it is written out, as in `one_hot(text) * log_softmax(logits)`.
    """
    reached, tail = set(losses), []
    for node in reversed(graph.nodes):
        if isinstance(node.op, Op) and not node.weights and not reached.isdisjoint(node.outputs):
            tail.append(node)
            reached.update(() if node.op.training_only else node.inputs)
    answers, scored = _encodings(graph), set[Value]()
    for node in reversed(tail):
        read = _operands(node)
        targets = [answers[value] for value in read if value in answers]
        others = [value for value in read if value not in answers]
        meet = isinstance(node.op, Combine) and targets and others
        if meet:
            yield from ((v, target) for v in others if v not in scored for target in targets)
        if meet or getattr(node.op, "training_only", False) or not scored.isdisjoint(read):
            scored.update(node.outputs)
