"""Rows of named cells: what every source is read into."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error, choices

Cells = Sequence[Any] | NDArray[Any]

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def columns_in(binding: str) -> list[str]:
    """The columns that a binding reads: itself, or those in a template like `photos/{file}`."""
    return _PLACEHOLDER.findall(binding) or [binding]


def _proven_mark(cells: Iterable[Any]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        match = _FRACTION.fullmatch(cell) if isinstance(cell, str) else None
        if match and not _MAYBE_THOUSANDS.fullmatch(cell):
            return match[1]
    return None


@dataclass(frozen=True)
class Table:
    origin: str  # the file or folder, for messages
    columns: Mapping[str, Cells]
    base: Path = Path()  # paths in cells start here
    lines: Cells | None = None  # each row's number in its file
    named: bool = True  # false where the source has no column names of the user's, as in folders
    decimal: str | None = None  # the decimal mark, if it is known
    usual_decimal: str | None = "."  # the mark to take when no cell proves one
    whole: "Table | None" = field(default=None, repr=False)  # what these rows were selected from

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def select(self, rows: NDArray[np.int64]) -> "Table":
        def pick(cells: Cells) -> Cells:
            return cells[rows] if isinstance(cells, np.ndarray) else [cells[i] for i in rows]

        return replace(
            self,
            columns={name: pick(cells) for name, cells in self.columns.items()},
            lines=rows + 1 if self.lines is None else pick(self.lines),
            whole=self.whole or self,
        )

    def find(self, name: str) -> str | None:
        """The column called `name`, in any case."""
        if name in self.columns:
            return name
        return next((c for c in self.columns if c.casefold() == name.casefold()), None)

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
        pieces = [self.cells(part) if i % 2 else [part] * len(self) for i, part in enumerate(parts)]
        return ["".join(map(str, row)) for row in zip(*pieces, strict=True)]

    def fault(self, row: int, column: str, problem: str, hint: str | None = None) -> Error:
        line = row + 1 if self.lines is None else self.lines[row]
        place = f"row {line}, column `{column}`" if self.named else f"`{column}` of example {line}"
        return Error("bad-data", f"{self.origin}, {place}: {problem}", hint)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column of single numbers, which may be written with a decimal comma."""
        mark = (self.whole or self)._decimal_mark(column)
        cells = self.cells(column)
        return np.array([self._number(row, column, cell, mark) for row, cell in enumerate(cells)])

    def _decimal_mark(self, column: str) -> str | None:
        return self.decimal or _proven_mark(self.cells(column)) or self._common_mark

    @cached_property
    def _common_mark(self) -> str | None:
        return next(filter(None, map(_proven_mark, self.columns.values())), self.usual_decimal)

    def _number(self, row: int, column: str, cell: Any, mark: str | None) -> float:
        if cell is None or (isinstance(cell, str) and not cell):
            raise self.fault(row, column, "the cell is empty", "fill it in, or remove the row")
        text = cell
        if isinstance(cell, str):
            if _FRACTION.fullmatch(cell) and (mark is None or mark not in cell):
                raise self.fault(
                    row,
                    column,
                    f"`{cell}` has a mark that may be a decimal mark or may group thousands",
                    "write numbers with one kind of decimal mark and no grouping; the "
                    "`data.decimal` key or --decimal names the mark",
                )
            text = cell.replace(mark or ".", ".").replace("\u2212", "-").replace("_", "?")
        try:
            number = float(text)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not abs(number) < 3.4e38:
            raise self.fault(row, column, f"`{cell}` is not a finite number")
        return number

    def fingerprint(self) -> str:
        """Tells whether two tables hold the same rows, wherever their files lie."""
        digest = hashlib.sha256()
        for cells in self.columns.values():
            digest.update(
                cells.tobytes() if isinstance(cells, np.ndarray) else ascii(cells).encode()
            )
        return digest.hexdigest()[:16]
