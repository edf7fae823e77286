"""The lines of a spec: layers with their activations merged in, their names and their weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netc.ir import REGISTRY

from .layers import Layer
from .naming import Names, wanted_name, without_shared_scope, word
from .source import Array

_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "sigmoid", "tanh", "softplus"}
_ACTIVATIONS |= {"hardsigmoid", "hardswish", "clamp"}


@dataclass(eq=False)
class Line:
    """A layer, with the activation and the dropout that follow it."""

    layer: Layer
    sources: list["Line"]
    name: str = ""
    keys: dict[str, Any] = field(default_factory=dict)  # those that any layer can have


def short_form(op: str, options: Mapping[str, Any]) -> Any:
    """`op`, `{op: main}` or `{op: options}`."""
    main = "formula" if op == "expr" else REGISTRY[op].main
    if list(options) == [main]:
        return {op: options[str(main)]}
    return {op: dict(options)} if options else op


def merged(layers: Sequence[Layer], outputs: Sequence[Layer]) -> dict[Layer, Line]:
    readers = Counter([*outputs, *(view.layer for layer in layers for view in layer.sources)])
    lines: dict[Layer, Line] = {}
    for layer in layers:
        key = "act" if layer.op in _ACTIVATIONS else "dropout" if layer.op == "dropout" else None
        above = lines[layer.source] if key else None
        if key and above and readers[layer.source] == 1 and above.layer.op != "input":
            same = not layer.name or word(wanted_name(above.layer)) in ("", layer.name)
            if same and not above.keys.keys() & {key, "dropout"}:
                rate = layer.options.get("rate", 0.5)
                above.keys[key] = short_form(layer.op, layer.options) if key == "act" else rate
                above.name, lines[layer] = layer.name, above
                continue
        lines[layer] = Line(layer, [lines[view.layer] for view in layer.sources], layer.name)
    return lines


def name_lines(lines: Sequence[Line], names: Names, referred: set[Line]) -> None:
    """Those that have weights, or that the spec refers to."""
    wanted = without_shared_scope([wanted_name(line.layer) for line in lines])
    for line, text in zip(lines, wanted, strict=True):
        if not line.name and word(text):
            line.name = names.claim(text, line.layer.op)
    counts: Counter[str] = Counter()
    for line in lines:
        op = line.layer.op
        counts[op] += 1
        if not line.name and (line.layer.weights or line in referred):
            line.name = names.claim(f"{op}{'_' * op[-1].isdigit()}{counts[op]}", op)


def tie(line: Line, owners: dict[tuple[str, str], Line]) -> None:
    """Layers that read one tensor of the model go on sharing it."""
    layer = line.layer
    if layer.op not in ("conv", "deconv", "dense", "embed"):
        return
    owner = owners.setdefault((layer.op.replace("deconv", "conv"), layer.hints[0]), line)
    own, other = layer.weights["weight"], owner.layer.weights["weight"]
    if owner is not line and "new" not in {*line.keys, *owner.keys}:
        if np.array_equal(own, other):
            line.keys["tie"] = owner.name
        elif layer.op == "dense" and np.array_equal(own, other.T):
            line.keys["tie"] = f"{owner.name}.T"


def weights_of_lines(lines: Sequence[Line]) -> dict[str, Array]:
    arrays = {}
    for line in lines:
        layer = line.layer
        for name, array in layer.weights.items():
            if layer.op in ("affine", "learned_relu"):
                array = array.reshape(
                    REGISTRY[layer.op](**layer.options).weights(layer.type)[name].shape
                )
            if name != "weight" or "tie" not in line.keys:
                arrays[f"{line.name}.{name}"] = np.ascontiguousarray(array)
    return arrays
