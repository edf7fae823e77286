"""Knowing a row by what it holds, wherever it stands and however its numbers are spelled."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from .fields import Field, is_missing
from .files import file_of
from .numerals import is_number
from .pictures import Picture
from .table import Cells, Table, all_text

type Keys = NDArray[np.uint64]

_PROBE = 4096  # bytes from the middle of a file, which with its size stand for all of it
_LEAST_DISTINCT = 0.25  # the share of distinct rows below which they repeat by nature
_MOST_COPIES = 0.05  # a row that makes up more of a table is a common value


def _hashes(contents: Iterable[bytes]) -> Keys:
    return np.frombuffer(b"".join([hashlib.sha256(c).digest()[:8] for c in contents]), "<u8")


def mixed(columns: Iterable[Keys]) -> Keys:
    """One key from several. Stored models depend on this arithmetic."""
    keys = np.zeros(1, np.uint64)
    for column in columns:
        keys = (keys ^ column) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def _respelled(cell: str) -> str:
    """One spelling for each number, and one for none."""
    if len(cell) < 40 and is_number(cell):
        with suppress(ValueError):
            number = float(cell.replace(",", "."))
            return f"{number:.0f}" if number.is_integer() else str(np.float32(number))
    return "" if len(cell) < 8 and is_missing(cell) else cell


def _number_keys(cells: Cells) -> Keys | None:
    with suppress(ValueError, TypeError, OverflowError), np.errstate(all="ignore"):
        numbers = np.fromiter(map(float, cells), np.float64, len(cells))
        if not np.isnan(numbers).any():
            # Saving again may round a fraction, and a whole number may be a long id.
            return np.where(numbers % 1, numbers.astype(np.float32), numbers).view(np.uint64)
    return None


def _column_keys(cells: Cells) -> Keys:
    if isinstance(cells, np.ndarray) and (cells.ndim > 1 or cells.dtype.kind not in "biufU"):
        return _hashes(row.tobytes() for row in cells)
    if (keys := _number_keys(cells)) is not None:
        return keys
    places: dict[str, int] = {}
    rows = [places.setdefault(cell, len(places)) for cell in map(str, cells)]
    distinct = list(map(_respelled, places))
    if (keys := _number_keys(distinct)) is None:
        keys = _hashes(cell.encode(errors="surrogatepass") for cell in distinct)
    return keys[rows]


def row_keys(table: Table, columns: Iterable[str]) -> Keys:
    return mixed(_column_keys(table.cells(column)) for column in columns)


def _with_files(keys: Keys, paths: Sequence[str]) -> Keys:
    """Only files that agree in their size, and in the rest of their rows, are opened."""
    sizes, identities = np.zeros(len(paths), np.uint64), -np.arange(1, len(paths) + 1)
    for row, path in enumerate(paths):
        with suppress(OSError, ValueError):  # whoever decodes it reports it
            found = os.stat(path)
            sizes[row] = found.st_size
            if found.st_ino:  # links to one file are opened once
                identities[row] = hash((found.st_dev, found.st_ino))

    def probe(row: int) -> bytes:
        with suppress(OSError, ValueError):
            if size := int(sizes[row]):
                with open(paths[row], "rb", buffering=0) as file:
                    file.seek(max(size - _PROBE, 0) // 2)
                    return file.read(_PROBE)
        return ascii(paths[row]).encode()

    keys = mixed([keys, sizes])
    _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
    alike = np.flatnonzero(counts[groups] > 1)
    _, firsts, files = np.unique(identities[alike], return_index=True, return_inverse=True)
    keys[alike] ^= _hashes(map(probe, alike[firsts].tolist()))[files]
    return keys


def first_copies(table: Table, fields: Sequence[Field], keys: Keys) -> NDArray[np.int64]:
    """For each row, the first that the network cannot tell from it. `keys` is of those `fields`."""
    pictures = [f for f in fields if isinstance(f, Picture) and all_text(f.cells(table))]
    if pictures:  # a file may have been copied under another name
        keys = row_keys(table, (c for f in fields if f not in pictures for c in f.columns(table)))
    for picture in pictures:
        keys = _with_files(keys, [file_of(cell, table.base) for cell in picture.cells(table)])
    _, firsts, groups, counts = np.unique(keys, True, True, True)
    varied = len(firsts) >= _LEAST_DISTINCT * len(keys)
    copied = varied & (counts[groups] <= _MOST_COPIES * len(keys))
    return np.where(copied, firsts[groups], np.arange(len(keys)))
