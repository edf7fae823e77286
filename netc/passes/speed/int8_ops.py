"""Layers on 8-bit numbers, in the QuantizeLinear and DequantizeLinear form that engines fuse."""

import numpy as np

from netc.ir import OnnxWriter, Op, Operand
from netc.ops._onnx import TO_FLOAT, reshaped
from netc.ops.convolution import Conv
from netc.ops.dense import Dense
from netc.ops.lrn import Lrn

from .program import Array
from .ranges import Grid
from .squares import Squares


def _parameters(graph: OnnxWriter, grid: Grid) -> tuple[str, str]:
    return graph.floats(grid.scale), graph.constant(np.array(grid.zero, np.uint8))


def quantised(graph: OnnxWriter, x: str | Operand, grid: Grid) -> str:
    return graph.node("QuantizeLinear", x, *_parameters(graph, grid))


def dequantised(graph: OnnxWriter, levels: str, grid: Grid) -> str:
    return graph.node("DequantizeLinear", levels, *_parameters(graph, grid))


def _weight(graph: OnnxWriter, name: str) -> str:
    parts = (graph.weight(f"{name}{part}") for part in ("", "_scale", "_zero"))
    return graph.node("DequantizeLinear", *parts, axis=0)


class Round(Op, op="round", hidden=True):
    """To the nearest number of a grid. Where its zero is level 0, that is also a ReLU."""

    mixes = "nothing"

    grid: Grid

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return dequantised(graph, quantised(graph, x, self.grid), self.grid)


class Pixels(Op, op="pixels", hidden=True):
    """An image's bytes are levels already."""

    grid: Grid
    squares: Squares

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        levels = self.squares.arranged(graph, x, _parameters(graph, self.grid)[1])
        return dequantised(graph, levels, self.grid)


class Int8Conv(Conv):
    def onnx_part(self, graph: OnnxWriter, x: Operand, weight: str, bias: str, groups: int) -> str:
        return super().onnx_part(graph, x, _weight(graph, "weight"), _weight(graph, "bias"), groups)


class Int8Dense(Dense):
    def onnx_part(self, graph: OnnxWriter, x: Operand, weight: str, bias: str, groups: int) -> str:
        return super().onnx_part(graph, x, _weight(graph, "weight"), _weight(graph, "bias"), groups)


class IntegerDense(Dense):
    """Fused already, as ONNX Runtime fuses nothing across the edge of a decoder's loop."""

    grid: Grid

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        levels, zero = quantised(graph, x, self.grid), _parameters(graph, self.grid)[1]
        y = graph.node("MatMulInteger", levels, graph.weight("weight"), zero)
        y = graph.node("Mul", graph.node("Cast", y, **TO_FLOAT), graph.weight("scale"))
        return graph.node("Add", y, graph.weight("bias"))


class Int8Lrn(Lrn):
    """The factor is a straight line in the sum of squares, or else comes from a table."""

    given_grid: Grid
    result_grid: Grid

    @property
    def largest(self) -> float:
        return max(self.given_grid.highest, self.given_grid.zero * self.given_grid.scale)

    @property
    def widest(self) -> float:
        """The largest sum of squares."""
        return int(self.size) * self.largest**2

    def factors(self, sums: Array) -> Array:
        return np.asarray((self.k + self.coefficient * sums) ** -self.beta)

    def error(self) -> float:
        """The largest share by which rounding the squares and their sum changes the factor."""
        rounding = (self.largest**2 * self.size**0.5 + self.widest) / 255 / 2
        return float(1 - self.factors(np.array(rounding)) / self.factors(np.array(0.0)))

    def _factor(self, graph: OnnxWriter, negated_sums: str) -> str:
        sums = np.linspace(self.widest, 0, 256)
        factors = self.factors(sums)
        slope, start = np.polyfit(sums, factors, 1)
        if np.abs(start + slope * sums - factors).max() < 0.004 * factors.min():
            levels = quantised(graph, negated_sums, Grid(start / 255 / -slope, 255))
            return dequantised(graph, levels, Grid(start / 255, 0))
        levels = quantised(graph, negated_sums, Grid(self.widest / 255, 255))
        table = np.round(factors / factors.max() * 255).astype(np.uint8)
        places = graph.node("Cast", levels, to=6, saturate=1)  # int32
        flat = reshaped(graph, places, -1)
        found = graph.node("GatherElements", graph.constant(table), flat, axis=0)
        found = graph.node("Reshape", found, graph.shape_of(places), allowzero=0)
        return dequantised(graph, found, Grid(float(factors.max()) / 255, 0))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        width = x.type.channels // x.type.towers
        levels = graph.node("Transpose", quantised(graph, x, self.given_grid), perm=[0, 2, 3, 1])
        rows = reshaped(graph, levels, 0, -1, width)
        y, square_grid = dequantised(graph, rows, self.given_grid), Grid(self.largest**2 / 255, 0)
        squares = quantised(graph, graph.node("Mul", y, y), square_grid)
        band = graph.constant(-np.array(self.band(width), np.int8).T)
        unit = graph.floats(1.0), graph.constant(np.array(0, np.int8))
        band = graph.node("DequantizeLinear", band, *unit)
        sums = graph.node("MatMul", dequantised(graph, squares, square_grid), band)
        y = quantised(graph, graph.node("Mul", y, self._factor(graph, sums)), self.result_grid)
        y = reshaped(graph, y, 0, x.type.fixed(1), x.type.fixed(2), x.type.channels)
        return dequantised(graph, graph.node("Transpose", y, perm=[0, 3, 1, 2]), self.result_grid)
