"""A flat graph as ONNX nodes. The weights join it only when it is saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netc.ir import Graph, Node, Op, Operand, TensorType, Value
from netc.ir.graph import join
from netc_runtime.contract import SHAPE_NODE_PREFIX

# From opset 22, ONNX Runtime's CUDA provider has no MaxPool, Elu or InstanceNormalization.
OPSET, IR_VERSION = 21, 10


@dataclass(frozen=True)
class OnnxModel:
    proto: onnx.ModelProto  # without the weights
    weights: tuple[str, ...]  # those that its nodes read
    tensors: Mapping[Value, str]


class _Writer:
    """The `OnnxWriter`."""

    def __init__(self, reserved: set[str]) -> None:
        self.protos: list[onnx.NodeProto] = []
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self.weights: dict[str, None] = {}
        self.current: Node
        self._taken = dict.fromkeys(reserved, 1)

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}#{self._taken[wanted]}"
        self._taken[name] = 1
        return name

    def nodes(
        self, count: int, op_type: str, /, *inputs: str | Operand, **attributes: Any
    ) -> tuple[str, ...]:
        outputs = [self.fresh(f"{self.current.layer}/{op_type}") for _ in range(count)]
        names = list(map(str, inputs))
        while names and not names[-1]:
            names.pop()
        self.protos.append(helper.make_node(op_type, names, outputs, outputs[0], **attributes))
        return tuple(outputs)

    def node(self, op_type: str, /, *inputs: str | Operand, **attributes: Any) -> str:
        return self.nodes(1, op_type, *inputs, **attributes)[0]

    def weight(self, name: str) -> str:
        if name not in self.current.weights:
            return ""
        path = self.current.weights[name].tied_to or join(self.current.module, name)
        self.weights[path] = None
        return path

    def _constant(self, array: np.ndarray[Any, Any]) -> str:
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.constants:
            name = self.fresh(f"{self.current.layer}/constant")
            self.constants[key] = numpy_helper.from_array(array, name)
        return self.constants[key].name

    def floats(self, values: Any, shape: tuple[int, ...] | None = None) -> str:
        array = np.array(values, np.float32)
        return self._constant(array if shape is None else array.reshape(shape))

    def ints(self, values: Any) -> str:
        return self._constant(np.array(values, np.int64))

    def _on_sizes(self, op_type: str, *inputs: str | Operand, **attributes: Any) -> str:
        result = self.node(op_type, *inputs, **attributes)
        self.protos[-1].name = SHAPE_NODE_PREFIX + result
        return result

    def shape_of(self, tensor: str | Operand) -> str:
        return self._on_sizes("Shape", tensor, start=0)

    def sizes(self, *parts: list[int] | tuple[str, int]) -> str:
        pieces = [
            self.ints(part)
            if isinstance(part, list)
            else self._on_sizes("Shape", part[0], start=part[1], end=part[1] + 1)
            for part in parts
        ]
        return self._on_sizes("Concat", *pieces, axis=0)


def tensor_shape(found: TensorType) -> list[int | str]:
    """As it enters or leaves the graph: with the batch, and with pixels as [H, W, C]."""
    return ["N", *(int(n) if isinstance(n, int) else str(n) for n in found.stored_shape)]


def _declare(name: str, found: TensorType) -> onnx.ValueInfoProto:
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(found.dtype))
    return helper.make_tensor_value_info(name, dtype, tensor_shape(found))


def build_model(flat: Graph, output_names: list[str], metadata: Mapping[str, str]) -> OnnxModel:
    weight_names = {join(node.module, name) for node in flat.nodes for name in node.weights}
    writer = _Writer({*output_names, *(value.name for value in flat.inputs), *weight_names})
    tensors = {value: value.name for value in flat.inputs}
    for node in flat.slice(flat.outputs).nodes:
        assert isinstance(node.op, Op)
        writer.current = node
        results = node.op.onnx(writer, *(Operand(tensors[v], v.type) for v in node.inputs))
        tensors.update(
            zip(node.outputs, results if isinstance(results, tuple) else [results], strict=True)
        )
    for name, value in zip(output_names, flat.outputs, strict=True):
        writer.protos.append(helper.make_node("Identity", [tensors[value]], [name], name))
    graph = helper.make_graph(
        writer.protos,
        flat.name,
        [_declare(value.name, value.type) for value in flat.inputs],
        [
            _declare(name, value.type)
            for name, value in zip(output_names, flat.outputs, strict=True)
        ],
        list(writer.constants.values()),
    )
    opset = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(
        graph, opset_imports=opset, ir_version=IR_VERSION, producer_name="netc"
    )
    helper.set_model_props(proto, dict(metadata))
    return OnnxModel(proto, tuple(writer.weights), tensors)
