"""Decoding each image file once, for all later epochs, runs and processes."""

import errno
import inspect
import math
import os
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import PIL

from . import data
from .cache_folders import CacheFolder
from .progress import bar
from .shards import Lookup, Numbers, Pixels, Shard, write_shard

_SHARD_BYTES = 256 << 20  # the work that a killed process loses
_MOST_SHARDS = 64  # from one filling, as each stays open; a larger set gets larger shards
_MOST_SCRAPS = 16  # shards that are far from full, which small changes leave
_LEAST_ALIVE = 0.75  # the share of a shard's images that must still be wanted
# These may pass while the file stays as it is, so such a file is tried again at each start.
_SYSTEM_FAULTS = tuple(f": {os.strerror(number)}" for number in errno.errorcode)


def stamps_of(cells: Iterable[Any], base: Path) -> Numbers:
    """For each file, a number that changes if it is written, replaced or removed."""

    def stamp(cell: Any) -> int:
        name = str(cell)
        named = zlib.crc32(name.encode(errors="surrogatepass"))
        try:
            found = os.stat(data.file_of(cell, base))
        except (OSError, ValueError):
            return hash((named, zlib.adler32(ascii(name).encode())))
        # The hash of a tuple of whole numbers, unlike a string's, is the same in every process.
        return hash((named, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))

    return np.fromiter(map(stamp, cells), np.int64)


def _settings(field: data.Picture) -> str:
    """All that the pixels depend on, besides the file."""
    unused = ("name", "bind", "target", "labels", "levels", "dither", "black", "white")
    options = {key: value for key, value in field.to_json().items() if key not in unused}
    routine = Path(inspect.getfile(data.Picture))
    sources = [routine.with_name(name).read_bytes() for name in ("pictures.py", "images.py")]
    return repr((options, sources, PIL.__version__))


class ImageCache:
    """The pixels of a field's rows. Making it decodes the files that are new or have changed.

    It raises OSError if there is no room, or the cache cannot be written.
    """

    def __init__(self, field: data.Picture, table: data.Table, split: str) -> None:
        self._field, self._cells, self._base = field, field.cells(table), table.base
        self._shape = (*field.size, *field.shape[:-2])
        self._bytes = math.prod(self._shape)
        origin = Path(table.origin) if os.path.exists(table.origin) else table.base
        role = f"{split} {field.binding(table)}"
        self._folder = CacheFolder(origin.resolve(), role, _settings(field))
        self._faults: dict[int, str] = {}
        stamps = stamps_of(self._cells, table.base)
        wanted, rows = np.unique(stamps, return_index=True)  # rows may share a file
        with self._folder.filling() as shared:
            shards = self._useful_shards(wanted, tidy=not shared)
            for shard in shards:
                self._faults |= shard.faults
            known = [np.fromiter(self._faults, np.int64), *(shard.stamps for shard in shards)]
            missing = np.sort(rows[~np.isin(wanted, np.concatenate(known))])
            with bar(f"caching {split}", len(missing)) as advance:
                shards += self._fill(missing, stamps, advance)
        lost = np.flatnonzero(np.isin(stamps, np.fromiter(self._faults, np.int64)))
        self.faults = {row: self._faults[int(stamps[row])] for row in lost.tolist()}
        self._lookup = Lookup(shards, stamps, self._shape)

    def __call__(self, rows: Numbers) -> Pixels:
        return self._lookup(rows)

    def _useful_shards(self, wanted: Numbers, tidy: bool) -> list[Shard]:
        """`tidy` deletes those with many unwanted images, and scraps. The rest is decoded again."""
        useful = []
        for path in self._folder.path.glob("*.shard"):
            try:
                shard = Shard(path, self._shape)
            except ValueError:
                path.unlink()
                continue
            held = np.append(shard.stamps, np.fromiter(shard.faults, np.int64))
            alive = wanted.take(np.searchsorted(wanted, held), mode="clip") == held
            if alive.sum() > (_LEAST_ALIVE * len(held) if tidy else 0):
                useful.append(shard)
            elif tidy:
                shard.delete()
        scraps = [shard for shard in useful if len(shard.stamps) * self._bytes < _SHARD_BYTES / 4]
        for shard in scraps if tidy and len(scraps) > _MOST_SCRAPS else ():
            useful.remove(shard)
            shard.delete()
        return useful

    def _fill(self, rows: Numbers, stamps: Numbers, advance: Callable[..., None]) -> list[Shard]:
        def images(count: int) -> Iterator[tuple[int, Pixels | str | None]]:
            for row, image in islice(decoded, count):
                stamp = int(stamps[row])
                advance(1)
                if isinstance(image, str):
                    self._faults[stamp] = image
                passing = isinstance(image, str) and image.endswith(_SYSTEM_FAULTS)
                yield stamp, None if passing else image

        each = max(_SHARD_BYTES // self._bytes, len(rows) // _MOST_SHARDS + 1)
        shards: list[Shard] = []
        with closing(data.ahead(self._decode, rows, data.DECODERS, 4 * data.DECODERS)) as decoded:
            try:
                for left in range(len(rows), 0, -each):
                    self._folder.make_room(left * self._bytes)
                    path = self._folder.path / f"{uuid.uuid4().hex}.shard"
                    write_shard(path, images(each))
                    shards.append(Shard(path, self._shape))
            except OSError:
                for shard in shards:  # checkpoints need the room more than half a cache does
                    shard.delete()
                raise
        return shards

    def _decode(self, row: int) -> tuple[int, Pixels | str]:
        try:
            return row, self._field.decode(self._cells[row], self._base)
        except data.Error as error:
            if error.code != "bad-image":
                raise
            return row, error.message
