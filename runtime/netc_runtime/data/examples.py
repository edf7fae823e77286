"""A table's rows as arrays, with images decoded on several threads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from timeit import timeit
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .fields import Field, without_noise
from .pictures import Image, Picture
from .sequences import RaggedRows, Sequential, Text
from .table import Table
from .threads import DECODERS, ahead

type Arrays = dict[str, NDArray[Any]]
type Rows = NDArray[np.int64]
type Reader = Callable[[Rows], NDArray[np.uint8]]
_READERS = 4  # batches that are on their way from the disk
_LEAST_TO_TIME, _AT_ONCE = 128, 450e-6  # rows in a batch; seconds for one


class Examples:
    def __init__(self, fields: Sequence[Field], table: Table) -> None:
        self.table = table
        self.rows: Rows = np.arange(len(table))  # those not known to be unreadable
        self.unreadable: list[str] = []
        self.arrays: Arrays = {}
        self.ragged: dict[str, RaggedRows] = {}
        self.undecoded: dict[Picture, Any] = {}  # the cells of fields that are decoded when read
        self._stored: dict[str, Reader] = {}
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
                self.undecoded[field] = cells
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
    def decoded_bytes(self) -> int:
        """What the pixels of `undecoded` would take."""
        return sum(int(np.prod(field.shape)) for field in self.undecoded) * len(self.table)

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
        if self.undecoded:
            yield from self._decoded(groups, skip)
        elif self._stored:
            yield from zip(groups, ahead(self._take, groups, _READERS, _READERS), strict=True)
        else:
            yield from zip(groups, map(self._take, groups), strict=True)

    def _decoded(self, groups: Sequence[Rows], skip: bool) -> Iterator[tuple[Rows, Arrays]]:
        def batch(rows: Rows) -> tuple[Rows, Arrays, list[Error]]:
            results = list((map if alone else pool.map)(self._decode, rows))
            faults = [result for result in results if isinstance(result, Error)]
            good = [result for result in results if not isinstance(result, Error)]
            rows = rows[[not isinstance(result, Error) for result in results]]
            if not good:
                return rows, {}, faults
            pictures = {name: np.stack([row[name] for row in good]) for name in good[0]}
            return rows, self._take(rows) | pictures, faults

        alone = bool(groups) and self._decodes_at_once(groups[0])
        batches = ahead(batch, groups, 1 if alone else 2, 2)
        with ThreadPoolExecutor(DECODERS) as pool, closing(batches):
            for rows, arrays, faults in batches:
                if fatal := [f for f in faults if not skip or f.code != "bad-image"]:
                    raise fatal[0]
                self.unreadable += [fault.message for fault in faults]
                if len(rows):
                    yield rows, arrays

    def _decodes_at_once(self, rows: Rows) -> bool:
        """Then most of the work holds Python's lock, and threads would only queue for it."""
        if len(rows) < _LEAST_TO_TIME:
            return False
        return min(timeit(partial(self._decode, row), number=1) for row in rows[:3]) < _AT_ONCE

    def in_order(self, size: int, skip: bool = False) -> Iterator[tuple[Rows, Arrays]]:
        """Every row once: in the table's order, or if they are ragged, by length."""
        rows = self.by_length(self.rows)
        return self.batches([rows[i : i + size] for i in range(0, len(rows), size)], skip)

    def scan(self, keep_bytes: int, advance: Callable[[int], object] = int) -> None:
        """Decode every image once, and drop the unreadable. The pixels are kept if they fit."""
        if not self.undecoded:
            return
        kept: Arrays = {}
        readable = []
        for rows, arrays in self.in_order(256, skip=True):
            readable.append(rows)
            advance(len(rows))
            for field in self.undecoded if self.decoded_bytes <= keep_bytes else ():
                array = arrays[field.name]
                if field.name not in kept:
                    kept[field.name] = np.zeros((len(self.table), *array.shape[1:]), array.dtype)
                kept[field.name][rows] = array
        self._keep(np.sort(np.concatenate([self.rows[:0], *readable])))
        if kept:
            self.arrays |= kept
            self.undecoded = {}

    def read_from(self, field: Picture, pixels: Reader, faults: Mapping[int, str]) -> None:
        """Take a field from where it lies decoded, and drop the rows that are not there."""
        del self.undecoded[field]
        self._stored[field.name] = pixels
        lost = np.isin(self.rows, list(faults))
        self.unreadable += [faults[row] for row in self.rows[lost]]
        self._keep(self.rows[~lost])

    def _keep(self, readable: Rows) -> None:
        if not len(readable):
            message = f"no image of {self.table.origin} can be read"
            raise Error("bad-image", f"{message}. The first: {self.unreadable[0]}")
        self.rows = readable

    def _take(self, rows: Rows) -> Arrays:
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        for name, found in self.ragged.items():
            arrays[name], arrays[f"{name}_lengths"] = found.take(rows)
        return arrays | {name: pixels(rows) for name, pixels in self._stored.items()}

    def _decode(self, row: int) -> Arrays | Error:
        base = self.table.base
        try:
            return {f.name: f.decode(cells[row], base) for f, cells in self.undecoded.items()}
        except Error as error:
            return error


def unreadable_report(messages: Sequence[str], most: int = 10) -> str:
    """Names the images that were left out."""
    noun = "image" if len(messages) == 1 else "images"
    rest = [f"and {len(messages) - most:,} more"] if len(messages) > most else []
    return "\n  ".join([f"left out {len(messages):,} unreadable {noun}:", *messages[:most], *rest])
