"""Word vectors in the text formats of word2vec and GloVe."""

import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .limits import MOST_CELL
from .text import normalise

_HINT = "each line is a word and its numbers, in UTF-8; word2vec's binary format is not read"
_DECIMAL = re.compile(r"-?\d*\.\d\S*")

type Line = tuple[int, str, str]  # its number, its word, and the rest


def _fault(path: Path, line: int, problem: str) -> Error:
    return Error("bad-data", f"{path}, line {line}: {problem}", _HINT)


def _lines(path: Path) -> Iterator[Line]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(MOST_CELL + 1), ""), 1):
            if len(line) > MOST_CELL:
                raise _fault(path, number, f"it has more than {MOST_CELL:,} characters")
            try:
                line.encode()
            except UnicodeEncodeError:
                raise _fault(path, number, "the text is not UTF-8") from None
            word, _, rest = line.replace("\t", " ").strip(" \n").partition(" ")
            if word:
                yield number, word, rest


def _vector_lines(path: Path, size: int) -> Iterator[Line]:
    """Without word2vec's first line, which counts the words and the numbers of each."""
    lines = _lines(path)
    for number, word, rest in itertools.islice(lines, 1):
        is_header = word.isdecimal() and rest.isdecimal() and len(rest) < 10
        if (found := int(rest) if is_header else len(rest.split())) != size:
            raise _fault(path, number, f"vectors of {found} numbers, and `size` is {size}")
        if not is_header:
            yield number, word, rest
    yield from lines


def _numbers(cells: list[str], size: int, path: Path, line: int) -> NDArray[np.float32]:
    if len(cells) != size:
        raise _fault(path, line, f"{len(cells)} numbers, and the lines above have {size}")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(cells, np.float32)
    except ValueError:
        vector = np.array(np.nan, np.float32)
    if not np.isfinite(vector).all():
        raise _fault(path, line, "these are not all finite numbers")
    return vector


def read_vectors(
    path: Path, vocabulary: Sequence[str], size: int, lower: bool
) -> dict[int, NDArray[np.float32]]:
    """By token id. The file is read a line at a time, as it may hold gigabytes."""
    if not path.is_file():
        raise Error("no-data", f"there is no file of word vectors at {path}")
    wanted = {token: index for index, token in enumerate(vocabulary)}
    found: dict[int, NDArray[np.float32]] = {}
    for number, word, rest in _vector_lines(path, size):
        if (index := wanted.get(token := normalise(word, lower))) is None:
            continue
        cells = rest.split()
        if len(cells) > size and not _DECIMAL.fullmatch(cells[0]):
            continue  # a phrase, such as `. . .` in GloVe
        if word == token:
            del wanted[token]
        # `The` stands in for `the`, until the file gives `the` itself.
        if word == token or index not in found:
            found[index] = _numbers(cells, size, path, number)
    if not found:
        raise Error("bad-data", f"{path} has a vector for none of the vocabulary's tokens", _HINT)
    return found
