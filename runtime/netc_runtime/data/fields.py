"""What each kind of input takes from a table, what it learns there, and the array that it gives."""

import dataclasses
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .arrays import read_array
from .errors import Error, choices, listing, quoted
from .files import file_of
from .limits import MOST_CLASSES
from .table import Cells, Table, all_text, columns_in

UNKNOWN, EMPTY = "<unk>", "<empty>"  # the classes that `unknown` adds
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "-")


@dataclass(frozen=True)
class Field:
    kind: ClassVar[str]
    sized_by: ClassVar[str | None] = None  # the attribute that the weights' shapes follow from
    learned: ClassVar[tuple[str, ...]] = ()  # the attributes that `fit` sets

    name: str
    _: dataclasses.KW_ONLY
    bind: str | tuple[str, ...] | None = None  # a column, a template or columns; else `name`
    target: bool = False  # what the network learns to give

    def binding(self, table: Table) -> tuple[str, ...]:
        if self.bind is None or not table.named:
            return (self.name,)
        return (self.bind,) if isinstance(self.bind, str) else self.bind

    def columns(self, table: Table) -> list[str]:
        return [column for binding in self.binding(table) for column in columns_in(binding)]

    def cells(self, table: Table) -> Cells:
        return table.cells(self.binding(table)[0])

    def fault(self, table: Table, row: int, problem: str, hint: str | None = None) -> Error:
        return table.fault(row, self.binding(table)[0], problem, hint)

    def empty_cell(self, table: Table, row: int, column: str, key: str) -> Error:
        """`key` is the input's key that would allow it, which is no help for an answer."""
        if self.target:
            return table.empty_cell(row, column)
        hint = f"fill it in, or train with `{key}: true` on the input `{self.name}`"
        return table.fault(row, column, "the cell is empty", hint)

    def counterpart(self, known: Iterable["Field"]) -> Self | None:
        """This input among those of stored weights."""
        same = (field for field in known if type(field) is type(self) and field.name == self.name)
        return next(same, None)

    def inheriting(self, known: Iterable["Field"], overrule: bool = False) -> Self:
        """With what stored weights have learned about this input, where the spec leaves it open."""
        old, size = self.counterpart(known), self.sized_by
        if old is None or (size and getattr(old, size) != getattr(self, size)):
            return self
        learned = {key: getattr(old, key) for key in self.learned}
        taken = {k: v for k, v in learned.items() if v and (overrule or not getattr(self, k))}
        return replace(self, bind=self.bind or old.bind, **taken)

    def fit(self, table: Table) -> Self:
        """This field, with what it learns from the training split."""
        return self

    def encode(self, table: Table) -> NDArray[Any]:
        """One array for all the rows, as the network takes it."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **dataclasses.asdict(self)}


def _label(cell: Any) -> str:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and math.isnan(cell):  # how arrays and pandas write a missing value
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def _spelling(label: str) -> str:
    """What is left of a name without its case, a full stop, or the `.0` of a whole number."""
    if len(label) == 1 and label.isalpha():  # `a` and `A` are two classes of handwriting
        return label
    plain = unicodedata.normalize("NFKC", label).casefold()
    return re.sub(r"(?<=[^\W])\.0*$", "", plain)


def _is_index(label: str) -> bool:
    return re.fullmatch(r"0|[1-9][0-9]{0,8}", label) is not None


@dataclass(frozen=True)
class Class(Field):
    """One of `count` classes, as an int64 id. The id of a name is its place in `labels`."""

    kind = "class"
    sized_by = "count"
    learned = ("labels",)
    count: int | None = None  # None until it is fitted
    labels: tuple[str, ...] | None = None
    unknown: bool = False  # an empty cell is a class, and any new name is the first of `labels`

    @property
    def takes_any_name(self) -> bool:
        """Trained weights have the last word: their labels may have no place for new names."""
        return self.unknown and (self.labels or ())[:1] == (UNKNOWN,)

    def names(self, table: Table) -> list[str]:
        cells = self.cells(table)
        if isinstance(cells, np.ndarray):
            if cells.size != len(cells):
                problem = f"a class is one number or name, not an array of {list(cells.shape[1:])}"
                raise self.fault(table, 0, problem, "for one-hot rows, take argmax")
            cells = cells.ravel().tolist()
        if all_text(cells):  # a million rows may share a thousand names
            distinct = set(cells)
            self._refuse_too_many(table, len(distinct))
            labels = {cell: unicodedata.normalize("NFC", cell.strip()) for cell in distinct}
            names = list(map(labels.__getitem__, cells))
        else:
            for row, cell in enumerate(cells):
                if isinstance(cell, list | dict):
                    raise self.fault(
                        table, row, f"a class is one number or name, not {quoted(cell)}"
                    )
            names = list(map(_label, cells))
            self._refuse_too_many(table, len(set(names)))
        if self.unknown:
            return [name or EMPTY for name in names]
        if "" in names:
            raise self.empty_cell(table, names.index(""), self.binding(table)[0], "unknown")
        return names

    def _refuse_too_many(self, table: Table, count: int) -> None:
        if count > MOST_CLASSES:
            message = f"{table.origin}: `{self.name}` has over {MOST_CLASSES:,} classes"
            raise Error("too-large", message, "check that it does not read a column of ids")

    def _refuse_two_spellings(self, table: Table) -> None:
        names = self.names(table)
        first: dict[str, str] = {}
        for name, _ in Counter(names).most_common():
            if (usual := first.setdefault(_spelling(name), name)) != name:
                raise self.fault(
                    table,
                    names.index(name),
                    f"`{name}` looks like another spelling of the class `{usual}`",
                    "spell it one way; or if they do differ, list the names under `classes`",
                )

    def fit(self, table: Table) -> Self:
        if self.labels is not None:
            return self
        if table.named or table.files:  # cells are typed one by one, and a folder's name only once
            self._refuse_two_spellings(table.whole or table)
        found = sorted(set(self.names(table)))
        if self.unknown:
            found = [UNKNOWN, *(name for name in found if name != UNKNOWN)]
        elif all(map(_is_index, found)):
            found.sort(key=int)
            if self.count is not None and int(found[-1]) < self.count:
                found = [str(index) for index in range(int(found[-1]) + 1)]
        if self.count is not None and len(found) > self.count:
            raise Error(
                "bad-data",
                f"{table.origin} has {len(found):,} classes, and `{self.name}` has {self.count:,}: "
                f"{listing(found)}",
                "set `classes: auto` on the input",
            )
        return replace(self, count=self.count or len(found), labels=tuple(found))

    def _ids(self, names: set[str]) -> dict[str, int]:
        ids = {label: index for index, label in enumerate(self.labels or ())}
        if self.takes_any_name:
            return dict.fromkeys(names, 0) | ids
        if all(map(_is_index, names)) and not any(map(_is_index, ids)):
            return {str(index): index for index in range(self.count or 0)}  # ids stand for names
        return ids

    def knows(self, table: Table) -> bool:
        """Whether each of the table's classes is among the labels."""
        return set(self.names(table)) <= set(self.labels or ())

    def encode(self, table: Table) -> NDArray[Any]:
        names = self.names(table)
        distinct = dict.fromkeys(names)
        ids = self._ids(set(distinct))
        for name in distinct:
            if name not in ids:
                known = choices(name, ids) if ids else "the model has no class names yet"
                if ids and table.named and not self.target:
                    known += f"; to allow new names, train with `unknown: true` on `{self.name}`"
                raise self.fault(
                    table, names.index(name), f"{quoted(name)} is not a known class", known
                )
        return np.fromiter(map(ids.__getitem__, names), np.int64)


