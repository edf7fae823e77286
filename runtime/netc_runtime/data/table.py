"""Rows of named cells: what every source is read into."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error, choices, quoted
from .numerals import AmbiguousError, Notation, proven_notation

type Cells = Sequence[Any] | NDArray[Any]

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_LARGEST = 3.4e38  # of float32


def columns_in(binding: str) -> list[str]:
    """The columns that a binding reads: itself, or those in a template like `photos/{file}`."""
    return _PLACEHOLDER.findall(binding) or [binding]


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def all_text(cells: Cells) -> bool:
    return not isinstance(cells, np.ndarray) and set(map(type, cells)) == {str}


@dataclass(frozen=True)
class Table:
    origin: str  # the file or folder, for messages
    columns: Mapping[str, Cells]
    base: Path = Path()  # paths in cells start here
    lines: Cells | None = None  # each row's number in its file
    named: bool = True  # false where the source has no column names of the user's, as in folders
    decimal: str | None = None  # the decimal mark, if it is known
    usual_decimal: str | None = "."  # the mark to take when no cell proves one
    files: Mapping[str, Path] = field(default_factory=dict)  # of columns that are a file's lines
    continuous: bool = False  # the rows are the lines of one long text
    whole: "Table | None" = field(default=None, repr=False)  # what these rows were selected from

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def select(self, rows: NDArray[np.int64]) -> "Table":
        places = rows.tolist()

        def pick(cells: Cells) -> Cells:
            return cells[rows] if isinstance(cells, np.ndarray) else [cells[i] for i in places]

        return replace(
            self,
            columns={name: pick(cells) for name, cells in self.columns.items()},
            lines=rows + 1 if self.lines is None else pick(self.lines),
            whole=self.whole or self,
        )

    def find(self, name: str) -> str | None:
        """The column called `name`, in any case."""
        return name if name in self.columns else self._folded.get(name.casefold())

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {column.casefold(): column for column in reversed(list(self.columns))}

    def cells(self, binding: str) -> Cells:
        if (column := self.find(binding)) is not None:
            return self.columns[column]
        parts = _PLACEHOLDER.split(binding)
        if len(parts) == 1:
            raise Error(
                "bad-data",
                f"{self.origin} has no column `{binding}`",
                choices(binding, self.columns),
            )
        for column in parts[1::2]:
            self.require_filled(column)
        pieces = [self.cells(part) if i % 2 else [part] * len(self) for i, part in enumerate(parts)]
        return ["".join(map(str, row)) for row in zip(*pieces, strict=True)]

    def line(self, row: int) -> Any:
        return row + 1 if self.lines is None else self.lines[row]

    def fault(self, row: int, column: str, problem: str, hint: str | None = None) -> Error:
        line = self.line(row)
        if column in self.files:
            return Error("bad-data", f"{self.files[column]}, line {line}: {problem}", hint)
        place = f"row {line}, column `{column}`" if self.named else f"`{column}` of example {line}"
        return Error("bad-data", f"{self.origin}, {place}: {problem}", hint)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column of single numbers, which may be written with a decimal comma."""
        cells, notation = self.cells(column), self.notation(column)
        with suppress(TypeError, ValueError, OverflowError):  # much faster than cell by cell
            numbers = np.fromiter(map(float, cells), np.float64)
            if notation.reads_as_python(cells) and (np.abs(numbers) < _LARGEST).all():
                return numbers
        return np.array([self._number(row, column, c, notation) for row, c in enumerate(cells)])

    def notation(self, column: str) -> Notation:
        """It follows from all the source's rows, so that every split reads a number alike."""
        if self.whole:
            return self.whole.notation(column)
        if self.decimal:
            return Notation(self.decimal, grouped=True)
        if column not in self._notations:
            self._notations[column] = proven_notation(self.cells(column)) or self._common_notation
        return self._notations[column]

    @cached_property
    def _notations(self) -> dict[str, Notation]:
        return {}

    @cached_property
    def _common_notation(self) -> Notation:
        proven = next(filter(None, map(proven_notation, self.columns.values())), None)
        return Notation(proven.mark if proven else self.usual_decimal)

    def require_filled(self, column: str) -> None:
        cells = self.cells(column)
        if all_text(cells) and all(cells):
            return
        for row, cell in enumerate(cells):
            if _is_empty(cell):
                raise self.empty_cell(row, column)

    def empty_cell(self, row: int, column: str) -> Error:
        return self.fault(row, column, "the cell is empty", "fill it in, or remove the row")

    def _number(self, row: int, column: str, cell: Any, notation: Notation) -> float:
        if _is_empty(cell):
            raise self.empty_cell(row, column)
        try:
            number = notation.read(cell) if isinstance(cell, str) else float(cell)
        except AmbiguousError:
            raise self.fault(
                row,
                column,
                f"{quoted(cell)} has a mark that may be a decimal mark or may group thousands",
                "write all numbers with one decimal mark; the `data.decimal` key or --decimal "
                "names it",
            ) from None
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not abs(number) < _LARGEST:
            raise self.fault(row, column, f"{quoted(cell)} is not a finite number")
        return number

    def digest(self, start: int, count: int) -> str:
        """A short hash of some consecutive rows."""
        parts = [cells[start : start + count] for cells in self.columns.values()]
        return _hash(parts)[:8]

    def fingerprint(self) -> str:
        """Tells whether two tables hold the same rows, wherever their files lie."""
        return _hash(self.columns.values())[:16]


def _hash(columns: Iterable[Cells]) -> str:
    digest = hashlib.sha256()
    for cells in columns:
        digest.update(cells.tobytes() if isinstance(cells, np.ndarray) else ascii(cells).encode())
    return digest.hexdigest()
