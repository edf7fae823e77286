"""A strided convolution of an image's few colours, as one of stride 1 over squares of pixels.

Matrix units take 16 channels or more at a time, and three would leave most of them idle.
"""

import math
from dataclasses import replace

import numpy as np

from netc.ir import Node, OnnxWriter, Operand, Value
from netc.ops._onnx import reshaped
from netc.ops._windows import onnx_move
from netc.ops.convolution import Conv
from netc.ops.encoding import ScalePixels

from .program import Program, groups_of, recast

_MOST_WASTE = 1.4  # the larger kernel's multiply-adds, over the first one's


class Squares(ScalePixels):
    """Pixels less their mean, with each square of `side` by `side` as the channels of one."""

    side: int = 1
    pads: tuple[tuple[int, int], ...] = ()  # before and after the rows, and the columns
    half: bool = False

    def arranged(self, graph: OnnxWriter, x: Operand, fill: str) -> str:
        """From [N, H, W, C] in any type to channels first. A negative pad cuts."""
        y = x.text
        if self.side > 1:
            (top, bottom), (left, right) = self.pads
            colours, height, width = map(x.type.fixed, range(3))
            rows, columns = (
                (top + height + bottom) // self.side,
                (left + width + right) // self.side,
            )
            pads = graph.ints([0, top, left * colours, 0, bottom, right * colours])
            y = graph.node("Pad", reshaped(graph, y, 0, height, -1), pads, fill, mode="constant")
            y = reshaped(graph, y, -1, self.side, columns, self.side * colours)
            y = graph.node("Transpose", y, perm=[0, 2, 1, 3])
            y = reshaped(graph, y, -1, rows, columns, self.side**2 * colours)
        return onnx_move(graph, y, 4, 3, 1)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        y = graph.node("Cast", x, to=10 if self.half else 1, saturate=1)
        y = graph.node("Sub", y, graph.floats(self.mean)) if any(self.mean) else y
        return self.arranged(graph, replace(x, text=y), graph.floats(0.0))


def pixels_before(program: Program, node: Node) -> Node | None:
    """What gives a layer one image's pixels, less their mean, if nothing else reads them."""
    source = program.sole_source(node)
    if source and isinstance(source.op, ScalePixels) and source.op.only_shifts:
        return source if source.outputs[0].type.rank == 3 else None
    return None


def in_squares(program: Program) -> Program:
    """sum over k of w[k] x[s i + k] = sum over a and b of w[s a + b] x[s (i + a) + b]."""

    def rule(conv: Node) -> list[Node] | None:
        if type(conv.op) is not Conv or groups_of(conv) != 1:
            return None
        x, scaling = conv.inputs[0].type, pixels_before(program, conv)
        if not scaling or not all(isinstance(size, int) for size in x.shape):
            return None
        windows = conv.op.windows(x)
        side = int(windows[0].stride)
        if side == 1 or any((w.stride, w.dilation) != (side, 1) for w in windows):
            return None
        weight = program.weight(conv, "weight")
        taps = [math.ceil(size / side) for size in weight.shape[2:]]
        if math.prod(taps) * side**2 > _MOST_WASTE * math.prod(weight.shape[2:]):
            return None
        sizes = [conv.outputs[0].type.fixed(axis) + n - 1 for axis, n in enumerate(taps, 1)]
        pads = tuple(
            (int(w.before), size * side - int(w.before) - x.fixed(axis))
            for axis, (w, size) in enumerate(zip(windows, sizes, strict=True), 1)
        )
        whole = np.zeros((*weight.shape[:2], taps[0] * side, taps[1] * side), np.float32)
        whole[..., : weight.shape[2], : weight.shape[3]] = weight
        whole = whole.reshape(*weight.shape[:2], taps[0], side, taps[1], side)
        whole = whole.transpose(0, 3, 5, 1, 2, 4).reshape(len(weight), -1, *taps)
        squares = (Value("", replace(x, shape=(whole.shape[1], *sizes))),)
        op = conv.op.model_copy(update={"kernel": tuple(taps), "stride": 1, "pad": 0})
        weighted = program.with_weights(conv, weight=whole, bias=program.bias(conv))
        return [
            replace(scaling, op=recast(scaling.op, Squares, side=side, pads=pads), outputs=squares),
            replace(weighted, op=op, inputs=squares),
        ]

    return program.rewritten(rule)
