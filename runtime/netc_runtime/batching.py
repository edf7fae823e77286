"""Which rows are worth running together."""

import math

import numpy as np

from .contract import Contract
from .data import Examples, Image, Picture, Text
from .data.examples import Rows

_BYTES = 8 << 20  # of input: about 50 photographs, or thousands of table rows
_ROWS = 256
_DRAWN_IMAGES = 64  # with more, a decoder's memory no longer fits in the cache
_PLACES = 8192  # of sequences, padding included
_TOKEN_SCORES = 1 << 25  # where an output scores a whole vocabulary at each place


def _most_rows(contract: Contract, examples: Examples) -> int:
    row_bytes = sum(array[0].nbytes for array in examples.arrays.values())
    row_bytes += sum(math.prod(f.shape) for f in contract.given if isinstance(f, Picture))
    most = _DRAWN_IMAGES if isinstance(contract.generated, Image) else _ROWS
    return min(max(_BYTES // max(row_bytes, 1), 1), most)


def _most_places(contract: Contract) -> int:
    targets = (contract.target_of(o) for o in contract.outputs if o.form != "generated")
    sizes = [target.size or 1 for target in targets if isinstance(target, Text)]
    return min(_PLACES, _TOKEN_SCORES // max(sizes, default=1))


def batch_rows(contract: Contract, examples: Examples) -> list[Rows]:
    """Sequences come in the order of their lengths."""
    if len(examples) == 1:
        return [examples.rows]
    most_rows, most_places = _most_rows(contract, examples), _most_places(contract)
    rows, groups = examples.by_length(examples.rows), []
    while len(rows):
        group = rows[:most_rows]
        for found in examples.ragged.values():
            places = np.maximum.accumulate(found.lengths[group]) * np.arange(1, len(group) + 1)
            group = group[: max(np.count_nonzero(places <= most_places), 1)]
        groups.append(group)
        rows = rows[len(group) :]
    return groups
