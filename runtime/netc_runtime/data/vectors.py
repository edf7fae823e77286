"""Word vectors in the text formats of word2vec and GloVe."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .text import normalise

_HINT = "each line is a word and its numbers, in UTF-8; word2vec's binary format is not read"


def _numbers(cells: list[str], path: Path, line: int) -> NDArray[np.float32]:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(cells, np.float32)
    except ValueError:
        vector = np.array(np.nan, np.float32)
    if not np.isfinite(vector).all():
        raise Error("bad-data", f"{path}, line {line}: these are not all finite numbers", _HINT)
    return vector


def read_vectors(
    path: Path, vocabulary: Sequence[str], size: int, lower: bool
) -> dict[int, NDArray[np.float32]]:
    """By token id. The file is read a line at a time, as it may hold gigabytes."""
    if not path.is_file():
        raise Error("no-data", f"there is no file of word vectors at {path}")
    ids = {token: index for index, token in enumerate(vocabulary)}
    found: dict[int, NDArray[np.float32]] = {}
    exact, first = set(), True
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            try:
                line = raw.decode("utf-8-sig").rstrip().replace("\t", " ")
            except UnicodeDecodeError:
                message = f"{path}, line {number}: the text is not UTF-8"
                raise Error("bad-data", message, _HINT) from None
            if not line or (number == 1 and re.fullmatch(rf"\d+ {size}", line)):  # word2vec's head
                continue
            word, _, rest = line.partition(" ")
            token = normalise(word, lower)
            if token not in ids and not first:
                continue
            cells = rest.split()
            if len(cells) > size and not first and not re.fullmatch(r"-?\d*\.\d\S*", cells[0]):
                continue  # a phrase, such as `. . .` in GloVe
            if len(cells) != size:
                count = cells[0] if number == 1 and re.fullmatch(r"\d+ \d+", line) else len(cells)
                message = f"{path}, line {number}: vectors of {count} numbers, and `size` is {size}"
                raise Error("bad-data", message, _HINT)
            first = False
            # `The` stands in for `the`, until the file gives `the` itself.
            if token in ids and token not in exact and (word == token or ids[token] not in found):
                found[ids[token]] = _numbers(cells, path, number)
                exact |= {token} if word == token else set()
    if not found:
        raise Error("bad-data", f"{path} has a vector for none of the vocabulary's tokens", _HINT)
    return found
