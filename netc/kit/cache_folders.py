"""The folders of the image cache: who uses each, and which to delete."""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from . import data
from .progress import say

_VARIANTS = 3  # settings that are kept for one split
_IDLE_SECONDS = 30 * 24 * 3600
_SPARE = 4 << 30  # bytes left for checkpoints, and for everything else on the disk


def _digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()[:12]


def _in_use(folder: Path) -> bool:
    """Also clears away the claims of processes that have ended."""
    for claim in folder.glob("*.claim"):
        try:
            with FileLock(claim, timeout=0):
                pass
        except Timeout:
            return True
        claim.unlink(missing_ok=True)
    return False


class CacheFolder:
    """Holds the images of one split with one set of settings, and stays while this object lives."""

    def __init__(self, source: Path, split: str, settings: str) -> None:
        self._root = data.cache_folder() / "images"
        if self._root.resolve().is_relative_to(source):
            raise OSError("it lies in the data's folder")
        self._root.mkdir(0o700, parents=True, exist_ok=True)  # the images may be private
        self._source, self._family = source, _digest(f"{source}\n{split}")
        self.path = self._root / f"{self._family}-{_digest(settings)}"
        self._tidying = FileLock(self._root / "tidying.lock")
        self._claim = FileLock(self.path / f"{uuid.uuid4().hex}.claim", thread_local=False)

    @contextmanager
    def filling(self) -> Iterator[bool]:
        """For one process at a time. Yields whether others are reading from the folder.

        The system frees the locks of a process that is killed.
        """
        lock = FileLock(self.path.with_suffix(".lock"))
        try:
            lock.acquire(timeout=2)
        except Timeout:
            say("waiting for another process that reads the same images")
            lock.acquire()
        try:
            with self._tidying:
                self.path.mkdir(exist_ok=True)
                shared = _in_use(self.path)
                self._claim.acquire()
                self._drop_stale()
                if not (self.path / "source").exists():
                    with data.replacing(self.path / "source") as scratch:
                        scratch.write_bytes(os.fsencode(self._source))
                (self.path / "source").touch()
            for leftover in self.path.glob(".*.partial"):
                leftover.unlink()
            yield shared
        finally:
            lock.release()

    def make_room(self, size: int) -> None:
        """For that many more bytes. Idle folders go, oldest first, but only if that is enough."""
        wanted = size + min(size, _SPARE)
        with self._tidying:
            free = shutil.disk_usage(self.path).free
            if free >= wanted:
                return
            idle = [folder for folder in self._others() if not _in_use(folder)]
            sizes = [sum(file.stat().st_size for file in folder.iterdir()) for folder in idle]
            if free + sum(sizes) < wanted:
                raise OSError(f"it needs {wanted / 1e9:.3g} GB, and {free / 1e9:.3g} are free")
            while free < wanted:
                _delete(idle.pop())
                free += sizes.pop()

    def _others(self) -> list[Path]:
        """The most recently used first."""
        others = [path for path in self._root.glob("*-*") if path.is_dir() and path != self.path]
        return sorted(others, key=_last_use, reverse=True)

    def _drop_stale(self) -> None:
        others = self._others()
        surplus = [path for path in others if path.name.startswith(self._family)][_VARIANTS - 1 :]
        for folder in others:
            old = time.time() - _last_use(folder) > _IDLE_SECONDS
            stale = old or folder in surplus or not os.path.exists((folder / "source").read_bytes())
            if stale and not _in_use(folder):
                _delete(folder)


def _delete(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # Windows refuses if another process has just opened it
        folder.with_suffix(".lock").unlink()


def _last_use(folder: Path) -> float:
    with suppress(FileNotFoundError):
        return (folder / "source").stat().st_mtime
    return 0
