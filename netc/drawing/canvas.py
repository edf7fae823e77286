"""SVG elements. They carry their own attributes, so a page that holds them needs no ids or CSS."""

import html
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

type Point = tuple[float, float]
type Clicks = Mapping[str, int]  # from a part's path to the view that a click on it shows

PAPER, INK, MUTED, WIRE, CROSSING = "#ffffff", "#1f2328", "#59636e", "#6e7781", "#cf222e"
SIZE, LINE = 12, 15  # of text, and from one line to the next


class Picture(NamedTuple):
    markup: str
    width: float
    height: float


def number(value: float) -> str:
    return f"{round(value, 1) + 0:.1f}".removesuffix(".0")


def element(tag: str, content: str = "", **attributes: str | float | None) -> str:
    """`content` is markup. In an attribute's name, _ stands for a hyphen."""
    pairs = "".join(
        f' {name.replace("_", "-")}="{escaped(value) if isinstance(value, str) else number(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{pairs}>{content}</{tag}>\n" if content else f"<{tag}{pairs}/>\n"


def escaped(words: str) -> str:
    return html.escape("".join(c if c.isprintable() else " " for c in words))


def moved(markup: str, x: float, y: float) -> str:
    return element("g", markup, transform=f"translate({number(x)} {number(y)})")


def clickable(markup: str, view: int | None) -> str:
    if view is None:
        return markup
    hint = element("title", "Click to unfold" if view else "Click to fold")
    return element("g", hint + markup, data_show=view, cursor="pointer")


def text_width(words: str, bold: bool = False) -> float:
    """A little more than Arial and Helvetica need."""

    def ems(letter: str) -> float:
        if letter in " .,:;ijlft()/-r":
            return 0.35
        if letter in "mwMW@%" or ord(letter) > 0x2FF:
            return 1
        return 0.78 if letter.isupper() else 0.6

    return SIZE * math.fsum(map(ems, words)) * (1.07 if bold else 1)


def wrapped(phrases: Iterable[str], width: float, joint: str = ", ") -> list[str]:
    lines: list[str] = []
    for phrase in phrases:
        if lines and text_width(longer := lines[-1] + joint + phrase) <= width:
            lines[-1] = longer
        else:
            lines.append(phrase)
    return lines


def text(
    words: str, x: float, y: float, anchor: str | None = None, fill: str = INK, bold: bool = False
) -> str:
    if not words:
        return ""
    weight = "bold" if bold else None
    return element(
        "text", escaped(words), x=x, y=y, text_anchor=anchor, fill=fill, font_weight=weight
    )


def rectangle(
    x: float, y: float, width: float, height: float, **attributes: str | float | None
) -> str:
    return element("rect", "", x=x, y=y, width=width, height=height, **attributes)


def points(*corners: Point) -> str:
    return " ".join(f"{number(x)},{number(y)}" for x, y in corners)


def wire(path: str, crossing: bool = False) -> str:
    colour, width = (CROSSING, 2) if crossing else (WIRE, 1.3)
    return element("path", d=path, fill="none", stroke=colour, stroke_width=width)


def arrowhead(tip: Point, angle: float, crossing: bool = False) -> str:
    length = 9 if crossing else 7.5
    barbs = [
        (tip[0] - length * math.cos(angle + turn), tip[1] - length * math.sin(angle + turn))
        for turn in (-0.42, 0.42)
    ]
    return element("polygon", points=points(tip, *barbs), fill=CROSSING if crossing else WIRE)
