"""Which files a spec was read from, and whether they have changed since."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

type Stamps = dict[Path, tuple[int, ...]]
_READ: ContextVar[Stamps | None] = ContextVar("read", default=None)


def _stamp(path: Path) -> tuple[int, ...]:
    """By path, and not by open file: many editors save by renaming a new file over the old."""
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def stamps(paths: Iterable[Path]) -> Stamps:
    return {path: _stamp(path) for path in paths}


def about_to_read(path: Path) -> None:
    if (read := _READ.get()) is not None:
        read.setdefault(path, _stamp(path))


@contextmanager
def recording() -> Iterator[Stamps]:
    """Collects each file that is read or looked for in the block, as it was just before."""
    read: Stamps = {}
    token = _READ.set(read)
    try:
        yield read
    finally:
        _READ.reset(token)
