"""The most that a model may ask for. A file of a hundred bytes can ask for terabytes."""

from pathlib import Path

from netc.diagnostics import Error, error

MOST_NODES = 20_000
MOST_INPUTS = 10_000  # or outputs, of one node
DEEPEST = 16  # branches and functions inside each other
MOST_WEIGHTS = 2**32
MOST_INPUT_VALUES = 2**28  # in one batch
MOST_VALUES = 2**31  # that a run holds at one time
MOST_OPERATIONS = 10**13  # in one run


def too_large(path: Path, what: str, hint: str | None = None) -> Error:
    return error("too-large", f"{path} is too large to import: {what}", hint=hint)
