"""Winograd's convolution (Lavin and Gray, 2016), written as gathers and matrix products.

A tile of `m` results of a kernel of `r` taps is A [(G w) * (B x)], along each of the two axes. That
takes (m + r - 1)^2 products for each pair of channels, where a plain convolution takes (m r)^2.
"""

import math
from dataclasses import replace

import numpy as np

from netc.ir import Node, OnnxWriter, Operand, TensorType
from netc.ops._ragged import onnx_places
from netc.ops.convolution import Conv

from .program import Array, Program, groups_of, recast

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # with infinity; more would cost too many digits
_TILES = {3: (2, 4), 5: (4,)}  # by the kernel's size

# The cost model, in a plain convolution's multiply-adds, as fitted to ONNX Runtime with AVX2.
_PRODUCT, _TRANSFORM, _NODES = 1.25, 55, 4e6
_COLUMNS = 16  # a matrix product does no less work for fewer
_FEW_TILES = 32


def matrices(tile: int, taps: int) -> tuple[Array, Array, Array]:
    """A, G and B of Toom and Cook's method: evaluate two polynomials, multiply, and interpolate."""
    size = tile + taps - 1

    def evaluate(terms: int) -> Array:
        powers = np.vander(np.array(_POINTS[: size - 1]), terms, increasing=True)
        return np.vstack([powers, np.eye(terms)[-1]])

    return evaluate(tile).T, evaluate(taps), np.linalg.inv(evaluate(size)).T


def _tile_counts(result: TensorType, tile: int) -> tuple[int, int]:
    return math.ceil(result.fixed(1) / tile), math.ceil(result.fixed(2) / tile)


def _gather(graph: OnnxWriter, tensor: str, batch: str, first: str, step: str) -> str:
    """Rows `first + n * step` of a matrix, for each example n, along the last axis but one."""
    examples = graph.counting("Unsqueeze", batch, graph.ints([1]))
    moved = graph.counting("Mul", examples, step)
    return graph.node("Gather", tensor, graph.counting("Add", moved, first), axis=0)


