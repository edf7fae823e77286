"""An ONNX file as nodes and arrays, and running it."""

import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import external_data_helper, helper, inliner, numpy_helper, version_converter

from netc.diagnostics import error
from netc_runtime.sessions import first_line

Array = NDArray[Any]
STANDARD_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET, _NEWEST_OPSET = 7, 24  # that ONNX Runtime runs; later ones only add ops and types
_MOST_INLINE_VALUES = 64


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str
    shape: tuple[int | str, ...]  # with the batch; a free size is its name, or ""


@dataclass(frozen=True)
class Source:
    path: Path
    opset: int
    inputs: tuple[Port, ...]
    nodes: tuple[onnx.NodeProto, ...]
    arrays: Mapping[str, Array]
    outputs: tuple[str, ...]
    metadata: dict[str, str]

    @property
    def has_free_sizes(self) -> bool:
        return any(isinstance(size, str) for port in self.inputs for size in port.shape[1:])

    def run(self, feeds: Sequence[Mapping[str, Array]], wanted: Sequence[str]) -> list[list[Any]]:
        """The wanted tensors of each feed. Weights are fed as inputs, so they are never copied."""
        read = {name for node in self.nodes for name in reads(node)} | set(wanted)
        arrays = {name: array for name, array in self.arrays.items() if name in read}
        large = {n: a for n, a in arrays.items() if a.size > _MOST_INLINE_VALUES}
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            declared = [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), None)
                for n, a in {**feeds[0], **large}.items()
            ]
            small = [numpy_helper.from_array(a, n) for n, a in arrays.items() if n not in large]
            outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(wanted)]
            graph = helper.make_graph(self.nodes, "source", declared, outputs, small)
            opset = [helper.make_opsetid("", min(self.opset, _NEWEST_OPSET))]
            model = helper.make_model(graph, opset_imports=opset, ir_version=10).SerializeToString()
            session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            return [session.run(list(wanted), {**feed, **large}) for feed in feeds]
        except Exception as failure:  # ONNX Runtime's exceptions share no narrower base
            given = ", ".join(f"{name!r} {list(array.shape)}" for name, array in feeds[0].items())
            raise error(
                "bad-model",
                f"ONNX Runtime cannot run {self.path} on {given}",
                label=repr(first_line(failure))[1:-1],
                hint="--shape gives the input its size" if self.has_free_sizes else None,
            ) from None


def inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """Those in its branches or its body, at any depth."""
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            for inner in graph.node:
                yield inner
                yield from inner_nodes(inner)


def reads(node: onnx.NodeProto) -> list[str]:
    return [name for found in (node, *inner_nodes(node)) for name in found.input if name]


def needed(nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> tuple[onnx.NodeProto, ...]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            kept.append(node)
            wanted.update(reads(node))
    return tuple(reversed(kept))


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Wherever they are: in graphs, branches, functions, attributes or sparse tensors."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(inner)
        elif field.type == field.TYPE_STRING:  # protobuf gives bytes for what is not UTF-8
            texts = [value] if isinstance(value, str | bytes) else value
            if any(isinstance(text, bytes) for text in texts):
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


def _load(path: Path) -> onnx.ModelProto:
    model = onnx.load(path, format="protobuf", load_external_data=False)
    for tensor in _tensors(model):
        if external_data_helper.uses_external_data(tensor):
            locations = [entry.value for entry in tensor.external_data if entry.key == "location"]
            for location in locations or [""]:
                _check_location(path, location)
            external_data_helper.load_external_data_for_tensor(tensor, str(path.parent.resolve()))
            tensor.data_location = onnx.TensorProto.DEFAULT
            del tensor.external_data[:]
    if not model.graph.output:
        raise ValueError("it has no graph with outputs")
    if model.functions:
        model = inliner.inline_local_functions(model)
    if _opset(model) < _OLDEST_OPSET:
        model = version_converter.convert_version(model, _OLDEST_OPSET)
    return model


def _opset(model: onnx.ModelProto) -> int:
    versions = (found.version for found in model.opset_import if found.domain in STANDARD_DOMAINS)
    return next(versions, _NEWEST_OPSET)


def _port(declared: onnx.ValueInfoProto) -> Port:
    found = declared.type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(found.elem_type).name if found.elem_type else "other"
    shape = tuple(
        size.dim_value if size.dim_value > 0 else size.dim_param for size in found.shape.dim
    )
    return Port(declared.name, dtype, shape)


def _copied(node: onnx.NodeProto) -> onnx.NodeProto:
    """A part of a message would keep all of it in memory."""
    return onnx.NodeProto.FromString(node.SerializeToString())


def read_source(path: Path) -> Source:
    if not path.is_file():
        raise error("no-file", f"there is no file {path}")
    faults = (DecodeError, ValueError, TypeError, KeyError, RuntimeError)
    try:
        model = _load(path)
        graph = model.graph
        arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        outputs = tuple(dict.fromkeys(output.name for output in graph.output))
        nodes = tuple(map(_copied, needed(graph.node, outputs)))
        read = {*outputs, *(name for node in nodes for name in reads(node))} - arrays.keys()
        inputs = tuple(_port(declared) for declared in graph.input if declared.name in read)
    except (*faults, onnx.checker.ValidationError, version_converter.ConvertError) as failure:
        message = f"{path} is not a whole ONNX model: {first_line(failure)!r}"
        raise error("bad-model", message) from None
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Source(path, _opset(model), inputs, nodes, arrays, outputs, metadata)
