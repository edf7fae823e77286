"""An op's refusal of its inputs, as an error that shows their shapes and where those came from."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from netc.diagnostics import Error, Position, error
from netc.ir import CHANNELS, Invalid, Node, Op, Value
from netc.ops.convolution import Conv
from netc.ops.pooling import Pool


def explained(
    failure: Invalid, given: Sequence[Value], producers: Mapping[Value, Node], at: Position
) -> Error:
    label = ", ".join(f"{_describe(v, producers)} is {v.type}" for v in given if v.type.batched)
    hint = failure.hint
    if not hint and failure.code == "shape-mismatch":
        hint = _mismatch_hint(given, producers)
    return error(failure.code, failure.message, at, label, hint)


def _describe(value: Value, producers: Mapping[Value, Node]) -> str:
    node = producers.get(value)
    return value.name or (f"`{node.op.op}`'s result" if node and isinstance(node.op, Op) else "it")


def _mismatch_hint(given: Sequence[Value], producers: Mapping[Value, Node]) -> str | None:
    """Name the layer at which one branch came to differ from the other."""
    if len(given) < 2:
        return None
    if len({value.type.rank for value in given}) > 1:
        return "give them the same axes first, with `flatten` or `reshape`"

    def extent(value: Value) -> tuple[Any, ...]:
        return tuple(
            n for n, axis in zip(value.type.shape, value.type.axes, strict=True) if axis != CHANNELS
        )

    if len(set(map(extent, given))) == 1:
        return "only the channels differ; a 1x1 conv or a dense layer changes their number"
    value = min(given, key=lambda v: math.prod(n for n in extent(v) if isinstance(n, int)))
    while (node := producers.get(value)) and node.inputs and node.position:
        if extent(node.inputs[0]) != extent(value):
            where = f"`{node.layer}` (line {node.position.line})"
            if isinstance(node.op, Conv | Pool) and node.op.stride not in (1, None):
                advice = "give the shortcut a 1x1 conv with the same stride"
                return f"{where} has stride {node.op.stride}; {advice}"
            return f"{where} changes the size from {node.inputs[0].type} to {value.type}"
        value = node.inputs[0]
    return None