class WinogradConv(Conv):
    """Its weight is G w G', as [points, points, groups] matrices."""

    tile: int
    weights_first: bool  # ONNX Runtime repacks a product's second matrix, so that is the smaller

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        def reshaped(tensor: str, *shape: int) -> str:
            return graph.node("Reshape", tensor, graph.ints(shape), allowzero=0)

        def transformed(tensor: str, matrix: Array) -> str:
            size, left = matrix.shape[1], graph.floats(matrix)
            tensor = graph.node("MatMul", left, reshaped(tensor, size, -1))
            return graph.node("MatMul", left, reshaped(tensor, len(matrix), size, -1))

        result, (inputs, outputs, groups) = self.infer(x.type), self.parts(x.type)[""]
        inputs, outputs = inputs // groups, outputs // groups
        down, _, across = matrices(self.tile, self.windows(x.type)[0].kernel)
        batch, size = onnx_places(graph, x, 0), len(across)
        y = reshaped(graph.node("Transpose", x, perm=[0, 2, 3, 1]), -1, inputs)
        y = graph.node("Concat", y, graph.floats(np.zeros((1, inputs))), axis=0)
        first, step = map(graph.ints, self._tiles(x.type, size, groups))
        y = transformed(_gather(graph, y, batch, first, step), across)
        y = reshaped(y, size * size * groups, -1, inputs)  # a row for each example and tile
        if self.weights_first:
            y = graph.node("Transpose", y, perm=[0, 2, 1])
            y = transformed(graph.node("MatMul", graph.weight("weight"), y), down)
            y = reshaped(y, self.tile**2 * groups, outputs, -1)
            y = graph.node("Transpose", y, perm=[0, 2, 1])
        else:
            y = transformed(graph.node("MatMul", y, graph.weight("weight")), down)
        y = self._untiled(graph, reshaped(y, -1, outputs), x, batch, groups)
        y = reshaped(y, -1, result.fixed(1), result.fixed(2), self.filters)
        y = graph.node("Add", y, graph.weight("bias")) if graph.weight("bias") else y
        return graph.node("Transpose", y, perm=[0, 3, 1, 2])

    def _tiles(self, x: TensorType, size: int, groups: int) -> tuple[Array, Array]:
        """Where [size, size, groups, example, tile] lies in [N, H, W, groups]; -1 is the zeros."""
        (rows, columns), (top, left) = _tile_counts(self.infer(x), self.tile), self.windows(x)
        a, b, group, row, column = np.ogrid[:size, :size, :groups, :rows, :columns]
        down, along = row * self.tile + a - top.before, column * self.tile + b - left.before
        height, width = x.fixed(1), x.fixed(2)
        inside = (down >= 0) & (down < height) & (along >= 0) & (along < width)
        first = np.where(inside, (down * width + along) * groups + group, -1)
        first = first.reshape(-1, 1, rows * columns)
        return first, (first >= 0) * height * width * groups

    def _untiled(self, graph: OnnxWriter, y: str, x: Operand, batch: str, groups: int) -> str:
        """From the rows [tile, tile, groups, example, tile's number] to [N, H, W, groups]."""
        result = self.infer(x.type)
        rows, columns = _tile_counts(result, self.tile)
        down, along, group = np.ogrid[: result.fixed(1), : result.fixed(2), :groups]
        block = ((down % self.tile) * self.tile + along % self.tile) * groups + group
        number = np.broadcast_to(down // self.tile * columns + along // self.tile, block.shape)
        examples = graph.counting("Shape", x, start=0, end=1)
        starts = graph.counting("Mul", examples, graph.ints(block.ravel() * rows * columns))
        first = graph.counting("Add", starts, graph.ints(number.ravel()))
        return _gather(graph, y, batch, first, graph.ints(rows * columns))


def _cost(node: Node, taps: int, tile: int) -> float:
    """For one example, where the weights' size counts most against the method."""
    inputs, result = node.inputs[0].type.channels, node.outputs[0].type
    tiles, pairs = math.prod(_tile_counts(result, tile)), inputs * result.channels
    products = _PRODUCT * pairs / groups_of(node) * max(tiles, _COLUMNS)
    transforms = _TRANSFORM * tiles * (inputs + result.channels)
    return (tile + taps - 1) ** 2 * (products + transforms) + _NODES


def as_winograd(program: Program, node: Node, tile: int) -> Node:
    weight, groups = program.weight(node, "weight"), groups_of(node)
    taps = matrices(tile, weight.shape[2])[1]
    grouped = weight.reshape(groups, -1, *weight.shape[1:])
    points = np.einsum("ai,bj,gocij->abgoc", taps, taps, grouped, optimize=True)
    points = points.reshape(-1, *points.shape[3:])
    few = math.prod(_tile_counts(node.outputs[0].type, tile)) < _FEW_TILES
    arrays = {"weight": (points if few else points.swapaxes(1, 2)).astype(np.float32, order="C")}
    arrays |= {"bias": program.bias(node)} if "bias" in node.weights else {}
    op = recast(node.op, WinogradConv, tile=tile, weights_first=few)
    return replace(program.with_weights(node, **arrays), op=op)


def winograd(program: Program) -> Program:
    """For each convolution that it makes faster, even on one example."""

    def rule(node: Node) -> list[Node] | None:
        if type(node.op) is not Conv or not groups_of(node):
            return None
        x = node.inputs[0].type
        fixed = all(isinstance(size, int) for size in x.shape)
        if x.dtype != "float32" or x.rank != 3 or x.channel_axis or not fixed:
            return None
        taps = int(node.op.windows(x)[0].kernel)
        if any((w.kernel, w.stride, w.dilation) != (taps, 1, 1) for w in node.op.windows(x)):
            return None
        plain = node.op.multiply_adds(node.outputs[0].type, x)
        _, tile = min([(plain, 0), *((_cost(node, taps, n), n) for n in _TILES.get(taps, ()))])
        return [as_winograd(program, node, tile)] if tile else None

    return program.rewritten(rule)