@dataclass(frozen=True)
class Tensor(Field):
    """float32 numbers. A name in `shape` is a free axis; `shape` is None until it is fitted."""

    kind = "tensor"
    sized_by = "shape"
    learned = ("mean", "std", "gaps")
    shape: tuple[int | str, ...] | None = None
    standardise: int | None = None  # the axis whose entries each get a mean and a deviation
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    shares: bool = False  # a loss needs each number between 0 and 1
    missing: bool = False  # an empty cell is NaN, which the network fills in
    gaps: tuple[bool, ...] | None = None  # for each entry, whether training saw it missing

    def fit(self, table: Table) -> Self:
        if self.shape and (self.standardise is None or self.mean is not None):
            return self  # spare reading every file
        array = self.encode(table)
        sized = replace(self, shape=self.shape or array.shape[1:])
        if not self.missing:
            return sized.standardised(array)
        absent = np.isnan(array)
        if (never := absent.all(0)).any():
            columns = self.binding(table)
            name = columns[never.argmax()] if len(columns) == never.size else self.name
            raise Error("bad-data", f"{table.origin}: `{name}` is empty in every row to train on")
        fitted = sized.standardised(np.ma.masked_array(array, absent))
        return replace(fitted, gaps=self.gaps or tuple(absent.any(0).ravel().tolist()))

    def standardised(self, array: NDArray[Any]) -> Self:
        if self.standardise is None or self.mean is not None:
            return self
        others = tuple(axis for axis in range(array.ndim) if axis != self.standardise + 1)
        mean, std = array.mean(others, np.float64), array.std(others, np.float64)
        std[std <= np.abs(mean) * 1e-7] = 1  # a constant column
        return replace(self, mean=tuple(mean.tolist()), std=tuple(std.tolist()))

    def encode(self, table: Table) -> NDArray[Any]:
        parts = [self._read(table, column) for column in self.binding(table)]
        array = parts[0] if len(parts) == 1 else np.hstack([p.reshape(len(p), -1) for p in parts])
        if self.shares:
            row = int(np.abs(array - 0.5).reshape(len(array), -1).max(1).argmax())
            self.check_range(table, row, array[row])
        if self.shape is None:
            return array
        fixed = [size for size in self.shape if isinstance(size, int)]
        found = array.shape[1:]
        if len(fixed) == len(self.shape) and math.prod(fixed) == math.prod(found):
            longer = [[size for size in shape if size != 1] for shape in (fixed, found)]
            if longer[0] == longer[1] or 1 in map(len, longer):  # never reorder axes
                return array.reshape(len(array), *fixed)
        if len(found) == len(self.shape) and all(
            isinstance(size, str) or size == got
            for size, got in zip(self.shape, found, strict=True)
        ):
            return array
        wanted = ", ".join(map(str, self.shape))
        raise Error(
            "bad-data",
            f"{table.origin}: `{self.name}` is [{wanted}], and each row of "
            f"{listing(self.binding(table))} gives {list(found)}",
        )

    def _read(self, table: Table, column: str) -> NDArray[np.float32]:
        cells = table.cells(column)
        first = cells[0]
        if _is_npy(first):
            table.require_filled(column)
            cells = [array_in(cell, table.base) for cell in cells]
        elif not isinstance(cells, np.ndarray) and not isinstance(first, list | tuple | np.ndarray):
            return self._single_numbers(table, column)[:, None]
        if (array := as_floats(cells)) is None or not array.size:
            forms = [getattr(as_floats(cell), "shape", None) for cell in cells]
            row = next((i for i, form in enumerate(forms) if form is None or form != forms[0]), 0)
            problem = "every row needs an array of numbers, all of one shape"
            raise table.fault(row, column, problem)
        usable = ~np.isinf(array) if self.missing else np.isfinite(array)
        if not (finite := usable.reshape(len(array), -1).all(1)).all():
            raise table.fault(int(finite.argmin()), column, "a number is missing or not finite")
        return array[:, None] if array.ndim == 1 else array

    def _single_numbers(self, table: Table, column: str) -> NDArray[np.float32]:
        cells = table.cells(column)
        if not self.missing:
            if all_text(cells) and "" in cells:
                raise self.empty_cell(table, list(cells).index(""), column, "missing")
            return table.numbers(column).astype(np.float32)
        rows = np.flatnonzero([not is_missing(cell) for cell in cells])
        filled = replace(table, columns={column: cells}, whole=table.whole or table).select(rows)
        numbers = np.full(len(cells), np.nan, np.float32)
        numbers[rows] = filled.numbers(column)
        return numbers

    def check_range(self, table: Table, row: int, numbers: NDArray[Any]) -> None:
        if self.shares and (wrong := numbers[(numbers < 0) | (numbers > 1)]).size:
            problem = f"`{self.name}` holds {wrong[0]:g}, and its loss needs numbers from 0 to 1"
            raise self.fault(table, row, problem, "scale it, or use `mse`")


