"""Trying a guess about a column with training's own readers, which have the last word."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netc_runtime import data
from netc_runtime.data.files import entries
from netc_runtime.data.images import open_image

from .columns import CLASS_NAMES, MOST_CLASSES, Column, guess_column, spread

_MOST_NUMBERED_CLASSES, _SAMPLED_IMAGES = 20, 32
_DATE_FORMATS = [
    day + time
    for day in ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]


def _path(table: data.Table, cell: Any) -> Path:
    return Path(data.file_of(cell, table.base))


def _image_binding(table: data.Table, name: str) -> tuple[str, ...]:
    """A table may give only the files' names, with their folder beside it."""
    paths = [_path(table, cell) for cell in spread(table.columns[name], _SAMPLED_IMAGES)]
    if not any(path.is_file() for path in paths):
        for folder in (entry.name for entry in entries(table.base) if entry.is_dir()):
            if any((table.base / folder / path.name).is_file() for path in paths):
                return (f"{folder}/{{{name}}}",)
    return ()


def _image(table: data.Table, column: Column) -> Column:
    if not isinstance(cells := table.columns[column.name], np.ndarray):
        table.require_filled(column.name)
        column = replace(column, bind=_image_binding(table, column.name))
        cells = [_path(table, cell) for cell in table.cells(column.bindings[0])]
    shapes, faults = [], []
    for cell in spread(cells, _SAMPLED_IMAGES):
        try:
            image = open_image(cell)
            grey = image.mode in ("1", "L", "LA") or image.mode.startswith("I")
            shapes.append((1 if grey else 3, image.height, image.width))
        except data.Error as failure:  # training leaves out the few that it cannot read
            faults.append(failure)
    if not shapes:
        raise faults[0]
    channels, heights, widths = zip(*shapes, strict=True)
    usual = max(channels), statistics.median_low(heights), statistics.median_low(widths)
    return replace(column, shape=usual)


def _mask(tables: Sequence[data.Table], column: Column) -> Column:
    values: set[int] = set()
    reader = data.Mask(column.name, (1, 1), count=256)
    for table in tables:
        reader.decode(table.columns[column.name][0], table.base)  # it refuses colours
        for cell in table.columns[column.name]:
            try:
                values.update(np.unique(np.asarray(open_image(_path(table, cell)))).tolist())
            except data.Error:  # training names it, and leaves it out
                continue
    return replace(column, classes=2 if values <= {0, 1, 255} else int(max(values)) + 1)


def _encoded(reader: data.Field, tables: Sequence[data.Table]) -> list[NDArray[Any]]:
    fitted = reader.fit(tables[0])
    return [fitted.encode(table) for table in tables]


def _classes(tables: Sequence[data.Table], column: Column, is_target: bool) -> Column:
    reader = data.Class(column.name, target=is_target, unknown=not is_target)
    counts = Counter(_encoded(reader, tables)[0].tolist())
    commonest = max(counts.values()) / counts.total()
    options = {} if is_target else {"unknown": True}
    return replace(column, kind="class", classes=len(counts), commonest=commonest, options=options)


def _labels(tables: Sequence[data.Table], column: Column, is_target: bool) -> Column:
    options: dict[str, Any] = column.options | ({} if is_target else {"unknown": True})
    flags = _encoded(data.Labels(column.name, **options), tables)[0]
    return replace(column, classes=flags.shape[1], options=options)


def _gaps(arrays: Sequence[NDArray[Any]]) -> dict[str, Any]:
    return {"missing": True} if any(np.isnan(array).any() for array in arrays) else {}


def _dates(tables: Sequence[data.Table], column: Column) -> Column:
    readings, faults = {}, []
    for written in (None, *_DATE_FORMATS):
        try:
            readings[written] = _encoded(
                data.Date(column.name, format=written, missing=True), tables
            )
        except data.Error as failure:
            faults.append(failure)
    if not readings:
        raise faults[0]
    if len(readings) > 1:
        hint = f"add an input of `type: date`, whose `format` is {data.listing(readings)}"
        raise data.Error("bad-data", "its dates may have the day or the month first", hint)
    ((written, days),) = readings.items()
    options: dict[str, Any] = {"format": written} if written else {}
    if (days[0] % 1 > 0).any():
        options["cycles"] = ["day", "week", "year"]
    return replace(column, options=options | _gaps(days))


def _numbers(tables: Sequence[data.Table], column: Column, is_target: bool) -> Column:
    reader = data.Tensor(column.name, target=is_target, missing=not is_target)
    values, *others = _encoded(reader, tables)
    column = replace(column, shape=values.shape[1:], options=_gaps([values, *others]))
    if column.shape != (1,) or (values != values.round()).any():
        return column
    distinct = np.unique(values)
    column = replace(column, flags=distinct.tolist() == [0, 1])
    gapless = bool((np.diff(distinct) == 1).all())
    numbered = gapless and distinct[0] in (0, 1)
    most = _MOST_NUMBERED_CLASSES if tables[0].named else MOST_CLASSES  # as in IDX files
    few = len(distinct) <= (most if numbered else 2)
    repeats = len(distinct) <= max(len(values) // 2, 2)
    if is_target and ((few and repeats) or column.name.lower() in CLASS_NAMES):
        return _classes(tables, column, is_target)
    fewest = 3 if numbered else 100  # a shorter run from elsewhere may well be years
    return replace(column, counts_rows=gapless and len(distinct) == len(values) >= fewest)


def read_column(tables: Sequence[data.Table], name: str, is_target: bool) -> Column:
    """`tables` are the splits, with `train` first."""
    train = tables[0]
    column = guess_column(train, name, is_target)
    try:
        match column.kind:
            case "image":
                return _image(train, column)
            case "mask":
                return _mask(tables, column)
            case "class":
                return _classes(tables, column, is_target)
            case "labels":
                return _labels(tables, column, is_target)
            case "text":
                for table in tables:
                    data.Text(name).texts(table)  # it refuses lists
            case "date":
                return _dates(tables, column)
            case "number":
                return _numbers(tables, column, is_target)
    except data.Error as failure:
        return replace(column, fault=failure)
    return column
