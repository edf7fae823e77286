"""How large and deep data may be. Each limit is far above real use."""

from .errors import Error

MOST_CELL = 1 << 24  # characters in a cell of a CSV file, or in a line of word vectors
MOST_COLUMNS = 250_000
MOST_CLASSES = 1_000_000
MOST_DEPTH = 100  # of folders, and of lists and objects in JSON

# Up to a free amount, a file may stand for any multiple of itself.
_FREE_BYTES, _MOST_RATIO = 1 << 30, 500
_FREE_CELLS, _MOST_EMPTY = 10_000_000, 100


def check_unpacked(origin: object, packed: int, unpacked: int) -> None:
    if unpacked > max(_FREE_BYTES, _MOST_RATIO * packed):
        message = f"{origin} claims to unpack from {packed:,} bytes to {unpacked:,}"
        raise Error("too-large", message, "if that is right, save it without compression")


def check_columns(origin: object, columns: int) -> None:
    if columns > MOST_COLUMNS:
        message = f"{origin} has {columns:,} columns, and the limit is {MOST_COLUMNS:,}"
        raise Error("too-large", message, "give so many numbers as an array, in an NPZ file")


def check_filled(origin: object, rows: int, columns: int, given: int) -> None:
    """A cell that a row leaves out still takes room in the table."""
    check_columns(origin, columns)
    if rows * columns > max(_FREE_CELLS, _MOST_EMPTY * given):
        message = f"{origin} has {rows:,} rows of {columns:,} columns, and only {given:,} cells"
        raise Error("too-large", message, "give every row the same columns")
