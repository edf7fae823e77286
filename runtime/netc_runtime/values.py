"""A Python caller's values as a table's columns."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from .data import Date, Error, Field, Frames, Mask, Picture, Table, Tensor, listing
from .data.fields import as_floats
from .data.records import from_records


def as_table(fields: Sequence[Field], values: Sequence[Any], named: Mapping[str, Any]) -> Table:
    """From a call's arguments, in order or by name; or from rows, whose keys are columns."""
    if len(values) == 1 and not named:
        rows = values[0] if isinstance(values[0], list | tuple) else values
        if rows and all(isinstance(row, Mapping) for row in rows):
            return from_records("the input", rows, Path())
    names = [field.name for field in fields]
    given = dict(zip(names, values, strict=False)) | dict(named)
    if len(values) + len(named) != len(given) or given.keys() != set(names):
        takes = f"{listing(names)}, once each" if names else "no input"
        hint = "a table's row also works, as a dict with its columns' names" if names[1:] else None
        raise Error("bad-input", f"the model takes {takes}", hint)
    columns = {field.name: as_rows(field, given[field.name]) for field in fields}
    sizes = {len(cells) for cells in columns.values()}
    if len(sizes) > 1 or 0 in sizes:
        counts = ", ".join(f"`{name}` has {len(cells)}" for name, cells in columns.items())
        message = f"the inputs need the same number of examples, one at least: {counts}"
        raise Error("bad-input", message)
    return Table("the input", columns, named=False)


def as_rows(field: Field, value: Any) -> Any:
    """A list or array of examples, given one example or several."""
    alone = isinstance(value, str | os.PathLike | PIL.Image.Image | datetime.date)
    if alone or np.isscalar(value) or (value is None and _may_be_empty(field)):
        return [value]
    if hasattr(value, "__array__"):  # a data frame's items would be its column names
        value = np.atleast_1d(np.asarray(value))
    elif isinstance(value, Iterable) and not isinstance(value, Mapping | Set):
        value = list(value)
    else:
        raise Error("bad-input", f"`{field.name}` cannot be read from a {type(value).__name__}")
    if isinstance(field, Frames):
        return _frame_rows(field, value)
    if isinstance(field, Tensor) and not isinstance(field, Date):
        return _tensor_rows(field, value)
    if isinstance(field, Picture) and isinstance(value, np.ndarray):
        if value.dtype.kind in "UO":  # of paths
            return value.tolist()
        has_channels = value.ndim == 3 and value.shape[2] in (1, 3, 4)
        single = value.ndim <= 2 or (has_channels and not isinstance(field, Mask))
        return value[None] if single else value
    return value


def _may_be_empty(field: Field) -> bool:
    return bool(getattr(field, "missing", False) or getattr(field, "unknown", False))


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
    if array.dtype == object and (numbers := as_floats(array)) is not None:  # None is NaN
        array = numbers
    if array.dtype.kind not in "fiub":
        return array.tolist()
    one_each = field.shape == (1,)  # a flat list is a number for each example
    return array[None] if array.ndim <= len(field.shape or ()) and not one_each else array
