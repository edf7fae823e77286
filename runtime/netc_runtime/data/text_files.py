"""Which plain text files a path means, and which layout they are in.

Their names follow no one convention, so the network's inputs say what a file holds.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from . import lines
from .arrays import SPLIT_NAMES
from .corpus import as_corpus, windowed
from .errors import Error, listing
from .fields import Class, Field
from .files import entries, read_lines
from .sequences import Text
from .table import Table

_NOTES = re.compile(r"(readme|licen[cs]e|notice|changelog)\b|.*\.(md|ya?ml|py)$", re.IGNORECASE)


def takes_lines(fields: Sequence[Field]) -> bool:
    kinds = sorted(field.kind for field in fields)
    return kinds == ["class", "text"] or set(kinds) == {"text"}


def files_at(path: Path) -> list[Path]:
    """A file, the files in a folder, or those whose names start as the path's last part does."""
    if path.is_file():
        return [path]
    folder, start = (path, "") if path.is_dir() else (path.parent, path.name)
    found = entries(folder) if folder.is_dir() else []
    if not start and any(e.is_dir() and e.name.lower() in SPLIT_NAMES for e in found):
        return []  # the data lies deeper
    whole_word = "[._-]" if start and start[-1] not in "._-" else ""
    pattern = re.compile(re.escape(start) + whole_word)
    return [
        Path(entry.path)
        for entry in found
        if entry.is_file() and pattern.match(entry.name) and not _NOTES.match(entry.name)
    ]


def _split_of(path: Path) -> str | None:
    """By a word in the name, as in TREC.train.all."""
    words = re.split(r"[^a-z]+", path.name.lower())
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def _by_split(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """Where some of several files are named as splits, the rest are not data."""
    found: dict[str, list[Path]] = {}
    for path in paths:
        if split := _split_of(path):
            found.setdefault(split, []).append(path)
    return found if found and len(paths) > 1 else {"train": list(paths)}


def _read_corpus(paths: Sequence[Path], text: Text, encoding: str) -> dict[str, Table]:
    marked = [path for path in paths if _split_of(path)]
    if marked and (rest := [path.name for path in paths if not _split_of(path)]):
        raise Error(  # night-train.txt may be one book of many
            "bad-data",
            f"{marked[0]} is named as the `{_split_of(marked[0])}` split, and {listing(rest)} "
            "as none",
            "put train, val or test in the name of every file of a corpus, or of none",
        )
    return {
        split: as_corpus(
            str(found[0].parent if found[1:] else found[0]),
            text,
            (line for path in found for line in read_lines(path, encoding)),
        )
        for split, found in _by_split(paths).items()
    }


def read_texts(paths: Sequence[Path], fields: Sequence[Field], encoding: str) -> dict[str, Table]:
    # The answers come last, whichever order training and evaluation list the inputs in.
    texts = sorted((f for f in fields if isinstance(f, Text)), key=lambda text: text.is_answer)
    label = next((field for field in fields if isinstance(field, Class)), None)
    endings = [f".{lines.heading(text)}" for text in texts]
    stems = {
        path: path.with_name(path.name.removesuffix(ending))
        for path in paths
        for ending in endings
        if path.name.endswith(ending) and path.name != ending
    }
    parallel = len(texts) > 1 and bool(stems)
    if parallel:
        paths = list(dict.fromkeys(stems.values()))
    elif stems and not label:  # one side of parallel files
        paths = list(stems)
    if text := windowed(fields):
        return _read_corpus(paths, text, encoding)

    def read(split: str, found: list[Path]) -> Table:
        if len(found) > 1:
            message = f"several files could be the `{split}` split: {listing(found)}"
            hint = "give one file, or the start that the names of one set share, such as data/TREC"
            more = f"; parallel files end in {listing(endings)}" * (len(texts) > 1)
            raise Error("bad-data", message, hint + more)
        if label:
            return lines.read_labelled(found[0], texts[0], label, encoding)
        if len(texts) > 1:
            reader = lines.read_parallel if parallel else lines.read_tabbed
            return reader(found[0], texts, encoding)
        return lines.read_single(found[0], texts[0], encoding)

    return {split: read(split, found) for split, found in _by_split(paths).items()}
