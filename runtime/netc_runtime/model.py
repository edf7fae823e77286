"""A loaded ONNX file."""

import os
from collections.abc import Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from .contract import Contract, read_contract
from .data import Arrays, Class, Error, Examples, Field, Mask, Picture, Table, Tensor, Text, listing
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
            message = f"the inputs need the same number of examples, one at least: {counts}"
            raise Error("bad-input", message)
        examples = Examples(self.inputs, Table("the input", columns, named=False))
        parts = [predictions for _, _, predictions in self.stream(examples)]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Predictions(joined, self.contract)

    def stream(
        self, examples: Examples, skip: bool = False
    ) -> Iterator[tuple[Rows, Arrays, Predictions]]:
        """Run examples a batch at a time; with `skip`, past images that cannot be read."""
        row_bytes = sum(array[0].nbytes for array in examples.arrays.values())
        row_bytes += sum(int(np.prod(f.shape)) for f in self.inputs if isinstance(f, Picture))
        size = min(max(_BATCH_BYTES // max(row_bytes, 1), 1), 256)
        for rows, arrays in examples.in_order(size, skip):
            feed = {
                f.name: arrays[f.name].astype(np.int64) if isinstance(f, Mask) else arrays[f.name]
                for f in self.inputs
            }
            yield rows, arrays, Predictions(self.run(feed), self.contract)

    def run(self, arrays: Mapping[str, Any]) -> Arrays:
        """Run the graph on tensors that are already as it takes them."""
        arguments = self.session.native.get_inputs()
        if arrays.keys() != {argument.name for argument in arguments}:
            wanted = listing(argument.name for argument in arguments)
            raise Error("bad-input", f"the model takes {wanted}, not {listing(arrays)}")
        sizes: dict[str, tuple[int, str]] = {}
        feed = {a.name: self._checked(a, arrays[a.name], sizes) for a in arguments}
        try:
            return self.session.run(feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            message = f"{self.path} failed on the {self.device}: {first_line(error)}"
            raise Error("run-failed", message) from None

    def _checked(
        self, argument: Any, value: Any, sizes: dict[str, tuple[int, str]]
    ) -> NDArray[Any]:
        """`sizes` gathers each named axis's size, and the input that first gave it."""
        name, dtype, shape = argument.name, dtype_of(argument), argument.shape
        try:
            array = np.asarray(value)
        except ValueError:
            raise Error("bad-input", f"`{name}` has rows of unequal lengths") from None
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
            # Left to ONNX Runtime, a size of 1 would broadcast against any other.
            first, owner = sizes.setdefault(axis, (size, name))
            if isinstance(axis, str) and size != first:
                message = f"axis {axis} has size {first} in `{owner}`, and {size} in `{name}`"
                raise Error("bad-input", message)
        _check_ids(self._contract.field_named(name), array)
        return array


def _check_ids(field: Field, array: NDArray[Any]) -> None:
    """An id out of range wraps around on the CPU, and reads as zeros on CUDA."""
    limit = None
    if isinstance(field, Class | Mask):
        limit = field.count
    elif isinstance(field, Text):
        limit = field.size
    if limit and (wrong := array[(array < 0) | (array >= limit)]).size:
        message = f"`{field.name}` has the id {wrong[0]}; ids run from 0 to {limit - 1}"
        raise Error("bad-input", message)


def as_rows(field: Field, value: Any) -> Any:
    """A list or array of examples, given one example or several."""
    if isinstance(value, str | os.PathLike | PIL.Image.Image) or np.isscalar(value):
        return [value]
    if hasattr(value, "__array__"):  # a data frame's items would be its column names
        value = np.atleast_1d(np.asarray(value))
    elif isinstance(value, Iterable) and not isinstance(value, Mapping | Set):
        value = list(value)
    else:
        raise Error("bad-input", f"`{field.name}` cannot be read from a {type(value).__name__}")
    if isinstance(field, Tensor):
        return _tensor_rows(field, value)
    if isinstance(field, Picture) and isinstance(value, np.ndarray):
        if value.dtype.kind in "UO":  # of paths
            return value.tolist()
        has_channels = value.ndim == 3 and value.shape[2] in (1, 3, 4)
        single = value.ndim <= 2 or (has_channels and not isinstance(field, Mask))
        return value[None] if single else value
    return value


def _tensor_rows(field: Tensor, value: Any) -> Any:
    try:
        array = np.asarray(value)
    except ValueError:
        return value  # rows of unequal shapes, which the field names
    if not array.size:
        return []
    if array.dtype.kind not in "fiub":
        return array.tolist()
    one_each = field.shape == (1,)  # a flat list is a number for each example
    return array[None] if array.ndim <= len(field.shape or ()) and not one_each else array


def load(path: str | os.PathLike[str], device: str = "auto") -> Model:
    """Open an ONNX file on `cuda`, on `cpu`, or with `auto` on a GPU if one works."""
    return Model(path, device)
