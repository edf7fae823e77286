"""Static quantisation: a grid for each value, and a scale for each output channel's weights."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from netc.ir import Node, Value
from netc.ops.activations import Relu, Relu6
from netc.ops.arithmetic import Add, Concat
from netc.ops.convolution import Conv
from netc.ops.dense import Dense
from netc.ops.encoding import ScalePixels
from netc.ops.lrn import Lrn
from netc.ops.pooling import MaxPool
from netc.ops.shaping import Flatten

from .folding import FOLDS
from .int8_ops import Int8Conv, Int8Dense, Int8Lrn, IntegerDense, Pixels, Round
from .program import Array, Program, groups_of, recast
from .ranges import Grid, Range
from .squares import Squares, in_squares

BEFORE = (*FOLDS, in_squares)  # calibration

# An x86 processor without VNNI adds two products of a byte and a weight in 16 bits, and saturates.
# 2 * 255 * 63 fits. Depthwise kernels widen their numbers first, and can have all 8 bits.
_STEPS, _DEPTHWISE_STEPS = 63, 127
_LRN_ERROR = 0.03


def candidates(program: Program) -> list[Node]:
    def takes(node: Node) -> bool:
        if isinstance(node.op, Dense):
            return groups_of(node) == 1
        return (
            type(node.op) is Conv and groups_of(node) > 0 and not program.looped & {*node.outputs}
        )

    return list(filter(takes, program.graph.nodes))


def _through(weight: Array, inputs: Array, groups: int) -> Array:
    """What a weight [out, in, ...] makes of an input that has one number for each channel."""
    sums = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1).sum(3)
    return np.asarray(sums @ inputs.reshape(groups, -1, 1).astype(np.float32)).ravel()


class _Quantiser:
    def __init__(
        self, program: Program, ranges: Mapping[Value, Range], chosen: Collection[Node]
    ) -> None:
        self.program, self.ranges, self.chosen = program, ranges, chosen
        self.nodes: list[Node] = []
        self.grids: dict[Value, Grid] = {}  # of the values that are computed as integers
        self.same: dict[Value, Value] = {}  # the results of ReLUs that a grid has made needless

    def visit(self, node: Node) -> None:
        chosen, original = node in self.chosen, node
        node = replace(node, inputs=tuple(self.same.get(value, value) for value in node.inputs))
        integers = bool(node.inputs) and all(value in self.grids for value in node.inputs)
        if chosen and all(np.isfinite(self.ranges[v].largest) for v in node.inputs + node.outputs):
            self._weighted(node, self.ranges[original.inputs[0]].means)
        elif not integers or not self._follow(node):
            self.nodes.append(node)

    def _follow(self, node: Node) -> bool:
        """A layer without weights stays in integers, if its inputs are and it can."""
        grid, (result, *_) = self.grids[node.inputs[0]], node.outputs
        if isinstance(node.op, Relu | Relu6):
            if grid.zero or (isinstance(node.op, Relu6) and grid.highest > 6.001):
                return False
            if result in self.program.graph.outputs:
                return False
            self.same[result] = node.inputs[0]
        elif isinstance(node.op, MaxPool | Flatten):
            self._rounded(node, grid)
        elif isinstance(node.op, Concat) or (isinstance(node.op, Add) and len(node.inputs) == 2):
            self._rounded(node, self._grid_for(result))
        elif isinstance(node.op, Lrn) and result.type.axes == ("C", "H", "W"):
            op = recast(node.op, Int8Lrn, given_grid=grid, result_grid=self._grid_for(result))
            fixed = all(isinstance(size, int) for size in result.type.shape)
            if not fixed or not 0 < op.error() < _LRN_ERROR:
                return False
            self.nodes.append(replace(node, op=op))
            self.grids[result] = op.result_grid
        else:
            return False
        return True

    def _end(self, value: Value) -> Value:
        """Past the layers that only pick or cut values: what they discard needs no levels."""
        while (node := self.program.sole_reader(value)) and isinstance(
            node.op, Relu | Relu6 | MaxPool | Flatten
        ):
            value = node.outputs[0]
        return value

    def _grid_for(self, value: Value) -> Grid:
        return self.ranges[self._end(value)].grid

    def _rounded(self, node: Node, grid: Grid) -> None:
        exact = (Value("", node.outputs[0].type),)
        self.nodes.append(replace(node, outputs=exact))
        self.nodes.append(Node(Round(grid=grid), exact, node.outputs, node.layer))
        self.grids[node.outputs[0]] = grid

    def _input(self, node: Node) -> tuple[Value, Grid, Array]:
        """On a grid, with what must be added to each of its channels to give the true input."""
        (x,) = node.inputs
        offsets = np.zeros(x.type.channels)
        if x in self.grids:
            return x, self.grids[x], offsets
        rounded, source = Value("", x.type), self.program.producers.get(x)
        if source and isinstance(op := source.op, ScalePixels) and op.only_shifts:
            # One grey stands for the mean colour, which only the padding can tell.
            grid = Grid(1.0, int(np.clip(round(np.mean(op.mean)), 0, 255)))
            pixels = Pixels(grid=grid, squares=recast(op, Squares))
            self.nodes.append(Node(pixels, source.inputs, (rounded,), source.layer))
            return rounded, grid, grid.zero - np.resize(op.mean, offsets.shape)
        grid = self.ranges[x].grid
        self.nodes.append(Node(Round(grid=grid), (x,), (rounded,), node.layer))
        return rounded, grid, offsets

    def _weighted(self, node: Node, means: Array) -> None:
        program, groups, (result,) = self.program, groups_of(node), node.outputs
        x, grid, offsets = self._input(node)
        weight, bias = program.weight(node, "weight"), program.bias(node)
        weight = weight.T if getattr(node.op, "transpose", False) else weight
        steps = _DEPTHWISE_STEPS if 1 < groups == len(weight) == x.type.channels else _STEPS
        scale = np.abs(weight).reshape(len(weight), -1).max(1) / steps
        scale = np.maximum(scale, np.abs(bias) / grid.scale / 2**28).clip(min=1e-12)  # for the bias
        column = scale.astype(np.float32).reshape(-1, *[1] * (weight.ndim - 1))
        levels = np.round(weight / column)
        # The bias takes up what rounding the weights changes in the mean result.
        bias = bias + _through(weight, means, groups)
        bias = bias - _through(levels, means - offsets, groups) * column.ravel()
        levels, product = levels.astype(np.int8), column.ravel() * np.float32(grid.scale)
        if isinstance(node.op, Dense) and (x.type.rank > 1 or result in program.looped):
            arrays = {"weight": levels.T.copy(), "scale": product, "bias": bias.astype(np.float32)}
            op = recast(node.op, IntegerDense, grid=grid)
            self.nodes.append(replace(program.with_weights(node, **arrays), op=op))
            return
        node = program.with_weights(
            replace(node, inputs=(x,)),
            weight=levels,
            weight_scale=column.ravel(),
            weight_zero=np.zeros(len(levels), np.int8),
            bias=np.round(bias / product).astype(np.int32),
            bias_scale=product,
        )
        if isinstance(node.op, Conv):
            return self._rounded(
                replace(node, op=recast(node.op, Int8Conv)), self._grid_for(result)
            )
        node = replace(node, op=recast(node.op, Int8Dense, transpose=False))
        if program.sole_reader(self._end(result)) in self.chosen:
            return self._rounded(node, self._grid_for(result))
        self.nodes.append(node)  # scores keep their full precision


def lower(program: Program, ranges: Mapping[Value, Range], chosen: Collection[Node]) -> Program:
    quantiser = _Quantiser(program, ranges, chosen)
    for node in program.graph.nodes:
        quantiser.visit(node)
    return program.with_nodes(quantiser.nodes)
