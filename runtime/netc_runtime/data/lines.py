"""Plain text files: labelled lines, line-aligned parallel files, and one long corpus.

Their names follow no one convention, so the network's inputs say which of these a path holds.
"""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from .arrays import SPLIT_NAMES
from .errors import Error, listing
from .fields import Class, Field
from .files import entries, read_text
from .sequences import Text
from .table import Table

_NOTES = re.compile(r"(readme|licen[cs]e|notice|changelog)\b|.*\.(md|ya?ml|py)$", re.IGNORECASE)
_MANY_LABELS = 20


def takes_lines(fields: Sequence[Field]) -> bool:
    kinds = sorted(field.kind for field in fields)
    return kinds == ["class", "text"] or set(kinds) == {"text"}


def files_at(path: Path) -> list[Path]:
    """A file, the files in a folder, or those whose names start as the path's last part does."""
    if path.is_file():
        return [path]
    folder, start = (path, "") if path.is_dir() else (path.parent, path.name)
    pattern = re.compile(re.escape(start) + "[._-]" * bool(start and start[-1] not in "._-"))
    found = [entry for entry in entries(folder) if entry.is_file()] if folder.is_dir() else []
    return [Path(e.path) for e in found if pattern.match(e.name) and not _NOTES.match(e.name)]


def read_lines(path: Path, encoding: str) -> list[str]:
    """Each with its "\\n". Only line ends count: Latin-1 text may hold other separators."""
    lines = list(io.StringIO(read_text(path, encoding), newline=None))
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            hint = "if it is UTF-16, say so with the `data.encoding` key or --encoding"
            raise Error("bad-data", f"{path}, line {number}: this is not {encoding} text", hint)
    return lines


def _filled_lines(path: Path, encoding: str) -> dict[int, str]:
    lines = enumerate(read_lines(path, encoding), 1)
    return {number: line.removesuffix("\n") for number, line in lines if line.strip()}


def _table(path: Path, columns: dict[str, list[str]], numbers: Sequence[int]) -> Table:
    files = dict.fromkeys(columns, path)
    return Table(str(path), columns, path.parent, list(numbers), named=False, files=files)


def _labelled(path: Path, text: Field, label: Field, encoding: str) -> Table:
    lines = _filled_lines(path, encoding)
    # A label that ends at a tab may hold spaces.
    mark = "\t" if all("\t" in line for line in lines.values()) else None
    parts = [[*line.strip().split(mark, 1), ""] for line in lines.values()]
    labels = [first.removeprefix("__label__") for first, *_ in parts]
    if len(set(labels)) > max(len(labels) // 2, _MANY_LABELS):
        message = f"{path}: the lines start with {len(set(labels)):,} different words, not a label"
        raise Error("bad-data", message, "write `LABEL text` on each line, or give a CSV file")
    return _table(path, {text.name: [part[1] for part in parts], label.name: labels}, list(lines))


def _corpus(paths: Sequence[Path], text: Field, encoding: str) -> Table:
    lines = [line for path in paths for line in read_lines(path, encoding)]
    origin = paths[0] if len(paths) == 1 else paths[0].parent
    return Table(str(origin), {text.name: lines}, named=False, continuous=True)


def _tabbed(path: Path, fields: Sequence[Field], encoding: str) -> Table:
    rows = {number: line.split("\t") for number, line in _filled_lines(path, encoding).items()}
    for number, cells in rows.items():
        if len(cells) < len(fields):
            names = listing(field.name for field in fields)
            hint = f"for parallel files, end their names in {listing(map(_ending, fields))}"
            message = f"{path}, line {number}: {names} need a tab between them"
            raise Error("bad-data", message, f"{hint}, or name their endings in `data.bind`")
    columns = {f.name: [cells[i] for cells in rows.values()] for i, f in enumerate(fields)}
    return _table(path, columns, list(rows))


def _ending(field: Field) -> str:
    return f".{field.bind if isinstance(field.bind, str) else field.name}"


def _parallel(stem: Path, fields: Sequence[Field], encoding: str) -> Table:
    files = {f.name: stem.with_name(stem.name + _ending(f)) for f in fields}
    columns = {}
    for name, path in sorted(files.items()):
        if not path.is_file():
            raise Error("no-data", f"{path}, which holds the lines of `{name}`, does not exist")
        columns[name] = [line.removesuffix("\n") for line in read_lines(path, encoding)]
    short, *_, long = sorted(columns, key=lambda name: len(columns[name]))
    count = len(columns[short])
    if any(line.strip() for lines in columns.values() for line in lines[count:]):
        raise Error(
            "bad-data",
            f"{files[long]}, line {count + 1}: it has no partner, as {files[short]} has "
            f"{count:,} lines and this file {len(columns[long]):,}",
            "parallel files need one line each for every example, in the same order",
        )
    kept = [i for i in range(count) if any(lines[i].strip() for lines in columns.values())]
    columns = {name: [lines[i] for i in kept] for name, lines in columns.items()}
    return Table(str(stem), columns, stem.parent, [i + 1 for i in kept], named=False, files=files)


def _by_split(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """By a word in each name, as in TREC.train.all. Where some have one, the rest are not data."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        words = re.split(r"[^a-z]+", path.name.lower())
        if split := next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None):
            found.setdefault(split, []).append(path)
    return found if found and len(paths) > 1 else {"train": list(paths)}


def read_texts(paths: Sequence[Path], fields: Sequence[Field], encoding: str) -> dict[str, Table]:
    texts = [field for field in fields if isinstance(field, Text)]
    label = next((field for field in fields if isinstance(field, Class)), None)
    endings = tuple(map(_ending, texts))
    named = [path for path in paths if path.name.endswith(endings)]
    parallel = len(texts) > 1 and bool(named)
    if parallel:
        paths = list(dict.fromkeys(path.with_suffix("") for path in named))
    elif named and not label:  # one side of parallel files
        paths = named

    def read(split: str, found: list[Path]) -> Table:
        if len(fields) == 1 and texts[0].window:
            return _corpus(found, texts[0], encoding)
        if len(found) > 1:
            message = f"several files could be the `{split}` split: {listing(found)}"
            hint = "give one file, or the start that the names of one set share, such as data/TREC"
            more = f"; parallel files end in {listing(endings)}" * (len(texts) > 1)
            raise Error("bad-data", message, hint + more)
        if label:
            return _labelled(found[0], texts[0], label, encoding)
        if len(texts) > 1:
            return (_parallel if parallel else _tabbed)(found[0], texts, encoding)
        lines = _filled_lines(found[0], encoding)
        return _table(found[0], {texts[0].name: list(lines.values())}, list(lines))

    return {split: read(split, found) for split, found in _by_split(paths).items()}
