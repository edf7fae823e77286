"""Guessing what one column holds. Training's own readers have the last word."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from netc_runtime import data
from netc_runtime.data.files import entries
from netc_runtime.data.images import is_image_name, open_image

CLASS_NAMES = ("label", "labels", "class")
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|#|unnamed: 0)|.*[a-z]I[Dd]")
# With a currency or a percent sign too, so that the reader's complaint about those is passed on.
_NUMBER = re.compile(r"[-+\u2212$€£¥ ]*[.,]?\d[\d.,'\u2019\xa0\u202f]*([eE][-+]?\d+)? ?[%$€£]?")
_MISSING = ("", "na", "n/a", "nan", "null", "none", "?", "-")
_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Japanese, Chinese
_MOST_CLASSES, _MOST_NUMBERED_CLASSES, _SAMPLED_IMAGES = 1000, 20, 32


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "class", "text", "image", "mask", "id", "unknown"]
    bind: str = ""  # a template, where its cells lack their folder
    shape: tuple[int, ...] = ()  # of a row's numbers; an image's usual [C, H, W]
    classes: int = 0
    tokens: str = "word"
    counts_rows: bool = False  # its numbers are 1, 2, 3 and so on
    fault: data.Error | None = None  # why training could not read it


def _sample(cells: Any, count: int) -> list[Any]:
    return list(cells[:: len(cells) // count + 1])


def _path(table: data.Table, cell: Any) -> Path:
    return table.base / str(cell).replace("\\", "/")


def _image_binding(table: data.Table, name: str) -> str:
    """A table may give only the files' names, with their folder beside it."""
    paths = [_path(table, cell) for cell in _sample(table.columns[name], _SAMPLED_IMAGES)]
    if not any(path.is_file() for path in paths):
        for folder in (entry.name for entry in entries(table.base) if entry.is_dir()):
            if any((table.base / folder / path.name).is_file() for path in paths):
                return f"{folder}/{{{name}}}"
    return ""


def _image(table: data.Table, column: Column) -> Column:
    if not isinstance(cells := table.columns[column.name], np.ndarray):
        table.require_filled(column.name)
        column = replace(column, bind=_image_binding(table, column.name))
        cells = [_path(table, cell) for cell in table.cells(column.bind or column.name)]
    shapes, faults = [], []
    for cell in _sample(cells, _SAMPLED_IMAGES):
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
    field = data.Mask(column.name, (1, 1), count=256)
    for table in tables:
        field.decode(table.columns[column.name][0], table.base)  # it refuses colours
        for cell in table.columns[column.name]:
            try:
                values.update(np.unique(np.asarray(open_image(_path(table, cell)))).tolist())
            except data.Error:  # training names it, and leaves it out
                continue
    return replace(column, classes=2 if values <= {0, 1, 255} else int(max(values)) + 1)


def _classes(tables: Sequence[data.Table], column: Column) -> Column:
    field = data.Class(column.name).fit(tables[0])
    for table in tables[1:]:
        field.encode(table)
    return replace(column, kind="class", classes=field.count or 0)


def _numbers(tables: Sequence[data.Table], column: Column, is_target: bool) -> Column:
    values, *_ = [data.Tensor(column.name).encode(table) for table in tables]
    column = replace(column, shape=values.shape[1:])
    if column.shape != (1,) or (values != values.round()).any():
        return column
    distinct = np.unique(values)
    gapless = bool((np.diff(distinct) == 1).all())
    numbered = gapless and distinct[0] in (0, 1)
    most = _MOST_NUMBERED_CLASSES if tables[0].named else _MOST_CLASSES  # as in IDX files
    few = len(distinct) <= (most if numbered else 2)
    repeats = len(distinct) <= max(len(values) // 2, 2)
    if is_target and ((few and repeats) or column.name.lower() in CLASS_NAMES):
        return _classes(tables, column)
    fewest = 3 if numbered else 100  # a shorter run from elsewhere may well be years
    return replace(column, counts_rows=gapless and len(distinct) == len(values) >= fewest)


def _by_its_cells(cells: Any, name: str, is_target: bool) -> Column:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iufb":
        pixels = cells.dtype == np.uint8 and cells.ndim > 2 and cells.shape[3:] in ((), (1,), (3,))
        return Column(name, "image" if pixels else "number")
    if isinstance(cells[0], list) or str(cells[0]).endswith(".npy"):
        return Column(name, "number")
    texts = [text for cell in cells if (text := str(cell)).lower() not in _MISSING] or [""]
    sample, distinct = _sample(texts, 1000), len(set(texts))
    if statistics.mean(map(is_image_name, sample)) > 0.9:
        return Column(name, "image")
    if statistics.mean(bool(_NUMBER.fullmatch(text)) for text in sample) > 0.8:
        return Column(name, "number")
    repeats = distinct <= min(max(len(texts) // 2, 2), _MOST_CLASSES)
    words = statistics.mean(len(_WORD.findall(text)) for text in sample)
    short, some_repeat = words < 4, distinct < len(texts)
    if (repeats and short) or (is_target and (repeats or (short and some_repeat))):
        return Column(name, "class")
    if statistics.mean(len(_UNSPACED.findall(text)) for text in sample) > 4:
        return Column(name, "text", tokens="char")
    return Column(name, "text" if words >= 2 else "unknown")


def read_column(tables: Sequence[data.Table], name: str, is_target: bool) -> Column:
    """`tables` are the splits, with `train` first."""
    train = tables[0]
    if _ID.fullmatch(name) and not is_target and not is_image_name(str(train.columns[name][0])):
        return Column(name, "id")
    column = _by_its_cells(train.columns[name], name, is_target)
    if not train.named and not isinstance(train.columns[name], np.ndarray):  # read from folders
        column = Column(name, "class" if name == "label" else "mask" if is_target else "image")
    try:
        match column.kind:
            case "image":
                return _image(train, column)
            case "mask":
                return _mask(tables, column)
            case "class":
                return _classes(tables, column)
            case "number":
                return _numbers(tables, column, is_target)
    except data.Error as failure:
        return replace(column, fault=failure)
    return column
