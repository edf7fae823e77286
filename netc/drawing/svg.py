"""The SVG document: a title, the picture, and a hidden picture for each block that can unfold."""

import math
from collections.abc import Iterable

from netc.ir.network import Entry, Network

from . import canvas
from .canvas import Clicks, Picture, element, number, text, text_width
from .chart import draw_chart
from .figure import draw_figure
from .folding import foldables, is_within, unfolded_paths
from .outline import Outline, boxes_in, crosses, outline_of

_MARGIN = 18
_MOST_HIDDEN_BOXES = 2000  # which is about 2 MB
_FONT = "Helvetica, Arial, Liberation Sans, Arimo, Roboto, sans-serif"
_KEY = "crosses between towers"
_ON_CLICK = (
    "const part = event.target.closest('[data-show]'); if (!part) return;"
    " const views = this.querySelectorAll('[data-size]'), shown = views[part.dataset.show];"
    " views.forEach(view => view.setAttribute('display', view === shown ? 'inline' : 'none'));"
    " const [width, height] = shown.dataset.size.split(' ');"
    " this.setAttribute('width', width); this.setAttribute('height', height);"
    " this.setAttribute('viewBox', '0 0 ' + shown.dataset.size)"
)


def _view(outline: Outline, clicks: Clicks) -> Picture:
    """It has a background of its own, so that it reads the same on a light or a dark page."""
    picture = draw_figure(outline, clicks) or draw_chart(outline, clicks)
    y = _MARGIN + canvas.SIZE
    x = _MARGIN + text_width(outline.title, True) + 10
    heading = text(outline.title, _MARGIN, y, bold=True)
    heading += text(outline.summary, x, y, fill=canvas.MUTED)
    x += text_width(outline.summary)
    links = ((s, box, pairs) for box in boxes_in(outline.parts) for s, pairs in box.reads.items())
    if any(crosses(source, box, pair) for source, box, pairs in links for pair in pairs):
        heading += canvas.wire(f"M{number(x + 12)},{y - 4} h20", True)
        heading += canvas.arrowhead((x + 38, y - 4), 0, True)
        heading += text(_KEY, x + 44, y, fill=canvas.CROSSING)
        x += 44 + text_width(_KEY)
    width = math.ceil(max(x, _MARGIN + picture.width) + _MARGIN)
    height = math.ceil(y + picture.height + 2 * _MARGIN)
    paper = canvas.rectangle(0, 0, width, height, rx=10, fill=canvas.PAPER)
    body = canvas.moved(picture.markup, (width - picture.width) / 2, y + _MARGIN)
    return Picture(paper + heading + body, width, height)


def _views(network: Network, entry: Entry | None, unfolded: frozenset[str]) -> list[Picture]:
    """The first is as asked. In each of the others, one more block is unfolded, all the way."""
    first = outline_of(network, entry, unfolded)
    boxes = list(boxes_in(first.parts))
    folded = [box.path for box in boxes if box.kind == "folded"]
    clicks = {path: view for view, path in enumerate(folded, 1)}
    paths = [each.path for each in foldables((entry or network).graph)]
    others, room = [], _MOST_HIDDEN_BOXES
    for path in folded:
        inside = {inner for inner in paths if is_within(inner, path)}
        outline = outline_of(network, entry, unfolded | inside)
        shown = [box.path for box in boxes_in(outline.parts)]
        if (room := room - len(shown)) < 0:
            return [_view(first, {})]
        closing = [inner for inner in (*inside, *shown) if is_within(inner, path)]
        others.append((outline, clicks | dict.fromkeys(closing, 0)))
    return [_view(*view) for view in [(first, clicks), *others]]


def draw_svg(
    network: Network, entry: Entry | None = None, *, unfold: Iterable[str] = (), depth: int = 0
) -> str:
    """One `<svg>` element. It has no ids and no CSS, so an HTML page can hold any number."""
    views = _views(network, entry, unfolded_paths((entry or network).graph, unfold, depth))
    content = element("title", canvas.escaped(network.name))
    for index, (markup, width, height) in enumerate(views):
        display = "none" if index else None
        content += element("g", markup, data_size=f"{width} {height}", display=display)
    _, width, height = views[0]
    return element(
        "svg",
        content,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family=_FONT,
        font_size=canvas.SIZE,
        onclick=_ON_CLICK if views[1:] else None,
    )
