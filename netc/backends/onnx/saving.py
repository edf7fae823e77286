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

from .graph import OnnxModel

MOST_INLINE_BYTES = 2**31 - 2**26  # a message ends at 2 GiB, and the graph needs some of that
_ALIGNMENT = 65536  # lets a runtime map external weights straight from the file


def _header(message: Any, field: str, size: int) -> bytes:
    """What comes before a field of `size` bytes: its tag, and the size as a varint."""
    header = bytearray([message.DESCRIPTOR.fields_by_name[field].number << 3 | 2])
    while size >= 0x80:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size])


def _tensor(name: str, array: NDArray[Any]) -> onnx.TensorProto:
    return onnx.TensorProto(
        name=name, dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype)
    )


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
            offset = file.seek(-file.tell() % _ALIGNMENT, 1)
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
    parts: list[Any] = [outer.graph.SerializeToString()]
    outer.ClearField("graph")
    for name, array in arrays.items():
        start = _tensor(name, array).SerializeToString() + _header(
            onnx.TensorProto, "raw_data", array.nbytes
        )
        parts += [
            _header(onnx.GraphProto, "initializer", len(start) + array.nbytes),
            start,
            array.data,
        ]
    size = sum(memoryview(part).nbytes for part in parts)
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(
            [outer.SerializeToString(), _header(onnx.ModelProto, "graph", size), *parts]
        )
    remove_stale_data(path, keep=[data_path.name] if data_path else [])
