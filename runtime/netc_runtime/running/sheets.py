"""Results as CSV: the input's own columns, then those of each output."""

import csv
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..contract import Contract, Output
from ..data import Class, Error, Field, Labels, replacing
from ..data.numerals import is_number

_FORMULA_MARKS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some spreadsheets take the wide forms too


def _as_text(cell: Any) -> str:
    """A spreadsheet would run a cell that starts as a formula does, so that gets a quote first."""
    text = "" if cell is None else str(cell)
    if "\r" in text:  # before Python 3.13, `csv` leaves it unquoted, where it would end the row
        text = re.sub(r"\r\n?", "\n", text)
    is_formula = text.lstrip().startswith(_FORMULA_MARKS) and not is_number(text)
    return f"'{text}" if is_formula else text


def _cells(output: Output, target: Field | None, value: Any) -> list[str]:
    if isinstance(value, str):
        return [_as_text(value)]
    if isinstance(target, Class):
        return [_as_text(value[0]["label"]), f"{value[0]['probability']:.6g}"]
    if isinstance(target, Labels):
        found = (guess["label"] for guess in value if guess["probability"] > 0.5)
        return [_as_text(target.separator.join(found))]
    if output.ragged:  # no fixed columns would fit every row
        return [json.dumps(value)]
    return [f"{number:.7g}" for number in np.ravel(value).tolist()]


class Sheet:
    """The heading goes out with the first row, which shows how wide each output is."""

    def __init__(self, contract: Contract, columns: Sequence[str], file: IO[str]) -> None:
        self._columns = columns
        self._targets = [(output, contract.target_of(output)) for output in contract.outputs]
        self._write = csv.writer(file, lineterminator="\n").writerow
        self._width = 0
        self._file = file

    def add(self, source: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        cells = list(map(_as_text, map(source.get, self._columns)))
        for output, target in self._targets if outputs else ():
            cells += _cells(output, target, outputs[output.name])
        if not self._width:
            self._width = len(cells)
            self._write(map(_as_text, self._heading(outputs)))
        elif len(cells) != self._width:
            message = "these inputs give outputs of unequal sizes, which fit no one set of columns"
            raise Error("bad-input", message, "run each size by itself, or use --json")
        self._write(cells)

    def flush(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def _heading(self, outputs: Mapping[str, Any]) -> list[str]:
        names = dict.fromkeys(self._columns)
        predicted = [output.predicts for output, _ in self._targets]
        for output, target in self._targets if outputs else ():
            alone = output.predicts and predicted.count(output.predicts) == 1
            stem = f"predicted_{output.predicts}" if alone else output.name
            count = len(_cells(output, target, outputs[output.name]))
            wanted = [stem] if count == 1 else [f"{stem}_{index}" for index in range(count)]
            for name in [stem, f"{stem}_probability"] if isinstance(target, Class) else wanted:
                while name in names:  # never in place of a column of the user's
                    name += "_"
                names[name] = None
        return list(names)


@contextmanager
def saved_sheet(contract: Contract, columns: Sequence[str], path: Path) -> Iterator[Sheet]:
    """It takes the place of `path` when the block ends without an error."""
    # A file name that is not UTF-8 reaches Python with surrogates in it.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield Sheet(contract, columns, file)
