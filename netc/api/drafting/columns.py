"""Guessing what one column holds, from its name and the look of its cells."""

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from netc_runtime import data
from netc_runtime.data.fields import is_missing
from netc_runtime.data.images import is_image_name

CLASS_NAMES = ("label", "labels", "class")
_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid|guid)|index|idx|#|unnamed: 0)|.*[a-z]I[Dd]")
# With a currency or a percent sign too, so that the reader's complaint about those is passed on.
_NUMBER = re.compile(r"[-+\u2212$€£¥ ]*[.,]?\d[\d.,'\u2019\xa0\u202f]*([eE][-+]?\d+)? ?[%$€£]?")
_DATE = re.compile(r"(\d{4}([-/])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([T ]\d.*)?")
_WORD = re.compile(r"[^\W\d_]{2,}")
_UNSPACED = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")  # Thai, Japanese, Chinese
MOST_CLASSES = 1000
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


def spread(cells: Any, count: int) -> list[Any]:
    return list(cells[:: len(cells) // count + 1])


def _separator(texts: Sequence[str], candidates: str) -> str | None:
    """One that shows the cells to be different choices from a shorter list of names."""
    cells = set(texts)
    for mark in candidates:
        names = {name.strip() for cell in cells for name in cell.split(mark)}
        most = len(cells) / 2 if mark == " " else len(cells)  # `very good` is one class
        if len(names) < min(most, MOST_CLASSES) and len({c.count(mark) for c in cells}) > 1:
            return mark
    return None


def _by_its_text(cells: Any, name: str, is_target: bool) -> Column:
    texts = [str(cell) for cell in cells if not is_missing(cell)] or [""]
    sample, distinct = spread(texts, 1000), len(set(texts))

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
    few = repeats and distinct <= MOST_CLASSES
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


def guess_column(train: data.Table, name: str, is_target: bool) -> Column:
    if not train.named and not isinstance(train.columns[name], np.ndarray):  # read from folders
        return Column(name, "class" if name == "label" else "mask" if is_target else "image")
    if _ID.fullmatch(name) and not is_target and not is_image_name(str(train.columns[name][0])):
        return Column(name, "id")
    return _by_its_cells(train.columns[name], name, is_target)
