"""A Python caller's values as a table's columns."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
import PIL.Image

from .data import Error, Field, Frames, Mask, Picture, Table, Tensor, listing


def as_table(fields: Sequence[Field], values: Sequence[Any], named: Mapping[str, Any]) -> Table:
    """From a call's arguments, in order or by name."""
    names = [field.name for field in fields]
    given = dict(zip(names, values, strict=False)) | dict(named)
    if len(values) + len(named) != len(given) or given.keys() != set(names):
        takes = f"{listing(names)}, once each" if names else "no input"
        raise Error("bad-input", f"the model takes {takes}")
    columns = {field.name: as_rows(field, given[field.name]) for field in fields}
    sizes = {len(cells) for cells in columns.values()}
    if len(sizes) > 1 or 0 in sizes:
        counts = ", ".join(f"`{name}` has {len(cells)}" for name, cells in columns.items())
        message = f"the inputs need the same number of examples, one at least: {counts}"
        raise Error("bad-input", message)
    return Table("the input", columns, named=False)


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
    if isinstance(field, Frames):
        return _frame_rows(field, value)
    if isinstance(field, Tensor):
        return _tensor_rows(field, value)
    if isinstance(field, Picture) and isinstance(value, np.ndarray):
        if value.dtype.kind in "UO":  # of paths
            return value.tolist()
        has_channels = value.ndim == 3 and value.shape[2] in (1, 3, 4)
        single = value.ndim <= 2 or (has_channels and not isinstance(field, Mask))
        return value[None] if single else value
    return value


def _frame_rows(field: Frames, value: Any) -> Any:
    depth, inner = 0, value
    while isinstance(inner, list | tuple | np.ndarray) and len(inner):
        depth, inner = depth + 1, inner[0]
    one = 0 < depth <= len(field.shape or ()) and not isinstance(inner, str | os.PathLike)
    return [value] if one and np.isscalar(inner) else value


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
