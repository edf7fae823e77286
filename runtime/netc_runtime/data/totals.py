"""The totals that a spreadsheet puts below its rows, which are not examples."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .errors import Error
from .numerals import Notation
from .table import Table

_WORD = re.compile(
    r"(\w+ )?((sub-?)?tota(ls?|le|al|les|ux)|sum(me|ma)?|gesamt\w*|итого|合[計计]|[总總][计計]|합계"
    r"|average|mean)( \w+)?[:.]?",
    re.IGNORECASE,
)


def _number(cell: str, notation: Notation) -> float:
    try:
        return notation.read(cell)
    except ValueError:
        return math.nan


def _adds_up(table: Table, row: int, above: Sequence[int]) -> bool:
    """Whether most of a row's numbers are the sums of those above it."""
    agreeing = []
    for column, cells in table.columns.items():
        notation = table.notation(column)
        if math.isfinite(total := _number(cells[row], notation)):
            terms = [_number(cells[index], notation) for index in above]
            terms = [term for term in terms if math.isfinite(term) and term]
            agreeing.append(len(terms) > 1 and math.isclose(total, sum(terms), rel_tol=1e-4))
    return 2 * sum(agreeing) > len(agreeing)


def _stands_out(table: Table, row: int) -> bool:
    """Whether a row has a number that no row above has."""
    return any(
        math.isfinite(_number(cells[row], table.notation(column))) and cells[row] not in cells[:row]
        for column, cells in table.columns.items()
    )


def without_totals(table: Table, openings: Sequence[str]) -> Table:
    """`openings` is each row's first filled cell. `Total` may be a class, so the numbers decide."""
    words = {c: n for c, n in Counter(openings).items() if len(c) < 40 and _WORD.fullmatch(c)}
    marked = [row for row, cell in enumerate(openings) if cell in words] if words else []
    sections = zip([-1, *marked], marked, strict=False)
    totals = {row for start, row in sections if _adds_up(table, row, range(start + 1, row))}
    if len(marked) > 2 * len(totals) + 3:  # the word is common, and some rows add up by chance
        marked, totals = [], set()
    last = len(table) - 1
    if last > 2 and not next(iter(table.columns.values()))[last] and last not in marked:
        marked.append(last)  # a total may have no label
    plain = np.setdiff1d(np.arange(len(table)), marked).tolist() if marked else []
    for row in (row for row in marked if plain and row > plain[-1] and row not in totals):
        if _adds_up(table, row, plain):
            totals.add(row)
        elif words.get(openings[row]) == 1 and _stands_out(table, row):
            raise Error(
                "bad-data",
                f"{table.origin}, row {table.line(row)}: `{openings[row]}` looks like a summary "
                "of the rows above it",
                "delete the row; if it is an example, move it up",
            )
    if not totals:
        return table
    return replace(table.select(np.delete(np.arange(len(table)), list(totals))), whole=None)
