"""Winograd's convolution (Lavin and Gray, 2016), written as gathers and matrix products.

A tile of `m` results of a kernel of `r` taps is A [(G w) * (B x)], along each of the two axes. That
takes (m + r - 1)^2 products for each pair of channels, where a plain convolution takes (m r)^2.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from netc.ir import Node, OnnxWriter, Operand, TensorType
from netc.ops._onnx import reshaped
from netc.ops.convolution import Conv

from .program import Array, Program, groups_of, recast

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # with infinity; more would cost too many digits
_TILES = {3: (2, 4, 5), 5: (4,)}  # by the kernel's size

# The cost model, in a plain convolution's multiply-adds, as fitted to ONNX Runtime with AVX2.
_PRODUCT, _TRANSFORM, _NODES = 1.25, 55, 4e6
_COLUMNS = 16  # a matrix product does no less work for fewer
_FEW_TILES, _BATCH = 32, 4
_WORTH = 0.85  # of the time without it; a smaller gain is lost in the model's error
_SECOND_BYTES = 24 << 20  # the most that a layer's weights for batches may add to the file


def matrices(tile: int, taps: int) -> tuple[Array, Array, Array]:
    """A, G and B of Toom and Cook's method: evaluate two polynomials, multiply, and interpolate."""
    size = tile + taps - 1

    def evaluate(terms: int) -> Array:
        powers = np.vander(np.array(_POINTS[: size - 1]), terms, increasing=True)
        return np.vstack([powers, np.eye(terms)[-1]])

    return evaluate(tile).T, evaluate(taps), np.linalg.inv(evaluate(size)).T


def _tile_counts(result: TensorType, tile: int) -> tuple[int, int]:
    return math.ceil(result.fixed(1) / tile), math.ceil(result.fixed(2) / tile)


def _gather(graph: OnnxWriter, tensor: str, count: str, first: str, step: str) -> str:
    """Rows `first + n * step` of a matrix, for each example n, along the last axis but one."""
    end = graph.counting("Squeeze", count, graph.ints([0]))
    batch = graph.counting("Range", graph.ints(0), end, graph.ints(1))
    examples = graph.counting("Unsqueeze", batch, graph.ints([1]))
    moved = graph.counting("Mul", examples, step)
    return graph.node("Gather", tensor, graph.counting("Add", moved, first), axis=0)


def _weights_first(result: TensorType, tile: int) -> bool:
    """ONNX Runtime repacks a product's second matrix, so that should be the smaller."""
    return math.prod(_tile_counts(result, tile)) < _FEW_TILES


def _transformed(graph: OnnxWriter, tensor: str, matrix: Array) -> str:
    """Along each of the first two axes."""
    size, left = matrix.shape[1], graph.floats(matrix)
    tensor = graph.node("MatMul", left, reshaped(graph, tensor, size, -1))
    return graph.node("MatMul", left, reshaped(graph, tensor, len(matrix), size, -1))


