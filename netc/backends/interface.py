"""What an ONNX file takes and gives."""

from dataclasses import dataclass
from pathlib import Path

import onnx

from netc_runtime.contract import Contract, read_contract

_TYPE_NAMES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class Port:
    name: str
    type: str  # of its elements; or `sequence`, `map` and so on, for what is no tensor
    shape: tuple[int | str, ...] | None  # a free axis has its name, or `?`; None if unknown
    optional: bool = False  # the file holds a default


@dataclass(frozen=True)
class Interface:
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    contract: Contract | None  # None for a file that netc did not write


def _port(value: onnx.ValueInfoProto, optional: bool = False) -> Port:
    kind, tensor = value.type.WhichOneof("value") or "undefined", value.type.tensor_type
    if kind != "tensor_type":
        return Port(str(value.name), kind.removesuffix("_type"), None, optional)
    names = {number: name.lower() for name, number in onnx.TensorProto.DataType.items()}
    element = names.get(tensor.elem_type, "undefined")
    sizes = (d.dim_value if d.dim_value > 0 else str(d.dim_param) or "?" for d in tensor.shape.dim)
    shape = tuple(sizes) if tensor.HasField("shape") else None
    return Port(str(value.name), _TYPE_NAMES.get(element, element), shape, optional)


def interface_of(model: onnx.ModelProto, path: Path) -> Interface:
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [
        _port(value, value.name in stored)
        for value in model.graph.input
        if model.ir_version > 3 or value.name not in stored  # until then, weights were listed too
    ]
    outputs = {port.name: port for port in map(_port, model.graph.output)}
    contract = read_contract({entry.key: entry.value for entry in model.metadata_props}, path)
    if contract and not all(str(output.name) in outputs for output in contract.outputs):
        contract = None  # a tool has cut the graph, and left its metadata as it was
    return Interface({port.name: port for port in inputs}, outputs, contract)
