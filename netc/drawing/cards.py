"""A layer as a card of text beside a small slab. A layer in towers has a card for each."""

from collections.abc import Sequence

from . import canvas
from .canvas import LINE, MUTED, text, text_width
from .colours import colour_of
from .outline import Box
from .slabs import Scale
from .wording import parameters_text, shape_text

_ICON, _PADDING, _GAP = 44, 10, 16
_WRAP, _WIDEST_SHARED = 170, 340


def _rows(box: Box, tower: int) -> list[tuple[str, str]]:
    """The text at the left and at the right of each line."""
    phrases = canvas.wrapped(box.phrases, _WRAP)
    name = f"[+] {box.name}" if box.kind == "folded" else box.name
    count = parameters_text(box.parameters)
    rows = [(name, shape_text(box.type, box.towers)), *((line, "") for line in phrases or [""])]
    if box.towers > 1:
        rows.append((f"tower {tower}", count and f"{count} in all"))
    else:
        rows[-1] = rows[-1][0], count
    rows += [(f".{port}", shape_text(found, found.towers)) for port, found in box.ports.items()]
    notes = (canvas.wrapped(note.split(), 1.3 * _WRAP, " ") for note in box.notes)
    return rows + [(line, "") for lines in notes for line in lines]


def _needed_width(box: Box) -> float:
    rows = enumerate(_rows(box, box.towers - 1))
    widths = (text_width(a, n == 0) + (text_width(b) + 12 if b else 0) for n, (a, b) in rows)
    return round(_ICON + max(widths) + _PADDING)


class Cards:
    """Those of one diagram, which have one width where they can."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.scale = Scale((box.type for box in boxes), 24)
        needed = {box: _needed_width(box) for box in boxes}
        shared = max((width for width in needed.values() if width <= _WIDEST_SHARED), default=0)
        self.widths = {box: max(width, shared) for box, width in needed.items()}

    def pitch(self, box: Box) -> float:
        return self.widths[box] + _GAP

    def size(self, box: Box) -> tuple[float, float]:
        return box.towers * self.pitch(box) - _GAP, LINE * len(_rows(box, 0)) + 12

    def draw(self, box: Box) -> str:
        markup, width, height = "", self.widths[box], self.size(box)[1]
        for tower in range(box.towers):
            x, colour = tower * self.pitch(box), colour_of(box, tower)
            edge = colour.dark if box.is_output else colour.middle
            markup += canvas.rectangle(x, 0, width, height, rx=7, fill=colour.pale, stroke=edge)
            markup += self.scale.slab(box.type).draw(x + _ICON / 2, 21, colour)
            for row, (left, right) in enumerate(_rows(box, tower)):
                y, fill = LINE * (row + 1) + 2, MUTED if row else canvas.INK
                markup += text(left, x + _ICON, y, None, fill, bold=row == 0)
                markup += text(right, x + width - _PADDING, y, "end", fill)
        return markup
