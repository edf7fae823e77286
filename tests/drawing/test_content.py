"""What a diagram says about a network."""

import re
from dataclasses import replace

import pytest

import netc
from netc.drawing import draw_mermaid, draw_svg
from netc.ir import Call
from netc.passes import inline, parameter_count
from netc.spec import compile_spec

from .reading import SVG, TIMES, flowchart, shown, texts


@pytest.mark.parametrize("depth", [0, 1, 9])
def test_the_layers_parameters_add_up_to_the_networks(shipped, depth):
    for stem, network in shipped.items():
        for entry in (None, *network.entries):
            text = draw_mermaid(network, entry, depth=depth)
            counts = re.findall(r"^ *n\d+(?:t0)?[\[(].*>([\d,]+) param", text, re.MULTILINE)
            total = sum(int(count.replace(",", "")) for count in counts)
            assert total == parameter_count(inline((entry or network).graph)), stem


def test_alexnet_has_the_papers_shapes_and_crossings(shipped):
    found = texts(draw_svg(shipped["alexnet"]))
    shapes = [text.replace(TIMES, " ") for text in found if re.fullmatch(rf"[\d{TIMES}]+", text)]
    towered = ["48 55 55", "128 27 27", "192 13 13", "192 13 13", "128 13 13", "2048", "2048"]
    assert shapes == ["3 224 224", *(s for s in towered for _ in range(2)), "1000", "1000"]
    assert {"tower 0", "tower 1", f"conv 11{TIMES}11", f"maxpool 3{TIMES}3"} <= set(found)
    _, links = flowchart(draw_mermaid(shipped["alexnet"]))
    crossing = {(a, b) for a, arrow, b in links if arrow == "==>"}
    pairs = [("maxpool2", "conv3"), ("flatten1", "fc6"), ("fc6", "fc7")]
    assert crossing == {
        *((f"{a}, tower {t}", f"{b}, tower {1 - t}") for a, b in pairs for t in (0, 1)),
        ("fc7, tower 0", "fc8"),
        ("fc7, tower 1", "fc8"),
    }


def test_a_folded_block_crosses_where_its_layers_do(write):
    spec = write("""
        netc: 1
        inputs: {x: {type: tensor, shape: [6]}}
        towers: 3
        blocks:
          shifted:
            - dense: {units: 6, reads: own}
            - dense: {units: 6, reads: [[0], [0], [2]]}
        layers:
          - dense: {name: a, units: 6}
          - shifted: {name: b}
          - softmax: {name: c}
    """)
    _, links = flowchart(netc.draw(spec, format="mermaid").text)

    def into(name):
        return {(int(a[-1]), arrow, int(b[-1])) for a, arrow, b in links if b.startswith(name)}

    assert into("b") == {(0, "-->", 0), (0, "==>", 1), (2, "-->", 2)}
    assert len(into("c")) == 9  # a softmax needs every tower's scores


def test_skips_states_and_shared_weights(shipped):
    _, links = flowchart(draw_mermaid(shipped["unet"]))
    assert {a for a, _, b in links if b == "up1"} == {"up2", "down1"}
    nodes, links = flowchart(draw_mermaid(shipped["attention"]))
    assert {a for a, _, b in links if b == "decoder"} == {"target_words", "encoder"}
    assert "reads encoder.h, encoder.c" in nodes["decoder"]
    assert not [name for name in nodes if "lengths" in name]
    nodes, _ = flowchart(draw_mermaid(shipped["gan"]))
    assert "shares weights with on_real" in nodes["on_fake"]
    assert "predicts real" in nodes["fake"]


@pytest.mark.parametrize(
    ("options", "frames"),
    [
        ({}, []),
        ({"unfold": ["layer2"]}, ["layer2.0", "layer2.1"]),
        ({"unfold": ["layer2.1"]}, ["layer2.1"]),
        ({"unfold": ["layer3.0.downsample"]}, ["layer3.0", "downsample"]),
        ({"unfold": ["project"]}, [n for i in "234" for n in (f"layer{i}.0", "downsample")]),
        ({"depth": 1}, [f"layer{i}.{j}" for i in "1234" for j in "01"]),
    ],
)
def test_unfolding(shipped, options, frames):
    network = shipped["resnet18"]
    assert re.findall(r'subgraph \w+ \["([\w.]+),', draw_mermaid(network, **options)) == frames
    headings = [t[4:] for t in texts(draw_svg(network, **options)) if "\N{MINUS SIGN}" in t]
    assert headings == frames


@pytest.mark.parametrize("name", ["<script>", "=1+1", '"""', "`a` **b** &amp; #35;", '"]\nend'])
def test_a_name_stays_text(write, name):
    spec = write("""
        netc: 1
        inputs: {x: {type: tensor, shape: [2]}}
        blocks: {inner: [{dense: 2}]}
        layers: [inner]
    """)
    network = compile_spec(spec)
    node = network.graph.nodes[-1]
    node = replace(node, layer=name, op=Call("block", replace(node.op.graph, name=name)))
    graph = replace(network.graph, nodes=(*network.graph.nodes[:-1], node))
    network = replace(network, name=name, graph=graph)
    for depth in (0, 1):
        svg = draw_svg(network, depth=depth)
        assert sum(text.endswith(name.replace("\n", " ")) for text in texts(svg)) == 3
        tags = {element.tag.removeprefix(SVG) for element, _, _ in shown(svg)}
        assert tags <= {"g", "path", "polygon", "rect", "text", "title"}
        for label in re.findall(r'"(.*)"', draw_mermaid(network, depth=depth)):
            assert re.fullmatch(r"([\w ,.]|<br>|#\d+;)*", label)
    assert flowchart(draw_mermaid(network))[0][name][0] == name
