"""Guessing what one column holds. Training's own readers have the last word."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from netc_runtime import data
from netc_runtime.data.fields import is_missing
from netc_runtime.data.files import entries
from netc_runtime.data.images import is_image_name, open_image

CLASS_NAMES = ("label", "labels", "class")
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|#|unnamed: 0)|.*[a-z]I[Dd]")
# With a currency or a percent sign too, so that the reader's complaint about those is passed on.
_NUMBER = re.compile(r"[-+\u2212$€£¥ ]*[.,]?\d[\d.,'\u2019\xa0\u202f]*([eE][-+]?\d+)? ?[%$€£]?")
_DATE = re.compile(r"(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([T ]\d.*)?")
_DATE_FORMATS = [
    day + time
    for day in ("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]
_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Japanese, Chinese
_MOST_CLASSES, _MOST_NUMBERED_CLASSES, _SAMPLED_IMAGES = 1000, 20, 32
_MOST_CATEGORIES = 100_000  # of a column that is read, and not predicted


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal[
        "number", "class", "labels", "date", "text", "tags", "image", "mask", "id", "unknown"
    ]
    bind: tuple[str, ...] = ()  # if not its name: a template with its cells' folder, or columns
    shape: tuple[int, ...] = ()  # of a row's numbers; an image's usual [C, H, W]
    classes: int = 0
    commonest: float = 0  # the share of the rows that the largest class has
    options: dict[str, Any] = field(default_factory=dict)  # keys of its input
    flags: bool = False  # it holds 0 and 1
    counts_rows: bool = False  # its numbers are 1, 2, 3 and so on
    fault: data.Error | None = None  # why training could not read it

    @property
    def bindings(self) -> tuple[str, ...]:
        return self.bind or (self.name,)


def _sample(cells: Any, count: int) -> list[Any]:
    return list(cells[:: len(cells) // count + 1])


def _path(table: data.Table, cell: Any) -> Path:
    return table.base / str(cell).replace("\\", "/")


def _image_binding(table: data.Table, name: str) -> tuple[str, ...]:
    """A table may give only the files' names, with their folder beside it."""
    paths = [_path(table, cell) for cell in _sample(table.columns[name], _SAMPLED_IMAGES)]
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
    options = column.options | ({} if is_target else {"unknown": True})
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
    most = _MOST_NUMBERED_CLASSES if tables[0].named else _MOST_CLASSES  # as in IDX files
    few = len(distinct) <= (most if numbered else 2)
    repeats = len(distinct) <= max(len(values) // 2, 2)
    if is_target and ((few and repeats) or column.name.lower() in CLASS_NAMES):
        return _classes(tables, column, is_target)
    fewest = 3 if numbered else 100  # a shorter run from elsewhere may well be years
    return replace(column, counts_rows=gapless and len(distinct) == len(values) >= fewest)


def _separator(texts: Sequence[str], candidates: str) -> str | None:
    """One that shows the cells to be different choices from a shorter list of names."""
    cells = set(texts)
    for mark in candidates:
        names = {name.strip() for cell in cells for name in cell.split(mark)}
        most = len(cells) / 2 if mark == " " else len(cells)  # `very good` is one class
        if len(names) < min(most, _MOST_CLASSES) and len({c.count(mark) for c in cells}) > 1:
            return mark
    return None


def _by_its_text(cells: Any, name: str, is_target: bool) -> Column:
    texts = [str(cell) for cell in cells if not is_missing(cell)] or [""]
    sample, distinct = _sample(texts, 1000), len(set(texts))

    def share(test: Callable[[str], object]) -> float:
        return statistics.mean(bool(test(text)) for text in sample)

    if share(is_image_name) > 0.9:
        return Column(name, "image")
    if share(_DATE.fullmatch) > 0.9:
        return Column(name, "date")
    numeric, words = (
        share(_NUMBER.fullmatch) > 0.8,
        len(_WORD.findall(" ".join(sample))) / len(sample),
    )
    # Commas also lie in numbers and in sentences, and spaces in any text.
    marks = ";|" + "," * (not numeric) + " " * (is_target and not numeric and words < 6)
    if separator := _separator(texts, marks):
        return Column(name, "labels", options={"separator": separator})
    if numeric:
        return Column(name, "number")
    repeats = distinct <= min(max(len(texts) // 2, 2), _MOST_CATEGORIES)
    short, some_repeat = words < 4, distinct < len(texts)
    few = repeats and distinct <= _MOST_CLASSES
    if (repeats and short) or (is_target and (few or (short and some_repeat))):
        return Column(name, "class")
    if statistics.mean(len(_UNSPACED.findall(text)) for text in sample) > 4:
        return Column(name, "text", options={"tokens": "char"})
    return Column(name, "text" if words >= 2 else "unknown")


def _by_its_cells(cells: Any, name: str, is_target: bool) -> Column:
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iufb":
        pixels = cells.dtype == np.uint8 and cells.ndim > 2 and cells.shape[3:] in ((), (1,), (3,))
        return Column(name, "image" if pixels else "number")
    listed = next((cell for cell in cells if isinstance(cell, list) and cell), None)
    if listed or str(cells[0]).endswith(".npy"):
        return Column(name, "labels" if listed and isinstance(listed[0], str) else "number")
    return _by_its_text(cells, name, is_target)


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
                return _classes(tables, column, is_target)
            case "labels":
                return _labels(tables, column, is_target)
            case "date":
                return _dates(tables, column)
            case "number":
                return _numbers(tables, column, is_target)
    except data.Error as failure:
        return replace(column, fault=failure)
    return column
