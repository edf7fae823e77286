"""What a network makes of an image: first kernels, feature maps and neighbours."""

import numpy as np

from netc.ir import Node, Value
from netc.ops.convolution import Conv
from netc.ops.dense import Dense
from netc.ops.pixels import MaskedConv
from netc.ops.shaping import Flatten
from netc.ops.unsupervised import Rbm
from netc.passes.speed import Program
from netc_runtime import data
from netc_runtime.predictions import label_names

from .markup import Html, figure, picture, remark, row, spaced, tag
from .subject import Subject, layer_result, seeing, shown

_TOWERS, _KERNELS, _LAYERS, _MAPS, _QUERIES, _NEIGHBOURS = 8, 64, 6, 16, 6, 8
_IMAGE_AXES = ("C", "H", "W")


def _filters(program: Program, node: Node) -> np.ndarray | None:
    """[filters, C, H, W], if the layer's weights are pictures."""
    source, op = program.producers.get(node.inputs[0]), node.op
    flattened = source and isinstance(source.op, Flatten) and source.inputs[0].type
    if isinstance(op, Conv) and node.inputs[0].type.axes == _IMAGE_AXES:
        parts = [program.weight(node, name) for name in node.weights if name.endswith("weight")]
        return np.concatenate(parts) if len({part.shape for part in parts}) == 1 else None
    whole = isinstance(op, Rbm) or (isinstance(op, Dense) and op.reads == "all")
    if whole and flattened and flattened.axes == _IMAGE_AXES:
        weight = program.weight(node, "weight")
        shape = map(flattened.fixed, range(3))
        return (weight.T if isinstance(op, Dense) and op.transpose else weight).reshape(-1, *shape)
    return None


def _kernel_grid(filters: np.ndarray, alt: str) -> Html:
    filters = filters if filters.shape[1] == 3 else filters.mean(1, keepdims=True)
    peaks = np.abs(filters).max((1, 2, 3), keepdims=True).clip(1e-30)
    pixels = np.moveaxis(127.5 + 127.5 * filters / peaks, 1, 3)
    tiles = (picture(kernel, f"{alt}, kernel {n}", 66) for n, kernel in enumerate(pixels))
    return tag("div", tiles, class_="strip kernels")


def kernels(subject: Subject) -> list[Html]:
    program, figures, shown_modules = subject.program, [], set()
    raw = {value for value in program.graph.inputs if value.type.dtype == "uint8"}
    for node in program.graph.nodes:
        if not raw.intersection(node.inputs):
            continue
        if not any(weight.learned for weight in node.weights.values()):
            raw.update(node.outputs)
        elif node.module not in shown_modules and (found := _filters(program, node)) is not None:
            shown_modules.add(node.module)
            towers = np.split(found, node.outputs[0].type.towers)
            for number, own in enumerate(towers[:_TOWERS]):
                name = node.module + f", tower {number}" * (len(towers) > 1)
                count = f"the first {_KERNELS} of " * (len(own) > _KERNELS) + f"{len(own):,}"
                size = "x".join(map(str, own.shape[2:]))
                grid = _kernel_grid(own[:_KERNELS], name)
                figures.append(figure(grid, f"{name}: {count} kernels of {size}"))
    text = "Each kernel has its own scale, and mid-grey is 0."
    return [remark(text), row(figures)] if figures else []


def _maps(name: str, value: Value, maps: np.ndarray) -> Html:
    """Each tower has an equal share."""
    towers = np.split(np.arange(len(maps)), value.type.towers)
    spreads, each = np.nan_to_num(maps.std((1, 2))), max(_MAPS // len(towers), 1)
    chosen = [c for own in towers[:_MAPS] for c in sorted(own[np.argsort(-spreads[own])[:each]])]
    tiles = []
    for channel in chosen:
        shares = (maps[channel] - maps[channel].min()) / max(np.ptp(maps[channel]), 1e-30)
        tile = picture(255 * shares[..., None], f"channel {channel}", 70)
        tiles.append(tag("span", tile, title=f"channel {channel}"))
    return figure(tag("div", tiles, class_="strip"), f"{name} {list(maps.shape)}")


def feature_maps(subject: Subject) -> list[Html]:
    flat = subject.program.graph
    seen = seeing(flat)
    nodes = [
        node
        for node in flat.nodes
        if isinstance(node.op, Conv | MaskedConv) and node.outputs[0] in seen
        if node.outputs[0].type.axes == _IMAGE_AXES and not node.outputs[0].type.folded
    ]
    if not nodes or not (batches := subject.first(1)):
        return []
    image = seen[nodes[0].outputs[0]]
    nodes = spaced([node for node in nodes if seen[node.outputs[0]] is image], _LAYERS)
    values = [layer_result(flat, node.outputs[0]) for node in nodes]
    arrays = subject.probe(values)(batches[0])
    text = "The channels that vary most on this image, each from its lowest value to its highest."
    return [
        remark(text),
        row(shown(subject.field(image.name), batches[0][image.name][0])),
        *(row(_maps(n.layer, v, a[0])) for n, v, a in zip(nodes, values, arrays, strict=True)),
    ]


def nearest_images(subject: Subject) -> list[Html]:
    survey, value = subject.survey, subject.features
    if not survey or survey.features is None or not value or len(survey.rows) < 2:
        return []
    image = subject.field(seeing(subject.program.graph)[value].name)
    named = next((field for field in subject.fields if isinstance(field, data.Class)), None)
    labels, lines = label_names(named) if named else [], []
    for query in survey.rows.argsort()[:_QUERIES]:
        distances = np.linalg.norm(survey.features - survey.features[query], axis=1)
        distances[query] = -1
        places, figures = distances.argsort(kind="stable")[: _NEIGHBOURS + 1], []
        for place, batch in zip(places, subject.take(survey.rows[places]), strict=True):
            label = labels[batch[named.name][0]] if named else None
            caption = "query" if place == query else f"{distances[place]:.3g}"
            content = [shown(image, batch[image.name][0], 112), tag("b", label, title=label)]
            figures.append(tag("div", figure(content, caption), class_="card", style="width:112px"))
        lines.append(row(figures))
    layer = subject.program.producers[value].layer
    text = (
        f"The first image of each row, then the nearest among the {len(survey.rows):,}, by the"
        f" Euclidean distance of the {value.type.size:,} numbers that {layer} gives."
    )
    return [remark(text), *lines]
