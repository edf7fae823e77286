"""The files of the image cache. Each appears whole or not at all, and never changes.

A shard holds images of one shape, back to back; a stamp for each; JSON that names the files that
could not be decoded; and last, the number of images and the length of that JSON.
"""

import json
import math
import mmap
import os
import struct
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import data

type Numbers = NDArray[np.int64]
type Pixels = NDArray[np.uint8]

_END = struct.Struct("<QQ")
_STAMP = np.dtype("<i8")


def write_shard(path: Path, images: Iterable[tuple[int, Pixels | str | None]]) -> None:
    """Each stamp comes with its pixels, why it has none, or None if that is not worth keeping."""
    stamps, faults = [], {}
    # A full disk fails `write` with an error; writing through a mapping would end in SIGBUS.
    with data.replacing(path) as scratch, scratch.open("wb") as file:
        for stamp, image in images:
            if isinstance(image, str):
                faults[stamp] = image
            elif image is not None:
                file.write(image.tobytes())
                stamps.append(stamp)
        text = json.dumps(faults).encode()
        file.write(np.array(stamps, _STAMP).tobytes() + text + _END.pack(len(stamps), len(text)))
        file.flush()
        os.fsync(file.fileno())


class Shard:
    """It stays readable if its file is deleted. Opening a damaged one raises ValueError."""

    def __init__(self, path: Path, shape: tuple[int, ...]) -> None:
        self.path, self._shape, self._bytes = path, shape, math.prod(shape)
        self._file = file = path.open("rb")
        self._close = weakref.finalize(self, file.close)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _END.size, 0))
        count, length = _END.unpack(file.read().rjust(_END.size))
        if size != count * (self._bytes + _STAMP.itemsize) + length + _END.size:
            self._close()
            raise ValueError(f"{path} is not whole")
        file.seek(count * self._bytes)
        self.stamps: Numbers = np.frombuffer(file.read(count * _STAMP.itemsize), _STAMP)
        self.faults = {int(stamp): why for stamp, why in json.loads(file.read(length)).items()}

    def delete(self) -> None:
        self._close()
        self.path.unlink(missing_ok=True)

    def take(self, slots: Numbers) -> Pixels:
        """Mapped only for this call, as every page that a mapping has touched stays resident."""
        size = len(self.stamps) * self._bytes
        if os.fstat(self._file.fileno()).st_size < size:
            hint = "run again with --resume, which decodes its images anew"
            raise data.Error("io", f"{self.path} was cut short during training", hint)
        mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
        if hasattr(mmap, "MADV_WILLNEED"):  # all are asked for at once, and no neighbours
            for start in (slots * self._bytes).tolist():
                before = start % mmap.PAGESIZE
                mapped.madvise(mmap.MADV_WILLNEED, start - before, before + self._bytes)
        return np.frombuffer(mapped, np.uint8).reshape(-1, *self._shape).take(slots, 0)


class Lookup:
    """Where in some shards each row's image lies. `stamps` has one for each row."""

    def __init__(self, shards: Sequence[Shard], stamps: Numbers, shape: tuple[int, ...]) -> None:
        self._shards, self._shape = shards, shape
        self._starts = np.cumsum([0, *(len(shard.stamps) for shard in shards)])
        held = np.concatenate([stamps[:0], *(shard.stamps for shard in shards)])
        order = np.argsort(held)
        self._places = np.append(order, 0)[np.searchsorted(held[order], stamps)]

    def __call__(self, rows: Numbers) -> Pixels:
        places = self._places[rows]
        homes = np.searchsorted(self._starts, places, "right") - 1
        pixels = np.empty((len(rows), *self._shape), np.uint8)
        for home in np.unique(homes):
            here = homes == home
            pixels[here] = self._shards[home].take(places[here] - self._starts[home])
        return pixels
