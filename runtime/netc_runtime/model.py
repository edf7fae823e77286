"""A loaded ONNX file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from .contract import Contract, read_contract
from .data import Arrays, Class, Error, Examples, Field, Image, Table, Tensor, Text, listing
from .data.examples import Rows
from .devices import dtype_of, first_line, open_session
from .predictions import Predictions

_BATCH_BYTES = 8 << 20  # of input: about 50 photographs, or thousands of table rows


class Model:
    def __init__(self, path: str | os.PathLike[str], device: str = "auto") -> None:
        self.path = Path(path)
        if not self.path.is_file():
            inside = self.path / "model.onnx"
            hint = f"did you mean {inside}?" if inside.is_file() else "`netc build` writes one"
            raise Error("bad-model", f"{self.path} is not an ONNX file", hint)
        self.session = open_session(self.path, device)
        self.device = self.session.device
        self.device_reason = self.session.reason
        metadata = self.session.native.get_modelmeta().custom_metadata_map
        self._contract = read_contract(metadata, self.path)

    @property
    def contract(self) -> Contract:
        if self._contract is None:
            raise Error(
                "bad-model",
                f"{self.path} was not written by netc, so it does not say how to prepare its input",
                "from Python, `run` takes its raw tensors",
            )
        return self._contract

    @property
    def trained(self) -> bool:
        return self.contract.trained

    @property
    def inputs(self) -> list[Field]:
        return [self.contract.field_named(name) for name in self.contract.inputs]

    def predict(self, *values: Any, **named: Any) -> Predictions:
        """Prepare and run examples: for each input, one value or a list of them.

        An image is a path, a Pillow image or a uint8 array; a class is its name; a tensor is an
        array or nested lists.
        """
        given = dict(zip(self.contract.inputs, values, strict=False)) | named
        if len(values) + len(named) != len(given) or given.keys() != set(self.contract.inputs):
            raise Error("bad-input", f"the model takes {listing(self.contract.inputs)}, once each")
        columns = {field.name: as_rows(field, given[field.name]) for field in self.inputs}
        sizes = {len(cells) for cells in columns.values()}
        if len(sizes) > 1 or 0 in sizes:
            counts = ", ".join(f"`{name}` has {len(cells)}" for name, cells in columns.items())
            raise Error("bad-input", f"each input needs the same number of examples: {counts}")
        examples = Examples(self.inputs, Table("the input", columns, named=False))
        parts = [predictions for _, _, predictions in self.stream(examples)]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Predictions(joined, self.contract)

    def stream(
        self, examples: Examples, skip: bool = False
    ) -> Iterator[tuple[Rows, Arrays, Predictions]]:
        """Run examples a batch at a time; with `skip`, past images that cannot be read."""
        row_bytes = sum(array[0].nbytes for array in examples.arrays.values())
        row_bytes += sum(int(np.prod(f.shape)) for f in self.inputs if isinstance(f, Image))
        size = min(max(_BATCH_BYTES // row_bytes, 1), 256)
        for rows, arrays in examples.in_order(size, skip):
            outputs = self.run({name: arrays[name] for name in self.contract.inputs})
            yield rows, arrays, Predictions(outputs, self.contract)

    def run(self, arrays: Mapping[str, Any]) -> Arrays:
        """Run the graph on tensors that are already as it takes them."""
        arguments = self.session.native.get_inputs()
        if arrays.keys() != {argument.name for argument in arguments}:
            wanted = listing(argument.name for argument in arguments)
            raise Error("bad-input", f"the model takes {wanted}, not {listing(arrays)}")
        feed = {a.name: self._checked(a, np.asarray(arrays[a.name])) for a in arguments}
        try:
            return self.session.run(feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            message = f"{self.path} failed on the {self.device}: {first_line(error)}"
            raise Error("run-failed", message) from None

    def _checked(self, argument: Any, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        name, dtype, shape = argument.name, dtype_of(argument), argument.shape
        pairs = list(zip(shape, array.shape, strict=False))
        fits = array.ndim == len(shape) and all(a == b for a, b in pairs if isinstance(a, int))
        if array.dtype != dtype or not fits:
            wanted = f"{dtype} [{', '.join(map(str, shape))}]"
            raise Error("bad-input", f"`{name}` is {wanted}, not {array.dtype} {list(array.shape)}")
        if self._contract is None:
            return array
        for axis, size in pairs:
            if size < (least := self._contract.minimum_sizes.get(axis, 1)):
                message = f"axis {axis} of `{name}` has size {size}, and needs at least {least}"
                raise Error("bad-input", message)
        field = self._contract.field_named(name)
        # An id out of range wraps around on the CPU and reads as zeros on CUDA.
        limit = (
            field.count
            if isinstance(field, Class)
            else field.size
            if isinstance(field, Text)
            else 0
        )
        if limit and (wrong := array[(array < 0) | (array >= limit)]).size:
            raise Error(
                "bad-input", f"`{name}` has the id {wrong[0]}; ids run from 0 to {limit - 1}"
            )
        return array


def as_rows(field: Field, value: Any) -> Any:
    """A list or array of examples, given one example or several."""
    if isinstance(value, str | os.PathLike | PIL.Image.Image) or np.isscalar(value):
        return [value]
    if isinstance(field, Tensor):
        try:
            array = np.asarray(value)
        except ValueError:
            return list(value)  # rows of unequal shapes, which the field names
        if array.dtype.kind not in "fiub":
            return list(value)
        rank = len(field.shape or ())
        numbers = field.shape == (1,)  # a flat list is a number for each example
        return array[None] if array.ndim <= rank and not (numbers and array.ndim) else array
    if isinstance(field, Image) and isinstance(value, np.ndarray):
        single = value.ndim == 2 or (value.ndim == 3 and value.shape[2] in (1, 3, 4))
        return value[None] if single else value
    return value if isinstance(value, np.ndarray) else list(value)


def load(path: str | os.PathLike[str], device: str = "auto") -> Model:
    """Open an ONNX file on `cuda`, on `cpu`, or with `auto` on a GPU if one works."""
    return Model(path, device)
