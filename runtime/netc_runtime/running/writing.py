"""The files that predictions are saved as: CSV, NPY, NPZ and masks."""

import csv
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from ..data import Arrays, replacing
from ..data.numerals import is_number

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_PALETTE = [*_BLACK, *_WHITE, *(step * i % 256 for i in range(2, 256) for step in (115, 43, 201))]


def _as_text(cell: Any) -> str:
    """A spreadsheet would run a cell that starts as a formula does, so that gets a quote first."""
    # Before Python 3.13, `csv` leaves a lone carriage return unquoted, where it would end the row.
    text = re.sub(r"\r\n?", "\n", "" if cell is None else str(cell))
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text)
    return f"'{text}" if is_formula else text


class Sheet:
    """CSV rows that wait on the disk, because any record may add a column to the heading."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._names: dict[str, None] = {}

    def add(self, record: Mapping[str, Any]) -> None:
        self._names |= dict.fromkeys(record)
        print(json.dumps([_as_text(record.get(name)) for name in self._names]), file=self._spool)

    def write(self, file: IO[str]) -> None:
        """With no rows, there is no heading either."""
        if not self._names:
            return
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, self._names))
        self._spool.seek(0)
        for cells in map(json.loads, self._spool):
            writer.writerow(cells + [""] * (len(self._names) - len(cells)))

    def save(self, path: Path) -> None:
        """With no rows, an earlier file stays."""
        if not self._names:
            return
        # A file name that is not UTF-8 reaches Python with surrogates in it.
        with (
            replacing(path) as scratch,
            scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            self.write(file)


@contextmanager
def open_sheet(beside: Path | None = None) -> Iterator[Sheet]:
    """Its rows wait in the folder of `beside`, or else in the one for temporary files."""
    if beside:
        beside.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile("w+", encoding="ascii", dir=beside and beside.parent) as spool:
        yield Sheet(spool)


def write_npy(array: NDArray[Any], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.save(file, array)


def write_npz(arrays: Arrays, path: Path) -> None:
    """`np.savez` keeps some names, such as `file`, for its own arguments."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def write_mask(ids: NDArray[Any], path: Path) -> str:
    """A palette PNG: its values are the class numbers, and it shows each class in a colour."""
    image = PIL.Image.fromarray(ids.astype(np.uint8))
    image.putpalette(_PALETTE)
    with replacing(path) as scratch:
        image.save(scratch, "PNG")
    return str(path)
