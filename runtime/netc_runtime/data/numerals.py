"""Numbers as people write them: with a decimal point or comma, and perhaps grouped in thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACES = "\u00a0\u202f'\u2019"  # marks that group digits and are never a decimal mark
_GROUPED = re.compile(
    rf"[-+]?[1-9]\d{{0,2}}(?P<group>[.,{_SPACES}])\d{{3}}(?:(?P=group)\d{{3}})*"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)
# These search a whole column at once, in which each cell stands between two NULs.
_SURE = rf"\0(?!{_AMBIGUOUS.pattern}\0)"
_SURE_FRACTION = re.compile(rf"{_SURE}{_FRACTION.pattern}(?=\0)")
_SURE_GROUPED = re.compile(rf"{_SURE}{_GROUPED.pattern}(?=\0)")
_OTHER_MARK = {".": ",", ",": "."}


def _joined(cells: Iterable[Any]) -> str:
    return "\0".join(["", *[cell for cell in cells if isinstance(cell, str)], ""])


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

    def reads_as_python(self, cells: Iterable[Any]) -> bool:
        """Whether `float` gives what `read` does, for those of the cells that it takes."""
        text = _joined(cells)
        return "_" not in text and (self.mark == "." or "." not in text)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def proven_notation(cells: Iterable[Any]) -> Notation | None:
    """What the cells that can be read in only one way say of the rest."""
    text = _joined(cells)
    if "." not in text and "," not in text:
        return None
    mark = None
    for match in _SURE_GROUPED.finditer(text):
        if match["group"] in _OTHER_MARK:
            return Notation(_OTHER_MARK[match["group"]], grouped=True)
        mark = mark or match["mark"]
    mark = fraction[1] if (fraction := _SURE_FRACTION.search(text)) else mark
    return Notation(mark) if mark else None
