"""Cutting a large batch into pieces, for a CPU's cache or to overlap a GPU's copies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Tensors = dict[str, Any]  # NumPy arrays, or tensors on a GPU

PIECE_BYTES = 16 << 20
_MOST_ROWS = 4096


def most_rows(row_bytes: int) -> int:
    """A power of two, which divides the usual batch sizes."""
    rows = min(max(PIECE_BYTES // max(row_bytes, 1), 1), _MOST_ROWS)
    return 1 << (rows.bit_length() - 1)


def total_bytes(feed: Tensors) -> int:
    return sum(getattr(tensor, "nbytes", 0) for tensor in feed.values())


@dataclass(frozen=True)
class Pieces:
    """All have one size, as cuDNN plans anew when a shape changes. The last may repeat rows."""

    rows: int
    count: int

    @staticmethod
    def of(feed: Tensors) -> "Pieces":
        rows = next(iter(feed.values())).shape[0]
        return Pieces.at_most(rows, most_rows(total_bytes(feed) // rows))

    @staticmethod
    def at_most(rows: int, size: int) -> "Pieces":
        return Pieces(rows, -(-rows // size))

    @property
    def size(self) -> int:
        return -(-self.rows // self.count)

    def cut(self, feed: Tensors) -> Iterator[Tensors]:
        for number in range(self.count):
            start = min(number * self.size, self.rows - self.size)
            yield {name: tensor[start : start + self.size] for name, tensor in feed.items()}

    def join(self, results: Sequence[Tensors], concatenate: Callable[[Any], Any]) -> Tensors:
        *rest, last = results
        if not rest:
            return last
        repeated = self.count * self.size - self.rows
        return {
            name: concatenate([*(result[name] for result in rest), last[name][repeated:]])
            for name in last
        }
