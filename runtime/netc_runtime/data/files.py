"""Reading text, listing folders and replacing files without ever leaving half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import Error

_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "__pycache__", "@eadir"}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "netc"


def flush(path: Path) -> None:
    """Wait until a file is on the disk. A rename can get there first, if the power fails."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends without an error.

    It is flushed first if it is to be `durable`, or if an earlier file would be lost with it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        if durable or path.exists():
            flush(scratch)
        scratch.chmod(mode)  # safetensors makes its files private, whatever the umask
        os.replace(scratch, path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        # A file name that is not UTF-8 reaches Python with surrogates in it.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def read_text(path: Path, encoding: str) -> str:
    raw = path.read_bytes()
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise Error("bad-data", f"`{encoding}` is not an encoding that Python knows") from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
    else:
        if "\0" not in text[:4]:  # UTF-16 of plain letters is also valid UTF-8
            return text.removeprefix("\ufeff")
        line = 1
    raise Error(
        "bad-data",
        f"{path}, line {line}: the text is not {encoding}",
        "save the file as UTF-8, or name its encoding with the `data.encoding` key or "
        "--encoding, such as cp1252 or utf-16",
    )


def read_lines(path: Path, encoding: str) -> list[str]:
    """Only "\\n" and "\\r" end a line: Latin-1 text may hold other separators."""
    text = read_text(path, encoding).replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined end to end have a BOM where each began.
    return text.replace("\n\ufeff", "\n").removesuffix("\n").split("\n") if text else []


def filled_lines(path: Path, encoding: str) -> dict[int, str]:
    """By their numbers."""
    lines = enumerate(read_lines(path, encoding), 1)
    return {number: line for number, line in lines if line.strip()}


def file_of(cell: object, base: Path) -> str:
    """The path in a cell, which may have been written on Windows."""
    return os.path.join(base, str(cell).replace("\\", "/"))


def is_clutter(name: str) -> bool:
    """Whether operating systems and editors leave such files behind."""
    return name.startswith(".") or name.lower() in _CLUTTER


def entries(folder: Path) -> list[os.DirEntry[str]]:
    """What a folder holds, by name, without the clutter."""
    with os.scandir(folder) as found:
        kept = [entry for entry in found if not is_clutter(entry.name)]
    return sorted(kept, key=lambda entry: entry.name)
