"""Reading an ONNX file, which may be damaged, or ask for more than it holds."""

import math
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, external_data_helper, helper, inliner, numpy_helper, version_converter

from netc.diagnostics import error
from netc_runtime.sessions import first_line

from . import limits
from .source import (
    STANDARD_DOMAINS,
    Array,
    Port,
    Source,
    all_nodes,
    name_of,
    needed,
    reads,
    subgraphs,
)

_OLDEST_OPSET, _NEWEST_OPSET = 7, 24  # that ONNX Runtime runs; a later one is read as the newest
_NODE_BYTES = 4096  # what a function copies counts as one more node for each such part
_HALF = TensorProto.FLOAT16
_FAULTS = (
    *(DecodeError, ValueError, TypeError, LookupError, RuntimeError, OverflowError),
    *(onnx.checker.ValidationError, onnx.shape_inference.InferenceError),
    version_converter.ConvertError,
)


def _check_nodes(path: Path, model: onnx.ModelProto) -> None:
    """Counts them as they will be once each function is written out where it is called."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    count = 0

    def visit(nodes: Iterable[onnx.NodeProto], depth: int, each: int) -> None:
        nonlocal count
        if depth > limits.DEEPEST:
            raise limits.too_large(path, f"branches and functions nest over {limits.DEEPEST} deep")
        for node in nodes:
            if (count := count + each) > limits.MOST_NODES:
                raise limits.too_large(path, f"it has over {limits.MOST_NODES:,} nodes")
            if max(len(node.input), len(node.output)) > limits.MOST_INPUTS:
                what = f"{name_of(node)!r} has over {limits.MOST_INPUTS:,} inputs or outputs"
                raise limits.too_large(path, what)
            for graph in subgraphs(node):
                visit(graph.node, depth + 1, each)
            if function := functions.get((node.domain, node.op_type, node.overload)):
                passed = onnx.NodeProto(attribute=[*node.attribute, *function.attribute_proto])
                if any(True for _ in subgraphs(passed)):
                    raise ValueError(f"the function {function.name} is given a graph")
                count += function.ByteSize() // _NODE_BYTES
                visit(function.node, depth + 1, each + passed.ByteSize() // _NODE_BYTES)

    visit(model.graph.node, 0, 1)


def _tensors(message: Any) -> Iterator[TensorProto]:
    """Wherever they are: in graphs, branches, functions, attributes or sparse tensors."""
    if isinstance(message, TensorProto):  # listing its fields would copy its values
        yield message
        texts: list[str | bytes] = [message.name, *(entry.value for entry in message.external_data)]
    else:
        texts = []
        for field, value in message.ListFields():
            if field.message_type:
                for inner in [value] if hasattr(value, "ListFields") else value:
                    yield from _tensors(inner)
            elif field.type == field.TYPE_STRING:
                texts += [value] if isinstance(value, str | bytes) else value
    if any(isinstance(text, bytes) for text in texts):  # as protobuf gives what is not UTF-8
        raise ValueError("a name in it is not UTF-8")


def _check_location(path: Path, location: str) -> None:
    folder, parts = path.parent.resolve(), Path(location).parts
    file, fault = folder / location, None
    if Path(location).anchor or ".." in parts:
        fault = "is not a path inside the model's folder"
    elif any(folder.joinpath(*parts[: count + 1]).is_symlink() for count in range(len(parts))):
        fault = "is behind a symbolic link"
    elif not file.exists():
        raise error("no-file", f"{path} keeps weights in {location!r}, which is not beside it")
    elif not stat.S_ISREG(file.stat().st_mode) or not file.resolve().is_relative_to(folder):
        fault = "is not a plain file in the model's folder"
    elif file.stat().st_nlink > 1:
        fault = "is a hard link"
    if fault:
        hint = "netc reads only plain files in the model's own folder; `cp -rL` copies past links"
        message = f"{path} keeps weights in {location!r}, which {fault}"
        raise error("outside-folder", message, hint=hint)


def _check_tensors(path: Path, tensors: list[TensorProto]) -> None:
    if any(size < 0 for tensor in tensors for size in tensor.dims):
        raise ValueError("a tensor has a negative size")
    if sum(math.prod(map(float, tensor.dims)) for tensor in tensors) > limits.MOST_WEIGHTS:
        raise limits.too_large(path, f"it has over {limits.MOST_WEIGHTS:,} weights")
    for tensor in filter(external_data_helper.uses_external_data, tensors):
        locations = [entry.value for entry in tensor.external_data if entry.key == "location"]
        for location in locations or [""]:
            _check_location(path, location)


def _array(path: Path, tensor: TensorProto) -> Array:
    if external_data_helper.uses_external_data(tensor):
        # onnx 1.23.0 loads the values into the message, where they would stay.
        tensor = TensorProto.FromString(tensor.SerializeToString())
    array = numpy_helper.to_array(tensor, str(path.parent.resolve()))
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _self_contained(path: Path, node: onnx.NodeProto) -> onnx.NodeProto:
    """A copy with its tensors in it, in float32. A part of a message would keep the whole alive."""
    node = onnx.NodeProto.FromString(node.SerializeToString())
    for tensor in _tensors(node) if node.op_type in ("Constant", "ConstantOfShape", "If") else ():
        tensor.CopyFrom(numpy_helper.from_array(_array(path, tensor), tensor.name))
    for cast in _casts_to_half([node]):
        cast.i = TensorProto.FLOAT
    return node


def _casts_to_half(nodes: Iterable[onnx.NodeProto]) -> list[onnx.AttributeProto]:
    casts = (node for node in all_nodes(nodes) if node.op_type == "Cast")
    return [a for node in casts for a in node.attribute if (a.name, a.i) == ("to", _HALF)]


def _opset(model: onnx.ModelProto) -> int:
    versions = (found.version for found in model.opset_import if found.domain in STANDARD_DOMAINS)
    return min(next(versions, _NEWEST_OPSET), _NEWEST_OPSET)


def _port(declared: onnx.ValueInfoProto) -> Port:
    found = declared.type.tensor_type
    kind = TensorProto.FLOAT if found.elem_type == _HALF else found.elem_type
    shape = (size.dim_value if size.dim_value > 0 else size.dim_param for size in found.shape.dim)
    dtype = helper.tensor_dtype_to_np_dtype(kind).name if kind else "other"
    return Port(declared.name, dtype, tuple(shape))


def _read(path: Path) -> Source:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output:
        raise ValueError("it has no graph with outputs")
    _check_nodes(path, model)
    if model.functions:
        model = inliner.inline_local_functions(model)
    tensors = list(_tensors(model))
    _check_tensors(path, tensors)
    if _opset(model) < _OLDEST_OPSET:
        model = version_converter.convert_version(model, _OLDEST_OPSET)
    graph = model.graph
    outputs = tuple(dict.fromkeys(output.name for output in graph.output))
    stored, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in needed(graph.node, outputs):
        if node.op_type == "Constant" and [a.name for a in node.attribute] == ["value"]:
            stored[node.output[0]] = node.attribute[0].t
        else:
            nodes.append(_self_contained(path, node))
    read = {*outputs, *(name for node in nodes for name in reads(node))}
    return Source(
        path,
        _opset(model),
        tuple(_port(n) for n in graph.input if n.name in read and n.name not in stored),
        tuple(nodes),
        {name: _array(path, tensor) for name, tensor in stored.items() if name in read},
        outputs,
        {entry.key: entry.value for entry in model.metadata_props},
        any(t.data_type == _HALF for t in tensors) or bool(_casts_to_half(graph.node)),
    )


def read_source(path: Path) -> Source:
    if not path.is_file():
        raise error("no-file", f"there is no file {path}")
    try:
        return _read(path)
    except _FAULTS as failure:
        message = f"{path} is not a whole ONNX model: {first_line(failure)!r}"
        raise error("bad-model", message) from None
