"""Any network as cards and wires, from top to bottom.

Each frame is laid out alone, and is then one cell of the level around it. All that read a box
share one wire from it, which passes between the cells of each rank and so never crosses one.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from . import canvas
from .canvas import LINE, Clicks, Picture, points, text, text_width
from .cards import Cards
from .colours import PURPLE
from .layout import Cell, Step, arrange, assign_ranks
from .outline import Box, Frame, Outline, boxes_in, crosses
from .wiring import straight

_WIRE_PITCH, _PADDING, _RANK_GAP = 7, 12, 22


@dataclass(eq=False)
class _Piece(Cell):
    """A cell that holds a box, a frame, or only a wire."""

    markup: str = ""
    box: Box | None = None
    pitch: float = _WIRE_PITCH  # from one tower's wire to the next
    entries: dict[Box, float] = field(default_factory=dict)  # right of its centre, by source
    exits: dict[Box, float] = field(default_factory=dict)
    y: float = 0

    def lane(self, tower: int, towers: int) -> float:
        return self.x + (tower - (towers - 1) / 2) * self.pitch


@dataclass(eq=False)
class _Link(Step):
    upper: _Piece
    lower: _Piece
    source: Box = field(kw_only=True)


def _wire_piece(source: Box, passing: bool, rank: int = 0) -> _Piece:
    width = _WIRE_PITCH * (source.towers - 1)
    return _Piece(width, 0, passing, rank, entries={source: 0}, exits={source: 0})


def _connect(pieces: list[_Piece], outlets: list[_Piece], inlets: list[_Piece]) -> list[_Link]:
    """Rank the pieces, and add one for each rank that a wire passes."""
    origins = {source: piece for piece in (*inlets, *pieces) for source in piece.exits}
    assign_ranks({p: [origins[source] for source in p.entries] for p in pieces})
    last = max((piece.rank for piece in pieces), default=0)
    for piece in inlets:
        piece.rank = 0
    for piece in outlets:
        piece.rank = last + 1
    readers: dict[Box, list[_Piece]] = {source: [] for source in origins}
    for piece in (*pieces, *outlets):
        for source in piece.entries:
            readers[source].append(piece)
    links = []

    def link(upper: _Piece, lower: _Piece, source: Box) -> None:
        links.append(_Link(upper, lower, upper.exits[source], lower.entries[source], source=source))

    for source, origin in reversed(origins.items()):  # later wires lie inside, so that skips nest
        trunk = [origin]
        for reader in readers[source]:
            while trunk[-1].rank < reader.rank - 1:
                trunk.append(_wire_piece(source, True, trunk[-1].rank + 1))
                pieces.append(trunk[-1])
                link(trunk[-2], trunk[-1], source)
            link(trunk[reader.rank - 1 - origin.rank], reader, source)
    return links


def _strands(link: _Link) -> Iterator[tuple[float, float, bool]]:
    """For each tower's wire: where it starts and ends, and whether it crosses between towers."""
    source, upper, lower, reader = link.source, link.upper, link.lower, link.lower.box
    end = link.end
    if reader:  # arrows keep apart, in the order of where they come from
        others = sorted(lower.above, key=lambda step: step.upper.x + step.start)
        offsets = [step.upper.x + step.start - lower.x for step in others]
        nearest = min(offsets, key=abs)
        middle = offsets.index(nearest) if abs(nearest) < 1 else (len(others) - 1) / 2
        end = (others.index(link) - middle) * min(28, lower.pitch / 2.5 / len(others))
    for pair in sorted(reader.reads[source] if reader else straight(source.towers)):
        start = upper.lane(pair[0], source.towers) + link.start
        stop = lower.lane(pair[1], (reader or source).towers) + end
        if reader and source.towers > 1 and len(reader.reads[source]) > reader.towers:
            stop += 12 * (
                pair[0] - pair[1] if reader.towers > 1 else pair[0] * 2 - source.towers + 1
            )
        yield start, stop, bool(reader and crosses(source, reader, pair))


def _gap(links: Sequence[_Link]) -> float:
    """Wires that go far sideways need more room to do it."""
    sideways = max((abs(a - b) for link in links for a, b, _ in _strands(link)), default=0)
    least = _RANK_GAP if any(link.lower.box for link in links) else _RANK_GAP / 2
    return round(least + min(sideways / 9, 36))


