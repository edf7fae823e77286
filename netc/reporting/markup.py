"""Building HTML. Every string is text, and is escaped, unless it is an `Html`."""

import base64
import html
import io
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image

GENERATOR = '<meta name="generator" content="netc report">'
# The one handler that runs is the diagram's, which unfolds blocks.
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src-attr 'unsafe-inline'"
)


class Html(str):
    pass


def _joined(child: object) -> str:
    if isinstance(child, Html):
        return child
    if isinstance(child, Iterable) and not isinstance(child, str):
        return "".join(map(_joined, child))
    return "" if child is None else html.escape(str(child))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`class_` is written `class`, and `text_anchor` `text-anchor`. A None is left out."""
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Html(f"<{name}{pairs}>" + ("" if name == "img" else f"{_joined(children)}</{name}>"))


def remark(text: str) -> Html:
    return tag("p", text, class_="remark")


def row(*children: object) -> Html:
    """Side by side, on as many lines as they need."""
    return tag("div", children, class_="row")


def figure(content: object, *caption: object) -> Html:
    return tag("figure", content, tag("figcaption", caption))


def table(head: Iterable[object], rows: Iterable[Iterable[object]]) -> Html:
    body = (tag("tr", (tag("td", cell) for cell in cells)) for cells in rows)
    whole = tag("table", tag("tr", (tag("th", cell) for cell in head)), body)
    return tag("div", whole, class_="scroll")


def heat_table(
    rows: Sequence[str], columns: Sequence[str], shares: np.ndarray, counts: np.ndarray | None
) -> Html:
    """Cells are shaded by `shares`, from 0 to 1, and show their `counts`."""

    def cell(y: int, x: int) -> Html:
        share = float(np.nan_to_num(shares[y, x]))
        style = f"background:rgb(23 92 170/{share:.2f})" + ";color:#fff" * (share > 0.55)
        text = None if counts is None else counts[y, x] or None
        return tag("td", text, style=style, title=f"{rows[y]} → {columns[x]}: {share:.1%}")

    upright = max(map(len, columns)) <= (1 if counts is None else 3)
    names = (tag("th", name if upright else tag("span", name), title=name) for name in columns)
    head = tag("tr", tag("th"), names)
    body = (
        tag("tr", tag("th", name, title=name), (cell(y, x) for x in range(len(columns))))
        for y, name in enumerate(rows)
    )
    kind = "heat" if counts is None else "heat counts"
    return tag("div", tag("table", head, body, class_=kind), class_="scroll")


def embedded(content: bytes, kind: str, alt: str, **attributes: object) -> Html:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return tag("img", src=source, alt=alt, **attributes)


def picture(pixels: np.ndarray, alt: str, size: int) -> Html:
    """`pixels` is [H, W, C], from 0 to 255. `size` is that of its longer side on the page."""
    whole = np.nan_to_num(pixels).clip(0, 255).round().astype(np.uint8)
    image = PIL.Image.fromarray(whole[..., 0] if whole.shape[2] == 1 else whole)
    shrunk = max(image.size) > size
    image.thumbnail((2 * size, 2 * size))
    kind, content = "jpeg" if shrunk and image.mode == "RGB" else "png", io.BytesIO()
    image.save(content, kind)
    width = max(round(image.width * size / max(image.size)), 1)
    return embedded(content.getvalue(), kind, alt, width=width, class_=None if shrunk else "sharp")


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.4g}"


def spaced[Item](items: Sequence[Item], most: int) -> list[Item]:
    """Evenly spaced, with the first and the last."""
    places = np.linspace(0, len(items) - 1, min(len(items), most))
    return [items[math.floor(place + 0.5)] for place in places]


@dataclass(frozen=True)
class Section:
    title: str
    content: Sequence[Html]  # a section with none is left out


def page(title: str, lead: object, sections: Iterable[Section]) -> str:
    shown = {s.title.lower().replace(" ", "-"): s for s in sections if s.content}
    links = tag("nav", (tag("a", s.title, href=f"#{key}") for key, s in shown.items()))
    parts = (tag("section", tag("h2", s.title), s.content, id=key) for key, s in shown.items())
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return (
        f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{GENERATOR}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>\n{style}</style>\n</head>\n"
        f"{tag('body', tag('h1', title), lead, links, parts)}\n</html>\n"
    )
