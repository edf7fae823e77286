"""Any number of labels for each example."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .fields import Class, Field, Tensor
from .table import Table


@dataclass(frozen=True)
class Labels(Field):
    """float32 [N, count], with 1 at the place in `labels` of each one that applies.

    The data has a list of names in one column, or else a 0 or a 1 for each label.
    """

    kind = "labels"
    sized_by = "count"
    learned = ("labels",)
    count: int | None = None  # None until it is fitted
    labels: tuple[str, ...] | None = None
    separator: str = ";"
    unknown: bool = False  # names that are not among the labels are passed over

    def _has_flags(self, table: Table) -> bool:
        cells = self.cells(table)
        is_matrix = isinstance(cells, np.ndarray) and cells.ndim > 1 and cells.dtype.kind in "biuf"
        return is_matrix or len(self.binding(table)) > 1

    def _flags(self, table: Table) -> NDArray[np.float32]:
        shape, columns = (self.count,) if self.count else None, self.binding(table)
        flags = Tensor(self.name, shape, bind=self.bind, target=True).encode(table)
        flags = flags.reshape(len(flags), -1)
        for row, place in np.argwhere((flags != 0) & (flags != 1))[:1].tolist():
            problem = f"a label is 0 or 1, not {flags[row, place]:g}"
            raise table.fault(row, columns[min(place, len(columns) - 1)], problem)
        return flags

    def _one_by_one(self, table: Table) -> tuple[NDArray[np.int64], Class, Table]:
        """A row for each name in each cell: the row that it is from, and how to read it."""
        column, cells = self.binding(table)[0], self.cells(table)
        rows, names = [], []
        for row, cell in enumerate(cells):
            parts = cell.split(self.separator) if isinstance(cell, str) else cell
            for part in parts if isinstance(parts, list | tuple | set | np.ndarray) else [parts]:
                if part is not None and part == part and str(part).strip():  # NaN is no name
                    rows.append(row)
                    names.append(part)
        owners = np.array(rows, np.int64)
        lines = replace(table, columns={}).select(owners)
        field = Class(self.name, self.count, self.labels, bind=self.bind, target=True)
        return owners, field, replace(lines, columns={column: names}, whole=None)

    def fit(self, table: Table) -> Self:
        if self.labels is not None:
            return self
        if self._has_flags(table):
            count, columns = self._flags(table).shape[1], self.binding(table)
            labels = columns if len(columns) == count else tuple(map(str, range(count)))
            return replace(self, count=count, labels=labels)
        # A rare label may occur only in the rows that were held out.
        _, field, names = self._one_by_one(table.whole or table)
        if not len(names):
            raise Error("bad-data", f"{table.origin}: no row has a label in `{self.name}`")
        field = field.fit(names)
        return replace(self, count=field.count, labels=field.labels)

    def knows(self, table: Table) -> bool:
        """Whether each of the table's names is among the labels."""
        if self._has_flags(table):
            return not table.named or self.binding(table) == self.labels
        _, field, names = self._one_by_one(table)
        return field.knows(names)

    def encode(self, table: Table) -> NDArray[Any]:
        if self._has_flags(table):
            flags, columns = self._flags(table), self.binding(table)
            if self.labels and sorted(columns) == sorted(self.labels):  # in any order
                return flags[:, [columns.index(label) for label in self.labels]]
            return flags
        rows, field, names = self._one_by_one(table)
        if self.unknown:
            known = set(self.labels or ())
            kept = np.flatnonzero([name in known for name in field.names(names)])
            rows, names = rows[kept], names.select(kept)
        flags = np.zeros((len(table), self.count or 0), np.float32)
        flags[rows, field.encode(names)] = 1
        return flags
