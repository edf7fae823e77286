"""A colour for each kind of box and for each tower."""

from typing import NamedTuple

from .outline import Box


class Colour(NamedTuple):
    pale: str
    light: str
    middle: str
    dark: str


GREY = Colour("#f6f8fa", "#e2e7ec", "#c4ccd5", "#59636e")
BLUE = Colour("#eef6ff", "#c5e0fb", "#8fc0f2", "#1f5fa8")
AMBER = Colour("#fff8e8", "#fbe3ae", "#f2c265", "#8f6200")
GREEN = Colour("#edfaf0", "#c1ebcb", "#88d29c", "#1a7136")
PURPLE = Colour("#f7f2ff", "#e0d0fa", "#bfa2f0", "#6639ba")
TEAL = Colour("#eafaf9", "#b9e9e5", "#7ccfc8", "#116b65")

_KINDS = {"input": TEAL, "weights": BLUE, "plain": GREY, "folded": PURPLE}
_TOWERS = (BLUE, AMBER, PURPLE, TEAL)


def tower_colour(tower: int) -> Colour:
    return _TOWERS[tower % len(_TOWERS)]


def colour_of(box: Box, tower: int) -> Colour:
    if box.towers > 1:
        return tower_colour(tower)
    return GREEN if box.is_output else _KINDS[box.kind]
