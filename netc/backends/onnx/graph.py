"""A flat graph as an ONNX model. The weights join it only when it is saved."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from netc.ir import Graph, TensorType, Value
from netc.passes import weights_of

from .writer import Writer, without_unread

# From opset 22, ONNX Runtime's CUDA provider has no MaxPool, Elu or InstanceNormalization.
OPSET, IR_VERSION = 21, 10


@dataclass(frozen=True)
class OnnxModel:
    proto: onnx.ModelProto  # without the weights
    weights: tuple[str, ...]  # those that its nodes read
    tensors: Mapping[Value, str]


def tensor_shape(found: TensorType) -> list[int | str]:
    """As it enters or leaves the graph: with the batch, and with pixels as [H, W, C]."""
    return ["N", *(int(n) if isinstance(n, int) else str(n) for n in found.stored_shape)]


def declare(name: str, dtype: str, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def declare_value(name: str, found: TensorType) -> onnx.ValueInfoProto:
    return declare(name, found.dtype, tensor_shape(found))


def reserved_names(flat: Graph) -> list[str]:
    return [*(value.name for value in flat.inputs), *weights_of(flat)]


def assemble(
    name: str,
    writer: Writer,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Iterable[tuple[onnx.ValueInfoProto, str]],
    metadata: Mapping[str, str],
    defaults: Sequence[onnx.TensorProto] = (),
) -> tuple[onnx.ModelProto, tuple[str, ...]]:
    """The model and its weights' names. Inputs that have `defaults` are optional."""
    declared = []
    for output, tensor in outputs:
        writer.protos.append(helper.make_node("Identity", [tensor], [output.name], output.name))
        declared.append(output)
    read = {output.name for output in declared}
    protos = without_unread(writer.protos, read)
    constants = [constant for constant in writer.constants.values() if constant.name in read]
    graph = helper.make_graph(protos, name, inputs, declared, [*constants, *defaults])
    opset = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(
        graph, opset_imports=opset, ir_version=IR_VERSION, producer_name="netc"
    )
    helper.set_model_props(proto, dict(metadata))
    return proto, tuple(weight for weight in writer.weights if weight in read)


def build_model(flat: Graph, output_names: list[str], metadata: Mapping[str, str]) -> OnnxModel:
    writer = Writer([*output_names, *reserved_names(flat)])
    tensors = {value: value.name for value in flat.inputs}
    writer.write(flat.slice(flat.outputs).nodes, tensors)
    inputs = [declare_value(value.name, value.type) for value in flat.inputs]
    pairs = zip(output_names, flat.outputs, strict=True)
    outputs = [(declare_value(name, value.type), tensors[value]) for name, value in pairs]
    return OnnxModel(*assemble(flat.name, writer, inputs, outputs, metadata), tensors)
