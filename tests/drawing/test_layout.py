"""Random branching networks: cards keep apart, wires pass between them, and every link is there."""

import itertools
import random
import re

import pytest

from netc.drawing import draw_svg
from netc.spec import compile_spec, dump

from .reading import SVG, shown


def random_layers(rng, inputs, blocks, prefix):
    names, layers = list(inputs), []
    for index in range(rng.randint(3, 9)):
        name, op = f"{prefix}{index}", rng.choice(["dense", "add", "add", *blocks])
        options = {"units": 4, "from": rng.choice(names)}
        if op != "dense":
            options = {"from": rng.sample(names, 2)}
        layers.append({op: {"name": name, **options}})
        names.append(name)
    return [*layers, {"add": {"name": f"{prefix}last", "from": [*inputs, names[-1]]}}]


def along(path, x, y):
    """Points on a wire, which is a line and then a cubic curve."""
    corners = [(x + float(a), y + float(b)) for a, b in re.findall(r"(-?[\d.]+),(-?[\d.]+)", path)]
    for t in (step / 10 for step in range(11)):
        weights = [(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3]
        for found, shares in ((corners[:2], [1 - t, t]), (corners[1:], weights)):
            yield [sum(s * p[axis] for s, p in zip(shares, found, strict=True)) for axis in (0, 1)]


class Chart:
    def __init__(self, svg):
        self.cards, self.wires = [], []  # (name, left, top, right, bottom); lists of points
        for element, x, y in shown(svg):
            card = element.find(f"{SVG}rect[@rx='7']")
            if card is not None:
                size = x + float(card.get("width")), y + float(card.get("height"))
                self.cards.append((element.findtext(f"{SVG}text").split()[-1], x, y, *size))
            if element.tag == f"{SVG}path":
                self.wires.append(list(along(element.get("d"), x, y)))

    def card_at(self, x, y, margin=0.0):
        for name, left, top, right, bottom in self.cards:
            if left < x < right and top + margin < y < bottom - margin:
                return name
        return None

    def links(self):
        """By following each wire down from a card to the arrow at its end."""

        def ends(wire):
            x, y = wire[-1]
            onward = [w for w in self.wires if abs(w[0][0] - x) + abs(w[0][1] - y) < 0.8]
            return {end for w in onward for end in ends(w)} or {self.card_at(x, y + 8)}

        starts = ((self.card_at(w[0][0], w[0][1] - 2), w) for w in self.wires)
        return {(source, end) for source, wire in starts if source for end in ends(wire)}


@pytest.mark.parametrize("seed", range(12))
def test_random_networks(write, seed):
    rng = random.Random(seed)
    blocks = {
        "inner": {"inputs": ["p", "q"], "layers": random_layers(rng, "pq", [], "i")},
        "outer": {"inputs": ["p", "q"], "layers": random_layers(rng, "pq", ["inner"], "o")},
    }
    layers = random_layers(rng, "ab", blocks, "n")
    inputs = {name: {"type": "tensor", "shape": [4]} for name in "ab"}
    network = compile_spec(
        write(dump({"netc": 1, "inputs": inputs, "blocks": blocks, "layers": layers}))
    )
    for depth in (0, 2):
        chart = Chart(draw_svg(network, depth=depth))
        for a, b in itertools.combinations(chart.cards, 2):
            assert a[3] < b[1] or b[3] < a[1] or a[4] < b[2] or b[4] < a[2]
        assert not any(chart.card_at(*point, 0.5) for wire in chart.wires for point in wire)
        links = chart.links()
        assert None not in {reader for _, reader in links}
        if not depth:
            written = [options for layer in layers for options in layer.values()]
            reads = {o["name"]: o["from"] if "units" not in o else [o["from"]] for o in written}
            assert links == {(source, name) for name in reads for source in reads[name]}
