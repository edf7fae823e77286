"""What an ONNX file says of itself, read without a session."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .contract import read_form
from .data import Error
from .data.provenance import KEY
from .skeletons import without_weights

if TYPE_CHECKING:
    import onnx

    from .sessions import Recipe  # it imports ONNX Runtime, which a build has no use for


def require_file(path: Path) -> None:
    if not path.is_file():
        inside = path / "model.onnx"
        hint = f"did you mean {inside}?" if inside.is_file() else "`netc build` writes one"
        fault = "is not an ONNX file" if path.exists() else "does not exist"
        raise Error("bad-model", f"{path} {fault}", hint)


def with_bodies(graph: "onnx.GraphProto") -> Iterator["onnx.GraphProto"]:
    """The graph, and those of each Loop and If inside it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from with_bodies(attribute.g)


def _sizes(value: "onnx.ValueInfoProto") -> list[int | str]:
    return [dim.dim_value or dim.dim_param for dim in value.type.tensor_type.shape.dim]


class Outline:
    def __init__(self, recipe: "Recipe") -> None:
        import onnx
        from google.protobuf.message import DecodeError

        self._recipe, model = recipe, recipe.model
        try:
            content = model if isinstance(model, bytes) else without_weights(model)
            self.proto = onnx.load_from_string(content)  # its large weights have no bytes
        except (DecodeError, ValueError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is cut off, or not ONNX"
            raise Error("bad-model", f"cannot load {recipe.name}: {cause}") from None
        graph = self.proto.graph
        if not graph.output:
            raise Error("bad-model", f"cannot load {recipe.name}: it is cut off, or not ONNX")
        metadata = {entry.key: entry.value for entry in self.proto.metadata_props}
        self.form = read_form(metadata)
        self.operators = {node.op_type for body in with_bodies(graph) for node in body.node}
        weights = {tensor.name for tensor in graph.initializer}
        self.optional = [value.name for value in graph.input if value.name in weights]
        self.shapes = {value.name: _sizes(value) for value in graph.input}
        ends = [*graph.input, *graph.output]
        kinds = {value.name: value.type.tensor_type.elem_type for value in ends}
        self.numeric = {0, onnx.TensorProto.STRING}.isdisjoint(kinds.values())
        self._kinds = kinds
        # Only netc's own files promise that a row's result does not depend on the other rows.
        batched = all(_sizes(value)[:1] == ["N"] for value in ends)
        self.by_rows = KEY in metadata and batched and "Loop" not in self.operators
        self.external: dict[str, int] = {}  # the least size of each file of weights
        for tensor in (tensor for body in with_bodies(graph) for tensor in body.initializer):
            if place := {entry.key: entry.value for entry in tensor.external_data}:
                numbers = [place.get(key, "") for key in ("offset", "length")]
                end = sum(int(number) for number in numbers if number.isdecimal())
                name = str(place.get("location"))
                self.external[name] = max(self.external.get(name, 0), end)
        own = len(model) if isinstance(model, bytes) else model.stat().st_size
        self.bytes = own + sum(self.external.values())

    @property
    def free_axes(self) -> bool:
        """Whether an input may vary in more than its first axis."""
        return any(isinstance(size, str) for shape in self.shapes.values() for size in shape[1:])

    @property
    def row_bytes(self) -> int:
        """Of one example's inputs, where they have no free axes."""
        from onnx.helper import tensor_dtype_to_np_dtype

        return sum(
            math.prod(map(int, shape[1:])) * tensor_dtype_to_np_dtype(self._kinds[name]).itemsize
            for name, shape in self.shapes.items()
        )

    def check_external(self) -> None:
        for name, size in self.external.items():
            path, fault = self._recipe.folder / name, None
            if not path.is_file():
                fault = "is missing"
            elif (found := path.stat().st_size) < size:
                fault = f"is cut off, at {found:,} of {size:,} bytes"
            if fault:
                message = f"cannot load {self._recipe.name}: its file of weights {path} {fault}"
                raise Error("bad-model", message, "copy the two files together")

    def digest(self) -> str:
        """Of the graph and all its weights."""
        model = self._recipe.model
        digest = hashlib.sha256(model if isinstance(model, bytes) else model.read_bytes())
        for name in sorted(self.external):
            with (self._recipe.folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()
