"""A chain of layers as papers draw it: slabs from left to right, in a lane for each tower.

Layers that have no weights to speak of, such as pools, are notes under the arrows.
"""

import itertools
import math
from dataclasses import dataclass

from . import canvas
from .canvas import INK, LINE, MUTED, Clicks, Picture, element, points, text, text_width
from .colours import GREY, colour_of, tower_colour
from .outline import Box, Outline, crosses
from .slabs import Scale, Slab
from .wiring import Wiring, chained, straight
from .wording import parameters_text, shape_text

_WIDEST = 1280  # beyond it, the text is too small on a page
_TALLEST, _ARROW, _LANE_GAP, _MARGIN = 104, 54, 14, 10


@dataclass
class _Column:
    box: Box
    between: list[Box]  # the layers on the way to it
    wiring: Wiring
    slab: Slab
    x: float = 0

    @property
    def caption(self) -> list[str]:
        box = self.box
        ports = [f"{port}: {shape_text(found)}" for port, found in box.ports.items()]
        notes = [line for note in box.notes for line in canvas.wrapped(note.split(), 100, " ")]
        lines = [*canvas.wrapped(box.phrases, 100), parameters_text(box.parameters), *ports, *notes]
        return [f"[+] {box.name}" if box.kind == "folded" else box.name, *filter(None, lines)]

    @property
    def shape(self) -> str:
        return shape_text(self.box.type, self.box.towers)

    @property
    def width(self) -> float:
        name, *lines = self.caption
        return max(
            text_width(name, True), *map(text_width, [*lines, self.shape]), self.slab.extent[0]
        )

    @property
    def note(self) -> list[str]:
        lines = []
        for box in self.between:
            lines += [*canvas.wrapped(box.phrases, 90), parameters_text(box.parameters), *box.notes]
            if box.type.shape != next(iter(box.reads)).type.shape:
                lines.append(f"to {shape_text(box.type, box.towers)}")
        return list(filter(None, lines))

    @property
    def note_width(self) -> float:
        return max(map(text_width, self.note), default=0) + 10


def _columns(boxes: list[Box]) -> list[_Column]:
    major = {box for box in boxes if box.kind != "plain" or box.is_output} | {boxes[0], boxes[-1]}
    major |= {box for box in boxes if any(source.towers != box.towers for source in box.reads)}
    scale = Scale((box.type for box in major), _TALLEST)
    columns: list[_Column] = []
    between: list[Box] = []
    for box in boxes:
        if box not in major:
            between.append(box)
            continue
        wiring = straight(columns[-1].box.towers if columns else 1)
        for pairs in (pairs for step in (*between, box) for pairs in step.reads.values()):
            wiring = chained(wiring, pairs)
        columns.append(_Column(box, between, wiring, scale.slab(box.type)))
        between = []
    return columns


def _middle(before: _Column, after: _Column) -> float:
    """Of the gap between two slabs and the shapes that are written under them."""
    left, right = (max(c.slab.extent[0], text_width(c.shape)) for c in (before, after))
    return (before.x + left / 2 + after.x - right / 2) / 2


def _space(columns: list[_Column]) -> float:
    """Place them so that captions, slabs and notes all keep apart. It gives the whole width."""
    columns[0].x = columns[0].width / 2
    noted = 0.0  # where the last note ends
    for before, after in itertools.pairwise(columns):
        captions = (before.width + after.width) / 2 + _MARGIN
        slabs = (before.slab.extent[0] + after.slab.extent[0]) / 2 + _ARROW
        after.x = before.x + max(captions, slabs)
        if after.between:
            after.x += 2 * max(0, noted + after.note_width / 2 - _middle(before, after))
            noted = _middle(before, after) + after.note_width / 2 + 6
    return max(noted, columns[-1].x + columns[-1].width / 2) + _MARGIN