def is_missing(cell: Any) -> bool:
    return str(cell).strip().lower() in MISSING


def _is_npy(cell: Any) -> bool:
    return isinstance(cell, str | Path) and str(cell).endswith(".npy")


def array_in(cell: Any, base: Path) -> Any:
    """What the `.npy` file that a cell names holds; or else the cell itself."""
    return read_array(Path(file_of(cell, base))) if _is_npy(cell) else cell


def as_floats(cells: Any) -> NDArray[np.float32] | None:
    """None unless they are real numbers, of one shape."""
    with suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        array = np.asarray(cells)
        if array.dtype.kind in "biufOSU":  # NumPy would make floats of dates and complex numbers
            return array.astype(np.float32, copy=False)
    return None


@dataclass(frozen=True)
class Noise(Field):
    """Random numbers that no data holds: normal, or uniform from 0 to 1."""

    kind = "noise"
    shape: tuple[int, ...] = ()
    distribution: str = "normal"

    def binding(self, table: Table) -> tuple[str, ...]:
        return ()

    def draw(self, random: "np.random.Generator", *rows: int) -> NDArray[np.float32]:
        method = random.standard_normal if self.distribution == "normal" else random.random
        return method((*rows, *self.shape), np.float32)


def without_noise(fields: Iterable[Field]) -> list[Field]:
    return [field for field in fields if not isinstance(field, Noise)]
