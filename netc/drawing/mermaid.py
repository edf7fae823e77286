"""The diagram as a Mermaid flowchart. Frames are subgraphs.

Towers are not: Mermaid puts subgraphs that read each other one below the other, not side by side.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from netc.ir.network import Entry, Network

from .canvas import CROSSING, INK
from .colours import Colour, colour_of
from .folding import unfolded_paths
from .outline import Box, Frame, boxes_in, crosses, outline_of
from .wording import TIMES, parameters_text, shape_text


def _label(*lines: str) -> str:
    """Whatever Mermaid, Markdown or HTML might read as markup goes as an entity code."""
    unsafe = re.compile(rf"[^A-Za-z0-9_ ,.{TIMES}]|\b_|_\b")
    safe = (unsafe.sub(lambda match: f"#{ord(match[0])};", line) for line in lines if line)
    return f'"{"<br>".join(safe)}"'


class _Writer:
    def __init__(self, boxes: Sequence[Box]) -> None:
        self.numbers = {box: number for number, box in enumerate(boxes)}
        self.subgraphs = itertools.count()
        self.coloured: dict[Colour, list[str]] = {}

    def name(self, box: Box, tower: int) -> str:
        return f"n{self.numbers[box]}" + (f"t{tower}" if box.towers > 1 else "")

    def node(self, box: Box, tower: int) -> str:
        count = parameters_text(box.parameters)
        label = _label(
            f"{box.name}, tower {tower}" if box.towers > 1 else box.name,
            ", ".join(box.phrases),
            shape_text(box.type, box.towers),
            f"{count} in all" if count and box.towers > 1 else count,
            *(f".{port} {shape_text(found, found.towers)}" for port, found in box.ports.items()),
            *box.notes,
        )
        start, end = {"input": ("([", "])"), "folded": ("[[", "]]")}.get(box.kind, ("[", "]"))
        self.coloured.setdefault(colour_of(box, tower), []).append(self.name(box, tower))
        return f"{self.name(box, tower)}{start}{label}{end}"

    def parts(self, parts: Sequence[Box | Frame]) -> Iterator[str]:
        for part in parts:
            if isinstance(part, Box):
                yield from (self.node(part, tower) for tower in range(part.towers))
                continue
            yield f"subgraph g{next(self.subgraphs)} [{_label(f'{part.name}, {part.block}')}]"
            yield from (f"  {line}" for line in self.parts(part.parts))
            yield "end"

    def links(self) -> Iterator[str]:
        links = [
            (self.name(source, pair[0]), crosses(source, box, pair), self.name(box, pair[1]))
            for box in self.numbers
            for source, pairs in box.reads.items()
            for pair in sorted(pairs)
        ]
        yield from (f"{a} {'==>' if crossing else '-->'} {b}" for a, crossing, b in links)
        if crossings := [str(index) for index, link in enumerate(links) if link[1]]:
            yield f"linkStyle {','.join(crossings)} stroke:{CROSSING}"

    def styles(self) -> Iterator[str]:
        for index, (colour, names) in enumerate(self.coloured.items()):
            yield f"classDef c{index} fill:{colour.pale},stroke:{colour.dark},color:{INK}"
            yield f"class {','.join(names)} c{index}"


def draw_mermaid(
    network: Network, entry: Entry | None = None, *, unfold: Iterable[str] = (), depth: int = 0
) -> str:
    outline = outline_of(network, entry, unfolded_paths((entry or network).graph, unfold, depth))
    writer = _Writer(list(boxes_in(outline.parts)))
    lines = [*writer.parts(outline.parts), *writer.links(), *writer.styles()]
    return "flowchart TB\n" + "".join(f"  {line}\n" for line in lines)