class _Figure:
    def __init__(self, columns: list[_Column]) -> None:
        self.columns = columns
        self.towers = max(column.box.towers for column in columns)
        self.top = LINE * max(len(column.caption) for column in columns) + 8
        in_lanes = [c.slab.extent[1] for c in columns if c.box.towers > 1 or self.towers == 1]
        in_lanes[0] += 2 * LINE  # the lane's name stands above its first slab
        self.pitch = max(in_lanes) + LINE + 2 * _MARGIN + _LANE_GAP
        whole = max(column.slab.extent[1] for column in columns) + LINE + 2 * _MARGIN + _LANE_GAP
        self.pitch = max(self.pitch, whole / self.towers)
        self.bottom = self.top + self.towers * self.pitch - _LANE_GAP

    def y(self, column: _Column, tower: int) -> float:
        lanes = (tower + 0.5) * self.towers / column.box.towers
        return self.top + lanes * self.pitch - (_LANE_GAP + LINE) / 2

    def lanes(self) -> str:
        markup = ""
        for towers, group in itertools.groupby(self.columns, lambda column: column.box.towers):
            run = list(group)
            left = run[0].x - max(run[0].width, 80) / 2
            width = run[-1].x + max(run[-1].width, 80) / 2 - left
            pitch = self.pitch * self.towers / towers
            for tower in range(towers if towers > 1 else 0):
                colour, y = tower_colour(tower), self.top + tower * pitch
                markup += canvas.rectangle(
                    left, y, width, pitch - _LANE_GAP, rx=8, fill=colour.pale
                )
                markup += text(f"tower {tower}", left + 6, y + LINE, None, colour.dark, True)
        return markup

    def column(self, column: _Column) -> str:
        name, *lines = column.caption
        markup = text(name, column.x, canvas.SIZE, "middle", bold=True)
        for row, line in enumerate(lines, 1):
            markup += text(line, column.x, canvas.SIZE + row * LINE, "middle", MUTED)
        for tower in range(column.box.towers):
            y, colour = self.y(column, tower), colour_of(column.box, tower)
            markup += column.slab.draw(column.x, y, colour)
            markup += text(column.shape, column.x, y + column.slab.extent[1] / 2 + LINE, "middle")
        return markup

    def arrows(self, before: _Column, after: _Column) -> str:
        markup, slab = "", before.slab
        kernel = after.box.kernel if slab.depth and len(after.box.kernel) > 1 else ()
        x = before.x + (slab.thickness / 2 if kernel else slab.extent[0] / 2 + 3)
        for tower in range(before.box.towers if kernel else 0):
            window = slab.window(before.x, self.y(before, tower), before.box.type, kernel)
            markup += element("polygon", points=points(*window), fill=canvas.PAPER, stroke=INK)
        for pair in sorted(after.wiring):
            y, end = self.y(before, pair[0]), self.y(after, pair[1])
            slope = (end > y) - (end < y)
            tip = (
                after.x - after.slab.extent[0] / 2 - 2,
                end - slope * min(12, after.slab.height / 4),
            )
            # It leaves sideways, so that it misses the shape that is written under the slab.
            turn = before.x + max(slab.extent[0], text_width(before.shape) * 0.7) / 2 + 3
            angle = math.atan2(tip[1] - y, tip[0] - turn)
            last = tip[0] - 5 * math.cos(angle), tip[1] - 5 * math.sin(angle)
            crossing = crosses(before.box, after.box, pair)
            corners = [(turn, y), last] if crossing else [(x, y), (turn, y), last]
            markup += canvas.wire(f"M{points(*corners)}", crossing)
            markup += canvas.arrowhead(tip, angle, crossing)
        return markup

    def note(self, before: _Column, after: _Column) -> str:
        x, top, width = _middle(before, after), self.bottom + _MARGIN, after.note_width
        start = self.y(before, before.box.towers - 1) + 4
        leader = f"M{points((x, start), (x, top))}"
        markup = element("path", d=leader, stroke=GREY.dark, stroke_dasharray="1 3")
        height = LINE * len(after.note) + 8
        style = {"fill": GREY.pale, "stroke": GREY.middle}
        markup += canvas.rectangle(x - width / 2, top, width, height, rx=6, **style)
        for row, line in enumerate(after.note, 1):
            markup += text(line, x, top + row * LINE, "middle", MUTED)
        return markup


def draw_figure(outline: Outline, clicks: Clicks) -> Picture | None:
    """None unless the outline is one short chain."""
    boxes = [part for part in outline.parts if isinstance(part, Box)]
    if boxes != outline.parts or any(list(b.reads) != [a] for a, b in itertools.pairwise(boxes)):
        return None
    columns = _columns(boxes)
    if (width := _space(columns)) > _WIDEST:
        return None
    figure = _Figure(columns)
    markup = figure.lanes()
    markup += "".join(canvas.clickable(figure.column(c), clicks.get(c.box.path)) for c in columns)
    for before, after in itertools.pairwise(columns):
        markup += figure.arrows(before, after)
        markup += figure.note(before, after) if after.between else ""
    notes = [LINE * len(column.note) + 8 + _MARGIN for column in columns if column.between]
    return Picture(markup, width, figure.bottom + max(notes, default=0))
