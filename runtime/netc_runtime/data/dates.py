"""A date as one number, from which the network works out its place in the week and the year."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import quoted
from .fields import Tensor, is_missing
from .table import Table

_EPOCH, _DAY = datetime(1970, 1, 1), timedelta(days=1)


@dataclass(frozen=True)
class Date(Tensor):
    """Days since 1970, float32 [N, 1], by the clock that was written: a time zone is ignored."""

    kind = "date"
    shape: tuple[int | str, ...] | None = (1,)
    standardise: int | None = 0
    format: str | None = None  # as `strptime` takes it; by default ISO 8601

    def _days(self, cell: Any) -> float:
        if self.format and isinstance(cell, str | int):
            moment = datetime.strptime(str(cell), self.format)
        else:  # Python's, NumPy's and pandas' dates all print in this form
            moment = datetime.fromisoformat(str(cell))
        return (moment.replace(tzinfo=None) - _EPOCH) / _DAY

    def encode(self, table: Table) -> NDArray[Any]:
        days = np.full((len(table), 1), np.nan, np.float32)
        for row, cell in enumerate(self.cells(table)):
            if not is_missing(cell):
                try:
                    days[row] = self._days(cell)
                except ValueError:
                    problem = f"{quoted(cell)} is not a date as {self.format or '2024-12-31'}"
                    hint = 'the input\'s `format` says how it is written, as in "%d/%m/%Y"'
                    raise self.fault(table, row, problem, hint) from None
            elif not self.missing:
                raise self.empty_cell(table, row, self.binding(table)[0], "missing")
        return days