class WinogradConv(Conv):
    """For each size of tile it has G w G', as [points, points, groups] matrices."""

    tiles: tuple[int, ...]  # with two, the second is for batches

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        result, (inputs, _, groups) = self.infer(x.type), self.parts(x.type)[""]
        pixels = graph.node("Transpose", x, perm=[0, 2, 3, 1])
        count = graph.counting("Shape", pixels, start=0, end=1)
        rows = reshaped(graph, pixels, -1, inputs // groups)
        rows = graph.node("Concat", rows, graph.floats(np.zeros((1, inputs // groups))), axis=0)
        alone, *batched = (
            partial(self._convolved, graph, Operand(rows, x.type), count, tile)
            for tile in self.tiles
        )
        few = graph.counting("Less", count, graph.ints([_BATCH]))
        y = graph.choice(few, alone, *batched) if batched else alone()
        y = reshaped(graph, y, -1, result.fixed(1), result.fixed(2), self.filters)
        y = graph.node("Add", y, graph.weight("bias")) if graph.weight("bias") else y
        return graph.node("Transpose", y, perm=[0, 3, 1, 2])

    def _convolved(self, graph: OnnxWriter, x: Operand, count: str, tile: int) -> str:
        """From rows [N, H, W, groups], and one of zeros, to the result's rows in that order."""
        result, (inputs, outputs, groups) = self.infer(x.type), self.parts(x.type)[""]
        down, _, across = matrices(tile, self.windows(x.type)[0].kernel)
        weight, size = graph.weight(f"tile{tile}"), len(across)
        first, step = map(graph.ints, self._tiled(x.type, tile, size, groups))
        y = _transformed(graph, _gather(graph, x.text, count, first, step), across)
        y = reshaped(graph, y, size * size * groups, -1, inputs // groups)
        if _weights_first(result, tile):
            y = graph.node("MatMul", weight, graph.node("Transpose", y, perm=[0, 2, 1]))
            y = _transformed(graph, y, down)
            y = reshaped(graph, y, tile * tile * groups, outputs // groups, -1)
            y = graph.node("Transpose", y, perm=[0, 2, 1])
        else:
            y = _transformed(graph, graph.node("MatMul", y, weight), down)
        return _untiled(
            graph, reshaped(graph, y, -1, outputs // groups), count, result, tile, groups
        )

    def _tiled(self, x: TensorType, tile: int, size: int, groups: int) -> tuple[Array, Array]:
        """Where [size, size, groups, example, tile] lies in [N, H, W, groups]; -1 is the zeros."""
        (rows, columns), (top, left) = _tile_counts(self.infer(x), tile), self.windows(x)
        a, b, group, row, column = np.ogrid[:size, :size, :groups, :rows, :columns]
        down, along = row * tile + a - top.before, column * tile + b - left.before
        height, width = x.fixed(1), x.fixed(2)
        inside = (down >= 0) & (down < height) & (along >= 0) & (along < width)
        first = np.where(inside, (down * width + along) * groups + group, -1)
        first = first.reshape(-1, 1, rows * columns)
        return first, (first >= 0) * height * width * groups


def _untiled(
    graph: OnnxWriter, y: str, count: str, result: TensorType, tile: int, groups: int
) -> str:
    """From the rows [tile, tile, groups, example, tile's number] to [N, H, W, groups]."""
    rows, columns = _tile_counts(result, tile)
    down, along, group = np.ogrid[: result.fixed(1), : result.fixed(2), :groups]
    block = ((down % tile) * tile + along % tile) * groups + group
    number = np.broadcast_to(down // tile * columns + along // tile, block.shape)
    starts = graph.counting("Mul", count, graph.ints(block.ravel() * rows * columns))
    first = graph.counting("Add", starts, graph.ints(number.ravel()))
    return _gather(graph, y, count, first, graph.ints(rows * columns))


def _cost(node: Node, taps: int, tile: int, batch: int) -> float:
    """For each example. A large tile has more weights to read, which a batch shares."""
    inputs, result = node.inputs[0].type.channels, node.outputs[0].type
    tiles, pairs = math.prod(_tile_counts(result, tile)), inputs * result.channels
    products = _PRODUCT * pairs / groups_of(node) * max(tiles, _COLUMNS / batch)
    transforms = _TRANSFORM * tiles * (inputs + result.channels)
    return (tile + taps - 1) ** 2 * (products + transforms) + _NODES / batch


def as_winograd(program: Program, node: Node, *tiles: int) -> Node:
    weight = program.weight(node, "weight")
    grouped = weight.reshape(groups_of(node), -1, *weight.shape[1:])
    arrays = {"bias": program.bias(node)} if "bias" in node.weights else {}
    for tile in tiles:
        taps = matrices(tile, weight.shape[2])[1]
        points = np.einsum("ai,bj,gocij->abgoc", taps, taps, grouped, optimize=True)
        points = points.reshape(-1, *points.shape[3:])
        points = points if _weights_first(node.outputs[0].type, tile) else points.swapaxes(1, 2)
        arrays[f"tile{tile}"] = points.astype(np.float32, order="C")
    op = recast(node.op, WinogradConv, tiles=tiles)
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
        if taps not in _TILES:
            return None
        cost = partial(_cost, node, taps)
        alone, batched = (min(_TILES[taps], key=partial(cost, batch=n)) for n in (1, _BATCH))
        if cost(alone, 1) >= _WORTH * node.op.multiply_adds(node.outputs[0].type, x):
            return None
        size = program.weight(node, "weight").nbytes * (batched + taps - 1) ** 2 / taps**2
        worth_both = cost(batched, _BATCH) < _WORTH * cost(alone, _BATCH) and size < _SECOND_BYTES
        return [as_winograd(program, node, alone, *[batched] * worth_both)]

    return program.rewritten(rule)
