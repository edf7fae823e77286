"""Numbers as people write them: with a decimal point or comma, and perhaps grouped in thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACES = "\u00a0\u202f'\u2019"  # marks that group digits and are never a decimal mark
_GROUPED = re.compile(
    rf"[-+]?[1-9]\d{{0,2}}(?P<group>[.,{_SPACES}])\d{{3}}(?:(?P=group)\d{{3}})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)
_OTHER_MARK = {".": ",", ",": "."}


class AmbiguousError(ValueError):
    """The number could be read in two ways."""


@dataclass(frozen=True)
class Notation:
    mark: str | None  # the decimal mark, if it is known
    grouped: bool = False  # whether the other mark is known to group thousands

    def read(self, text: str) -> float:
        text = text.replace("\u2212", "-")
        group = match["group"] if (match := _GROUPED.fullmatch(text)) else self.mark
        if group and group != self.mark and (self.grouped or group in _SPACES):
            text = text.replace(group, "")
        if _FRACTION.fullmatch(text) and (self.mark is None or self.mark not in text):
            raise AmbiguousError(text)
        if "_" in text:  # `float` would read 2024_01 as one number
            raise ValueError(text)
        return float(text.replace(self.mark or ".", "."))


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?", cell) is not None


def proven_notation(cells: Iterable[Any]) -> Notation | None:
    """What the cells that can be read in only one way say of the rest."""
    found = None
    for cell in cells:
        if not isinstance(cell, str) or _AMBIGUOUS.fullmatch(cell):
            continue
        if match := _FRACTION.fullmatch(cell):
            found = found or Notation(match[1])
        elif match := _GROUPED.fullmatch(cell):
            if match["group"] in _OTHER_MARK:
                return Notation(_OTHER_MARK[match["group"]], grouped=True)
            if match["mark"]:
                found = found or Notation(match["mark"])
    return found
