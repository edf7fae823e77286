"""A table's rows as arrays, with images decoded on several threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .fields import Field, without_noise
from .pictures import Image, Picture
from .sequences import RaggedRows, Sequential, Text
from .table import Table

Arrays = dict[str, NDArray[Any]]
Rows = NDArray[np.int64]


class Examples:
    def __init__(self, fields: Sequence[Field], table: Table) -> None:
        self.table = table
        self.rows: Rows = np.arange(len(table))  # those not known to be unreadable
        self.unreadable: list[str] = []
        self.arrays: Arrays = {}
        self.ragged: dict[str, RaggedRows] = {}
        self._undecoded: dict[Picture, Any] = {}
        self.dither_seed: int | None = None  # without one, no image is dithered
        self._dithered = [f.name for f in fields if isinstance(f, Image) and f.dither]
        for field in without_noise(fields):
            if isinstance(field, Sequential):
                self.ragged[field.name] = field.rows(table)
                self.rows = np.arange(len(self.ragged[field.name]))  # a corpus has one a window
                continue
            if not isinstance(field, Picture):
                self.arrays[field.name] = field.encode(table)
                continue
            cells = field.cells(table)
            if isinstance(field, Image) and (ready := field.ready(cells)) is not None:
                self.arrays[field.name] = ready
            else:
                self._undecoded[field] = cells
        for field in fields:
            if isinstance(field, Text) and field.aligned in self.ragged:
                self._check_aligned(field, field.aligned)

    def _check_aligned(self, field: Text, partner: str) -> None:
        own, other = self.ragged[field.name].lengths, self.ragged[partner].lengths
        if (wrong := np.flatnonzero(own != other)).size:
            row = int(wrong[0])
            problem = f"`{field.name}` has {own[row]} tokens, and `{partner}` has {other[row]}"
            raise field.fault(self.table, row, problem, "`aligned` needs one for each place")

    def by_length(self, rows: Rows) -> Rows:
        """Rows of like lengths together, so that their batches hold little padding."""
        lengths = [found.lengths[rows] for found in self.ragged.values()]
        return rows[np.lexsort(lengths)] if lengths else rows

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def decoded(self) -> bool:
        """Whether `arrays` holds every field, so that no file is read again."""
        return not self._undecoded

    def batches(self, groups: Sequence[Rows], skip: bool = False) -> Iterator[tuple[Rows, Arrays]]:
        """Each group of rows as arrays. With `skip`, a bad image goes to `unreadable`."""
        batches = self._batches(groups, skip)
        return self._dither(batches) if self._dithered and self.dither_seed is not None else batches

    def _dither(self, batches: Iterator[tuple[Rows, Arrays]]) -> Iterator[tuple[Rows, Arrays]]:
        random = np.random.default_rng(self.dither_seed)
        for rows, arrays in batches:
            for name in self._dithered:
                white = random.integers(255, size=arrays[name].shape, dtype=np.uint8) < arrays[name]
                arrays[name] = white * np.uint8(255)
            yield rows, arrays

    def _batches(self, groups: Sequence[Rows], skip: bool) -> Iterator[tuple[Rows, Arrays]]:
        if self.decoded:
            yield from ((rows, self._take(rows)) for rows in groups)
            return
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
            ahead = pool.map(self._decode, groups[0]) if len(groups) else iter(())
            for index, rows in enumerate(groups):
                results = list(ahead)
                if index + 1 < len(groups):  # decoded while the caller works on this batch
                    ahead = pool.map(self._decode, groups[index + 1])
                faults = [result for result in results if isinstance(result, Error)]
                if fatal := [f for f in faults if not skip or f.code != "bad-image"]:
                    raise fatal[0]
                self.unreadable += [fault.message for fault in faults]
                if good := [result for result in results if not isinstance(result, Error)]:
                    rows = rows[[not isinstance(result, Error) for result in results]]
                    pictures = {name: np.stack([row[name] for row in good]) for name in good[0]}
                    yield rows, self._take(rows) | pictures

    def in_order(self, size: int, skip: bool = False) -> Iterator[tuple[Rows, Arrays]]:
        """Every row once: in the table's order, or if they are ragged, by length."""
        rows = self.by_length(self.rows)
        return self.batches([rows[i : i + size] for i in range(0, len(rows), size)], skip)

    def scan(self, keep_bytes: int, advance: Callable[[int], object] = int) -> None:
        """Decode every image once, and drop the unreadable. The pixels are kept if they fit."""
        if self.decoded:
            return
        needed = sum(int(np.prod(field.shape)) for field in self._undecoded) * len(self.table)
        kept: Arrays = {}
        readable = []
        for rows, arrays in self.in_order(256, skip=True):
            readable.append(rows)
            advance(len(rows))
            for field in self._undecoded if needed <= keep_bytes else ():
                array = arrays[field.name]
                if field.name not in kept:
                    kept[field.name] = np.zeros((len(self.table), *array.shape[1:]), array.dtype)
                kept[field.name][rows] = array
        if not readable:
            message = (
                f"no image of {self.table.origin} can be read. The first: {self.unreadable[0]}"
            )
            raise Error("bad-image", message)
        self.rows = np.sort(np.concatenate(readable))
        if kept:
            self.arrays |= kept
            self._undecoded = {}

    def _take(self, rows: Rows) -> Arrays:
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        for name, found in self.ragged.items():
            arrays[name], arrays[f"{name}_lengths"] = found.take(rows)
        return arrays

    def _decode(self, row: int) -> Arrays | Error:
        base = self.table.base
        try:
            return {f.name: f.decode(cells[row], base) for f, cells in self._undecoded.items()}
        except Error as error:
            return error


def unreadable_report(messages: Sequence[str], most: int = 10) -> str:
    """Names the images that were left out."""
    noun = "image" if len(messages) == 1 else "images"
    rest = [f"and {len(messages) - most:,} more"] if len(messages) > most else []
    return "\n  ".join([f"left out {len(messages):,} unreadable {noun}:", *messages[:most], *rest])
