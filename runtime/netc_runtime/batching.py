"""Which rows are worth running together."""

import math
from collections.abc import Iterator

import numpy as np

from .contract import Contract
from .data import Examples, Image, Picture, Text
from .data.examples import Rows

_BYTES = 8 << 20  # of input: about 50 photographs, or thousands of table rows
_ROWS = 256
_DRAWN_IMAGES = 64  # with more, a decoder's memory no longer fits in the cache
_PLACES = 8192  # of sequences, padding included
_TOKEN_SCORES = 1 << 25  # where an output scores a whole vocabulary at each place
_WINDOW = 8192  # rows that are sorted by length together, and whose results wait for each other


def _most_rows(contract: Contract, examples: Examples) -> int:
    row_bytes = sum(array[0].nbytes for array in examples.arrays.values())
    row_bytes += sum(math.prod(f.shape) for f in contract.given if isinstance(f, Picture))
    most = _DRAWN_IMAGES if isinstance(contract.generated, Image) else _ROWS
    return min(max(_BYTES // max(row_bytes, 1), 1), most)


def _most_places(contract: Contract) -> int:
    targets = (contract.target_of(o) for o in contract.outputs if o.form != "generated")
    sizes = [target.size or 1 for target in targets if isinstance(target, Text)]
    return min(_PLACES, _TOKEN_SCORES // max(sizes, default=1))


def _by_length(contract: Contract, examples: Examples, window: Rows) -> Iterator[Rows]:
    most_rows, most_places = _most_rows(contract, examples), _most_places(contract)
    rows = examples.by_length(window)
    while len(rows):
        group = rows[:most_rows]
        for found in examples.ragged.values():
            places = np.maximum.accumulate(found.lengths[group]) * np.arange(1, len(group) + 1)
            group = group[: max(np.count_nonzero(places <= most_places), 1)]
        yield group
        rows = rows[len(group) :]


def window_of(rows: Rows) -> int:
    """Every row of an earlier window runs before this batch."""
    return int(rows[0]) // _WINDOW


def batch_rows(contract: Contract, examples: Examples) -> list[Rows]:
    """Within a window, sequences come in the order of their lengths."""
    rows = examples.rows
    if len(rows) == 1:
        return [rows]
    starts = (np.flatnonzero(np.diff(rows // _WINDOW)) + 1).tolist() if examples.ragged else []
    return [
        group
        for window in np.split(rows, starts)
        for group in _by_length(contract, examples, window)
    ]
