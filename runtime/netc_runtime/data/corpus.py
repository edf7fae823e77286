"""One long text, which an input with `window` cuts into rows."""

import re
from collections.abc import Iterable, Sequence

from .errors import Error, listing
from .fields import Field
from .sequences import Text
from .table import Table

# A split can begin only where a piece does: at a line, or in a long line after a space if any.
_PIECE = re.compile(r".{0,79}\n|.{0,79}\s|.{80}")


def windowed(fields: Sequence[Field]) -> Text | None:
    """The input that reads a corpus."""
    text = next((field for field in fields if isinstance(field, Text) and field.window), None)
    if text and (others := listing(field.name for field in fields if field is not text)):
        message = f"`{text.name}` is cut into windows, which have no {others} to go with them"
        raise Error("bad-data", message, "`truncate` in place of `window` keeps each row whole")
    return text


def as_corpus(origin: str, text: Text, lines: Iterable[str]) -> Table:
    pieces = _PIECE.findall("".join(f"{line}\n" for line in lines))
    return Table(origin, {text.name: pieces}, named=False, continuous=True)