def _draw_link(link: _Link, floor: float) -> str:
    """`floor` is the bottom of the upper piece's rank."""
    markup, top, tip = "", link.upper.y + link.upper.height, link.lower.y
    bottom = tip - 6 if link.lower.box else tip
    middle = (floor + bottom) / 2
    for start, stop, crossing in _strands(link):
        curve = points((start, middle), (stop, middle), (stop, bottom))
        markup += canvas.wire(f"M{points((start, top), (start, floor))} C{curve}", crossing)
        if link.lower.box:
            markup += canvas.arrowhead((stop, tip), math.pi / 2, crossing)
    return markup


class _Chart:
    def __init__(self, outline: Outline, clicks: Clicks) -> None:
        boxes = list(boxes_in(outline.parts))
        self.cards, self.clicks = Cards(boxes), clicks
        self.readers: dict[Box, set[Box]] = {box: set() for box in boxes}
        for box in boxes:
            for source in box.reads:
                self.readers[source].add(box)

    def piece(self, part: Box | Frame) -> _Piece:
        if isinstance(part, Frame):
            return self._framed(part)
        markup = canvas.clickable(self.cards.draw(part), self.clicks.get(part.path))
        return _Piece(
            *self.cards.size(part),
            markup=markup,
            box=part,
            pitch=self.cards.pitch(part),
            entries=dict.fromkeys(part.reads, 0),
            exits={part: 0},
        )

    def level(self, parts: Sequence[Box | Frame], heading: float = 0) -> _Piece:
        """Its wires run to its top and bottom edges. Their places count from its left edge."""
        boxes = list(boxes_in(parts))
        inside = set(boxes)
        inlets = {s: _wire_piece(s, False) for box in boxes for s in box.reads if s not in inside}
        outlets = {box: _wire_piece(box, False) for box in boxes if self.readers[box] - inside}
        pieces = list(map(self.piece, parts))
        links = _connect(pieces, list(outlets.values()), list(inlets.values()))
        pieces += [*inlets.values(), *outlets.values()]
        ranks = arrange(pieces)
        leaving: list[list[_Link]] = [[] for _ in ranks]
        for link in links:
            leaving[link.upper.rank].append(link)
        heights = [max((cell.height for cell in rank), default=0) for rank in ranks]
        heights[0] += heading
        steps = (height + _gap(found) for height, found in zip(heights, leaving, strict=True))
        tops = [0, *itertools.accumulate(steps)]
        for piece in pieces:
            piece.y = tops[piece.rank] + (heading if piece.markup and not piece.rank else 0)
        markup = "".join(canvas.moved(p.markup, p.x - p.width / 2, p.y) for p in pieces if p.markup)
        for link in links:
            markup += _draw_link(link, tops[link.upper.rank] + heights[link.upper.rank])
        return _Piece(
            max(piece.x + piece.width / 2 for piece in pieces),
            tops[-2] + heights[-1] + (0 if outlets else _PADDING),
            markup=markup,
            entries={source: piece.x for source, piece in inlets.items()},
            exits={source: piece.x for source, piece in outlets.items()},
        )

    def _framed(self, frame: Frame) -> _Piece:
        inner = self.level(frame.parts, LINE)
        name = f"[\N{MINUS SIGN}] {frame.name}"
        block = _PADDING + text_width(name, True) + 6
        heading = block + text_width(frame.block) + _PADDING
        wires = [x - _WIRE_PITCH * source.towers / 2 for source, x in inner.entries.items()]
        left = max(_PADDING, heading - min(wires, default=heading))  # no wire meets the heading
        width = max(left + inner.width + _PADDING, heading)
        style = {"fill": PURPLE.light, "stroke": PURPLE.middle}
        markup = canvas.rectangle(0, 0, width, inner.height, rx=10, fill_opacity=0.16, **style)
        markup += text(name, _PADDING, LINE + 3, None, PURPLE.dark, bold=True)
        markup += text(frame.block, block, LINE + 3, None, canvas.MUTED)
        markup = canvas.clickable(markup, self.clicks.get(frame.path))
        shift = left - width / 2
        return _Piece(
            width,
            inner.height,
            markup=markup + canvas.moved(inner.markup, left, 0),
            entries={source: x + shift for source, x in inner.entries.items()},
            exits={source: x + shift for source, x in inner.exits.items()},
        )


def draw_chart(outline: Outline, clicks: Clicks) -> Picture:
    whole = _Chart(outline, clicks).level(outline.parts)
    return Picture(whole.markup, whole.width, whole.height - _PADDING)
