"""CSV as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from .errors import Error, quoted
from .files import read_text
from .limits import MOST_CELL, MOST_COLUMNS, check_columns, check_filled
from .numerals import is_number
from .table import Table
from .totals import without_totals

type Cells = tuple[str, ...]  # unlike lists, a million of these cost the garbage collector nothing
type Row = tuple[int, Cells]  # with the line that it starts on

_DELIMITERS = ";\t|,"  # on a tie the first wins: a comma may be a decimal mark
_SAMPLE_ROWS = 200


def _rows(file: io.StringIO, delimiter: str, path: Path, strict: bool) -> Iterator[Row]:
    """The rows that hold anything, with their cells trimmed."""
    file.seek(0)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            if len(cells) > MOST_COLUMNS:
                check_columns(f"{path}, row {line},", len(cells))
            if cells:  # files that were joined end to end have a BOM where each began
                cells[0] = cells[0].removeprefix("\ufeff")
            if any(trimmed := tuple(map(str.strip, cells))):
                yield line, trimmed
            line = reader.line_num + 1
    except csv.Error as error:
        raise Error("bad-data", f"{path}, row {line}: {error}", "look for a stray quote") from None


def _width(cells: Cells) -> int:
    return len(cells) if cells[-1] else max(i for i, cell in enumerate(cells) if cell) + 1


def _is_data(cells: Cells) -> bool:
    """Whether a first row is numbers, other than the 0, 1, 2... that pandas names columns by."""
    filled = [cell for cell in cells if cell]
    return all(map(is_number, filled)) and filled != [str(i) for i in range(len(filled))]


def _header_row(rows: list[Row]) -> int:
    """Where the header is: the first row that names most of the columns. Titles name few."""
    usual = Counter(_width(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    filled = [sum(map(bool, cells)) for _, cells in rows]
    enough = max(usual - 1, min(usual, 2))  # an index column may have no name
    start = next((i for i, count in enumerate(filled) if count >= enough), 0)
    full = next(i for i, (_, cells) in enumerate(rows) if _width(cells) >= usual)
    # Notes such as `Date,March` may come first. A wider row with a number in it is a bad row.
    return full if full > start and not any(map(is_number, rows[full][1])) else start


def _delimiter(file: io.StringIO, path: Path) -> str:
    """The one under which most rows are as wide as the header."""

    def agreement(delimiter: str) -> int:
        rows = list(itertools.islice(_rows(file, delimiter, path, False), _SAMPLE_ROWS))
        if not rows:
            return 0
        start = _header_row(rows)
        header = rows[start][1]
        if len(header) == 1 or _is_data(header):
            return 0
        count = sum(len(cells) == len(header) for _, cells in rows[start:])
        # A title may hold a comma or a semicolon, and so pass for a header; it never holds a tab.
        return 2 * count if delimiter == "\t" and count > 1 else count

    return max(_DELIMITERS, key=agreement)


def _read_rows(path: Path, encoding: str) -> tuple[list[Row], str]:
    """With their delimiter."""
    text = read_text(path, encoding)
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL))
    declared = re.match(r'"?sep=([^"\r\n ])"?(?=\r|\n)', text)  # Excel's way to name the delimiter
    file = io.StringIO(text[declared.end() :] if declared else text, newline="")
    delimiter = declared[1] if declared else _delimiter(file, path)
    return list(_rows(file, delimiter, path, True)), delimiter


def read_csv(path: Path, encoding: str, decimal: str | None) -> Table:
    rows, delimiter = _read_rows(path, encoding)
    if not rows:
        raise Error("bad-data", f"{path} is empty")
    (header_line, header), *body = rows[_header_row(rows[:_SAMPLE_ROWS]) :]
    if _is_data(header):
        raise Error("bad-data", f"{path} has no header", "add a first row that names the columns")
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise Error(
                "bad-data", f"{path}, row {header_line}: two columns are named {quoted(name)}"
            )
    width = _width(header)
    # Files that were joined end to end repeat the header; but `0,1` or one word may be data.
    if width > 1 and not all(is_number(name) for name in header if name):
        body = [row for row in body if row[1] != header]
    check_filled(path, len(body), width, sum(len(cells) for _, cells in body))
    for line, cells in body:
        if len(cells) > width and _width(cells) > width:
            raise Error(
                "bad-data",
                f"{path}, row {line}: {_width(cells)} cells under a header of {width} "
                f"(row {header_line})",
                f"put quotes around a cell that holds {delimiter!r}",
            )
    padded = [cells + ("",) * (width - len(cells)) for _, cells in body]
    for index, name in enumerate(header[:width]):
        if index and not name and any(map(itemgetter(index), padded)):  # the first is an index
            message = f"{path}, row {header_line}: column {index + 1} has values and no name"
            raise Error("bad-data", message, "name it, or delete it")
    columns = {name: list(map(itemgetter(i), padded)) for i, name in enumerate(header) if name}
    table = Table(
        str(path),
        columns,
        path.parent,
        [line for line, _ in body],
        decimal=decimal,
        usual_decimal=None if delimiter == ";" and len(columns) > 1 else ".",
    )
    return without_totals(table, [cells[0] or next(filter(None, cells)) for cells in padded])
