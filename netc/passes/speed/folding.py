"""Passes that remove work on any hardware."""

from dataclasses import replace

import numpy as np

from netc.ir import Node, Op, Value
from netc.ops.activations import Relu, Relu6
from netc.ops.convolution import Conv
from netc.ops.dense import Dense
from netc.ops.encoding import ScalePixels
from netc.ops.normalisation import BatchNorm
from netc.ops.pooling import MaxPool

from .program import Program, groups_of


def drop_inert(program: Program) -> Program:
    """dropout(x) = x, which lets the other passes see the layers on either side as neighbours."""
    same: dict[Value, Value] = {}
    nodes = []
    for node in program.graph.nodes:
        inputs = tuple(same.get(value, value) for value in node.inputs)
        assert isinstance(node.op, Op)
        if node.op.inert and node.outputs[0] not in program.looped:
            before, after = inputs[0].type, node.outputs[0].type
            if (before.axes, before.towers) == (after.axes, after.towers):
                same[node.outputs[0]] = inputs[0]
        nodes.append(replace(node, inputs=inputs))
    return program.with_nodes(nodes)


def fold_batchnorm(program: Program) -> Program:
    """s * (W x + b - mean) + shift = (s W) x + (s * (b - mean) + shift)."""

    def rule(norm: Node) -> list[Node] | None:
        if not isinstance(norm.op, BatchNorm) or not (layer := program.sole_source(norm)):
            return None
        if not isinstance(layer.op, Conv | Dense) or not groups_of(layer):
            return None
        gain, shift, mean, variance = (
            program.weight(norm, name).astype(np.float64)
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale, weight = gain / np.sqrt(variance + norm.op.eps), program.weight(layer, "weight")
        along = [-1] if getattr(layer.op, "transpose", False) else [-1, *[1] * (weight.ndim - 1)]
        folded = program.with_weights(
            layer,
            weight=weight * scale.astype(np.float32).reshape(along),
            bias=((program.bias(layer) - mean) * scale + shift).astype(np.float32),
        )
        return [replace(folded, outputs=norm.outputs)]

    return program.rewritten(rule)


def fold_scaling(program: Program) -> Program:
    """W ((x - mean) / std) = (W / std) (x - mean). Without padding, the mean joins the bias too."""

    def rule(conv: Node) -> list[Node] | None:
        if not isinstance(conv.op, Conv) or groups_of(conv) != 1:
            return None
        scaling = program.sole_source(conv)
        if not scaling or type(scaling.op) is not ScalePixels:
            return None
        weight, bias = program.weight(conv, "weight"), program.bias(conv)
        mean, std = (np.reshape(n, (-1, 1, 1)) for n in (scaling.op.mean, scaling.op.std))
        weight, left = weight / std, {"std": (1.0,)}
        if not any(w.before or w.after for w in conv.op.windows(conv.inputs[0].type)):
            bias, left["mean"] = bias - (weight * mean).sum((1, 2, 3)), (0.0,)
        pixels = (Value("", conv.inputs[0].type),)
        arrays = {"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)}
        return [
            replace(scaling, op=scaling.op.model_copy(update=left), outputs=pixels),
            replace(program.with_weights(conv, **arrays), inputs=pixels),
        ]

    return program.rewritten(rule)


def relu_after_pool(program: Program) -> Program:
    """max(relu(a), relu(b)) = relu(max(a, b)), on fewer values."""

    def rule(pool: Node) -> list[Node] | None:
        if not isinstance(pool.op, MaxPool) or not (relu := program.sole_source(pool)):
            return None
        if not isinstance(relu.op, Relu | Relu6):
            return None
        between = (Value("", pool.outputs[0].type),)
        return [
            replace(pool, inputs=relu.inputs, outputs=between),
            replace(relu, inputs=between, outputs=pool.outputs),
        ]

    return program.rewritten(rule)


FOLDS = (drop_inert, fold_batchnorm, fold_scaling)
