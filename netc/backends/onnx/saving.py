"""Writing a model's file with its weights, which are never copied on the way.

`onnx.save` would hold the weights three times over: as arrays, in the message, and serialised.
Protobuf lets a message's fields be written one after another, so each array goes to the file
behind a small header of its own.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from netc.backends.external_data import remove_stale_data
from netc_runtime.data import replacing
from netc_runtime.skeletons import ALIGNMENT, LARGE_BYTES, field_header

from .graph import OnnxModel

MOST_INLINE_BYTES = 2**31 - 2**26  # a message ends at 2 GiB, and the graph needs some of that
_PAGE_BYTES = 65536  # lets a runtime map external weights straight from the file


def _header(message: Any, field: str, size: int) -> bytes:
    return field_header(message.DESCRIPTOR.fields_by_name[field].number, size)


def _tensor(name: str, array: NDArray[Any]) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype)
    )


def _before_bytes(name: str, array: NDArray[Any], place: int) -> bytes:
    """An inline weight up to its bytes. A large one is padded so that `netc run` can map it."""
    tensor = _tensor(name, array)

    def headers() -> bytes:
        start = tensor.SerializeToString() + _header(onnx.TensorProto, "raw_data", array.nbytes)
        return _header(onnx.GraphProto, "initializer", len(start) + array.nbytes) + start

    if array.nbytes >= LARGE_BYTES:
        tensor.doc_string = " "
        tensor.doc_string += " " * (-(place + len(headers())) % ALIGNMENT)
    return headers()


def _write_external(
    path: Path, arrays: Mapping[str, NDArray[Any]]
) -> tuple[Path, list[onnx.TensorProto]]:
    """The file is named for its content, so the old model keeps its own until it is replaced."""
    digest = hashlib.sha256()
    for array in arrays.values():
        digest.update(array.data)
    data_path = path.with_name(f"{path.name}.{digest.hexdigest()[:8]}.data")
    tensors = []
    with replacing(data_path) as scratch, scratch.open("wb") as file:
        for name, array in arrays.items():
            offset = file.seek(-file.tell() % _PAGE_BYTES, 1)
            file.write(array.data)
            tensors.append(_tensor(name, array))
            tensors[-1].data_location = onnx.TensorProto.EXTERNAL
            for key, value in (
                ("location", data_path.name),
                ("offset", offset),
                ("length", array.nbytes),
            ):
                tensors[-1].external_data.add(key=key, value=str(value))
    return data_path, tensors


def save_model(model: OnnxModel, weights: Mapping[str, NDArray[Any]], path: Path) -> None:
    arrays = {name: np.asarray(weights[name], order="C") for name in model.weights}
    outer = onnx.ModelProto()
    outer.CopyFrom(model.proto)
    data_path = None
    if sum(array.nbytes for array in arrays.values()) > MOST_INLINE_BYTES:
        data_path, tensors = _write_external(path, arrays)
        outer.graph.initializer.extend(tensors)
        arrays = {}
    nodes = outer.graph.SerializeToString()
    outer.ClearField("graph")
    head, parts = outer.SerializeToString(), list[Any]([nodes])
    about = len(nodes) + sum(array.nbytes for array in arrays.values())
    start = len(head) + len(_header(onnx.ModelProto, "graph", about))
    size = len(nodes)
    for name, array in arrays.items():
        parts += [_before_bytes(name, array, start + size), array.data]
        size += len(parts[-2]) + array.nbytes
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines([head, _header(onnx.ModelProto, "graph", size), *parts])
    remove_stale_data(path, keep=[data_path.name] if data_path else [])
