"""Line charts, as SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .markup import Html, number, spaced, tag

_COLOURS = (
    *("#175caa", "#e07b00", "#2b9348", "#c62f3e", "#7b4fb5", "#8c5a3c"),
    *("#d65db1", "#5b6570", "#9a9a00", "#00a0b0", "#101820", "#7fb2f0"),
)
_DASHES = (None, "6 3", "2 3", "9 3 2 3")
WIDE, NARROW = 570, 283  # two or four in a row
_LEFT, _RIGHT, _TOP, _HEIGHT = 52, 14, 26, 200
_MOST_POINTS, _MOST_DOTS, _LONGEST_LABEL = 400, 40, 22


@dataclass(frozen=True)
class Series:
    name: str
    style: int  # series of one style look alike in every chart
    points: Mapping[int, float]


def _stroke(style: int) -> dict[str, str | None]:
    turn, place = divmod(style, len(_COLOURS))
    return {"stroke": _COLOURS[place], "stroke_dasharray": _DASHES[turn % len(_DASHES)]}


def legend(names: Sequence[str]) -> Html:
    """A name's place is its style."""
    lines = (tag("path", d="M0 4h24", stroke_width=3, **_stroke(n)) for n in range(len(names)))
    keys = (tag("svg", line, width=24, height=8) for line in lines)
    return tag(
        "div", (tag("span", pair) for pair in zip(keys, names, strict=True)), class_="legend"
    )


def ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """Round numbers, from one at or below `low` to one at or above `high`."""
    if high - low <= abs(high) * 1e-6:
        margin = max(abs(high) / 10, least_step) or 1
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = max(
        next(power * n for n in (1, 2, 5, 10, 20) if power * n * 5 >= high - low), least_step
    )
    return [n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda x: round(
        start + (end - start) * ((x - low) / (high - low) if high > low else 0.5), 1
    )


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"…{label[1 - _LONGEST_LABEL :]}"


def chart(
    title: str,
    series: Sequence[Series],
    labels: Sequence[str] = (),
    log: bool = False,
    width: int = WIDE,
) -> Html:
    """Along x are epochs, or the places of `labels`. `log` leaves out what is not above 0."""
    lowest, height = (0, math.log10) if log else (-math.inf, float)
    drawn = [[(x, y) for x, y in s.points.items() if lowest < y < math.inf] for s in series]
    xs = [x for points in drawn for x, _ in points] or [1]
    ys = [height(y) for points in drawn for _, y in points] or [0]
    levels = ticks(min(ys), max(ys), least_step=log)
    if labels:
        first, last = 0, len(labels) - 1
        marks = {n: _short(labels[n]) for n in range(0, len(labels), -(-len(labels) // 30))}
    else:
        first, last = min(xs), max(xs)
        marks = {int(n): f"{n:.0f}" for n in ticks(first, last, 1) if first <= n <= last}
    bottom = _TOP + _HEIGHT
    across = _scale(first, last, _LEFT + 10, width - _RIGHT)
    up = _scale(levels[0], levels[-1], bottom, _TOP)
    parts = [tag("text", title, x=_LEFT, y=14, class_="title")]
    for level in levels:
        text = f"1e{level:.0f}" if log else number(level)
        parts.append(tag("line", x1=_LEFT, x2=width - _RIGHT, y1=up(level), y2=up(level)))
        parts.append(tag("text", text, x=_LEFT - 6, y=up(level) + 4, text_anchor="end"))
    for x, text in marks.items():
        place = f"translate({across(x)} {bottom + 14})" + " rotate(-55)" * bool(labels)
        parts.append(tag("text", text, transform=place, text_anchor="end" if labels else "middle"))
    if not labels:
        parts.append(tag("text", "epoch", x=width - _RIGHT, y=bottom + 28, text_anchor="end"))
    for one, points in zip(series, drawn, strict=True):
        stroke, dots = _stroke(one.style), []
        path = " ".join(f"{across(x)},{up(height(y))}" for x, y in spaced(points, _MOST_POINTS))
        for x, y in points if len(points) <= _MOST_DOTS else ():
            tip = tag("title", f"{one.name}, {labels[x] if labels else f'epoch {x}'}: {number(y)}")
            at = {"cx": across(x), "cy": up(height(y))}
            dots.append(tag("circle", tip, r=2.2, fill=stroke["stroke"], **at))
        parts.append(tag("g", tag("title", one.name), tag("polyline", points=path, **stroke), dots))
    total = bottom + (24 + 6 * max(map(len, marks.values())) if labels else 34)
    box = {"viewBox": f"0 0 {width} {total}", "width": width, "height": total}
    return tag("svg", parts, class_="chart", role="img", aria_label=title, **box)
