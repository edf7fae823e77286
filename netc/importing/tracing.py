"""One run of the model, which gives every shape, and every value that no input changes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import helper, numpy_helper

from .source import Array, Source, needed, reads

_READ_ONLY_SIZES = ("Shape", "Size")
_RANDOM = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True, eq=False)
class Step:
    """A node whose result depends on the inputs' values."""

    op: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)

    def get(self, key: str, default: Any = None) -> Any:
        return self.attributes.get(key, default)


@dataclass(frozen=True)
class Trace:
    opset: int
    steps: tuple[Step, ...]
    outputs: Mapping[str, str]  # the tensor that each one is
    shapes: Mapping[str, tuple[int, ...]]
    constants: Mapping[str, Array]
    origins: Mapping[str, str]  # of a constant: the stored tensor that it is made from

    def operand(self, step: Step, index: int, key: str = "") -> Any:
        """A constant input, or the attribute that it was in older opsets. None if it is neither."""
        if key in step.attributes:
            return step.attributes[key]
        return self.constants.get(step.inputs[index]) if index < len(step.inputs) else None

    def with_steps(self, steps: Iterable[Step]) -> "Trace":
        """With those of the steps that an output needs."""
        wanted, kept = set(self.outputs.values()), []
        for step in reversed(list(steps)):
            if not wanted.isdisjoint(step.outputs):
                kept.append(step)
                wanted.update(filter(None, step.inputs))
        return replace(self, steps=tuple(reversed(kept)))


def varying_nodes(source: Source) -> list[onnx.NodeProto]:
    varying, nodes = {port.name for port in source.inputs}, []
    for node in source.nodes:
        values = reads(node)[:1] if node.op_type == "CastLike" else reads(node)
        follows = node.op_type not in _READ_ONLY_SIZES and not varying.isdisjoint(values)
        if follows or node.op_type.startswith(_RANDOM):
            nodes.append(node)
            varying.update(filter(None, node.output))
    return nodes


def _value(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _with_branches_taken(source: Source, constants: Mapping[str, Array]) -> Source | None:
    """PyTorch writes `squeeze` as an If on a size. None if no If has a constant condition."""
    nodes: list[onnx.NodeProto] = []
    arrays, taken = dict(source.arrays), False
    for node in source.nodes:
        if node.op_type != "If" or node.input[0] not in constants:
            nodes.append(node)
            continue
        key, taken = "then_branch" if constants[node.input[0]].all() else "else_branch", True
        branch = next(attribute.g for attribute in node.attribute if attribute.name == key)
        arrays |= {tensor.name: numpy_helper.to_array(tensor) for tensor in branch.initializer}
        pairs = zip(branch.output, node.output, strict=True)
        nodes += [*branch.node, *(helper.make_node("Identity", [a.name], [b]) for a, b in pairs)]
    return replace(source, nodes=needed(nodes, source.outputs), arrays=arrays) if taken else None


def _origins(source: Source) -> dict[str, str]:
    origins: dict[str, str] = {}
    for node in source.nodes:
        if node.op_type == "Identity" and node.output[0].endswith((".weight", ".bias")):
            continue  # PyTorch stores equal weights once, such as those of untrained norms
        if node.op_type in ("Identity", "Cast", "Reshape", "Transpose", "Unsqueeze"):
            origins[node.output[0]] = origins.get(node.input[0], node.input[0])
    return origins


def trace(source: Source, feed: Mapping[str, Array]) -> Trace:
    nodes = varying_nodes(source)
    made = [n for node in nodes for n in node.output[: None if node.op_type == "Split" else 1]]
    varying = {*feed, *(name for node in nodes for name in node.output)}
    conditions = (node.input[0] for node in source.nodes if node.op_type == "If" and node.input)
    read = {*source.outputs, *conditions, *(name for node in nodes for name in node.input)}
    wanted = sorted({*made, *read} - {"", *feed, *source.arrays})
    results = source.run([feed], wanted)[0] if wanted else []
    values = {**source.arrays, **feed, **dict(zip(wanted, results, strict=True))}
    constants = {name: value for name, value in values.items() if name not in varying}
    if simpler := _with_branches_taken(source, constants):
        return trace(simpler, feed)
    same: dict[str, str] = {}
    steps = []
    for node in nodes:
        inputs = tuple(same.get(name, name) for name in node.input)
        if node.op_type == "Identity":
            same[node.output[0]] = inputs[0]
            continue
        attributes = {attribute.name: _value(attribute) for attribute in node.attribute}
        steps.append(Step(node.op_type, node.name, inputs, tuple(node.output), attributes))
    outputs = {name: same.get(name, name) for name in source.outputs}
    shapes = {name: getattr(value, "shape", ()) for name, value in values.items()}
    return Trace(source.opset, tuple(steps), outputs, shapes, constants, _origins(source))
