"""One run of the model, which gives every shape, and every value that no input changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import helper

from .source import Array, Source, reads, schema_of

_READ_ONLY_SIZES = ("Shape", "Size")


@dataclass(frozen=True, eq=False)
class Step:
    """A node whose result depends on the inputs' values."""

    op: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # with the opset's defaults

    def get(self, key: str, default: Any = None) -> Any:
        """`default` is for an attribute that has none, or that this opset lacks."""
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
        if node.op_type not in _READ_ONLY_SIZES and not varying.isdisjoint(values):
            nodes.append(node)
            varying.update(filter(None, node.output))
    return nodes


def _attributes(node: onnx.NodeProto, opset: int) -> dict[str, Any]:
    schema, found = schema_of(node.op_type, opset), {}
    for attribute in (*(a.default_value for a in schema.attributes.values()), *node.attribute):
        if attribute.name:
            value = helper.get_attribute_value(attribute)
            found[attribute.name] = value.decode("latin-1") if isinstance(value, bytes) else value
    return found


def _origins(source: Source) -> dict[str, str]:
    origins: dict[str, str] = {}
    for node in source.nodes:
        if node.op_type == "Identity" and node.output[0].endswith((".weight", ".bias")):
            continue  # PyTorch stores equal weights once, such as those of untrained norms
        if node.op_type in ("Identity", "Cast", "Reshape", "Transpose", "Unsqueeze"):
            origins[node.output[0]] = origins.get(node.input[0], node.input[0])
    return origins


def _run(
    source: Source, feed: Mapping[str, Array], nodes: Sequence[onnx.NodeProto]
) -> tuple[dict[str, tuple[int, ...]], dict[str, Array]]:
    """The shapes of the nodes' results, and the constants that they read. No result is kept."""
    varying = {*feed, *(name for node in nodes for name in node.output)}
    read = {*source.outputs, *(name for node in nodes for name in node.input)}
    computed = sorted(read - varying - {"", *source.arrays})
    measuring, probes = [], {}
    for node in source.nodes:
        measuring.append(node)
        for name in filter(None, node.output[: None if node.op_type == "Split" else 1]):
            if name in varying:
                probes[name] = f"netc shape of {name}"
                measuring.append(helper.make_node("Shape", [name], [probes[name]]))
    wanted = [*computed, *probes.values()]
    (results,) = replace(source, nodes=tuple(measuring)).run([feed], wanted) if wanted else [[]]
    found = dict(zip(wanted, results, strict=True))
    constants = {**source.arrays, **{name: found[name] for name in computed}}
    shapes = {name: array.shape for name, array in {**constants, **feed}.items()}
    return shapes | {name: tuple(found[n].tolist()) for name, n in probes.items()}, constants


def trace(source: Source, feed: Mapping[str, Array]) -> Trace:
    nodes = varying_nodes(source)
    shapes, constants = _run(source, feed, nodes)
    same: dict[str, str] = {}
    steps = []
    for node in nodes:
        inputs = tuple(same.get(name, name) for name in node.input)
        if node.op_type == "Identity":
            same[node.output[0]] = inputs[0]
        else:
            attributes = _attributes(node, source.opset)
            steps.append(Step(node.op_type, node.name, inputs, tuple(node.output), attributes))
    outputs = {name: same.get(name, name) for name in source.outputs}
    return Trace(source.opset, tuple(steps), outputs, shapes, constants, _origins(source))
