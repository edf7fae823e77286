"""Rows of unequal lengths: the ops that the compiler adds, and what other ops share."""

from typing import Literal

from netc.ir import (
    Code,
    Free,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    TensorType,
    TorchWriter,
    call,
    unless,
)
from netc.ir.types import lengths_type

from ._onnx import LOWEST, TO_FLOAT, onnx_places, reduced, unsqueezed

FILL_PADDING = '''
def fill_padding(x: Tensor, lengths: Tensor, fill: float | None = 0, dim: int = 1) -> Tensor:
    """Overwrites what lies past each row's length. None stands for the lowest number."""
    padding = torch.arange(x.shape[dim], device=x.device) >= lengths[:, None]  # [N, T]
    shape = [size if axis in (0, dim) else 1 for axis, size in enumerate(x.shape)]
    return x.masked_fill(padding.view(shape), torch.finfo(x.dtype).min if fill is None else fill)
'''

OWN_PLACES = '''
def own_places(x: Tensor, lengths: Tensor) -> Tensor:
    """[N, T]: true where a row of `x` has not yet ended."""
    return torch.arange(x.shape[1], device=x.device) < lengths[:, None]
'''

MEAN_OVER = '''
def mean_over(x: Tensor, lengths: Tensor, dim: int = 1) -> Tensor:
    """The mean of each row's own places."""
    total = fill_padding(x, lengths, dim=dim).sum(dim)
    return total / lengths.clamp(min=1).view(-1, *[1] * (total.ndim - 1))
'''

MAX_OVER = '''
def max_over(x: Tensor, lengths: Tensor, dim: int = 1) -> Tensor:
    """The largest of each row's own places, or 0 if it has none."""
    largest = fill_padding(x, lengths, None, dim).max(dim).values
    return largest * (lengths > 0).view(-1, *[1] * (largest.ndim - 1))
'''

WITHOUT_LOWEST = '''
def without_lowest(x: Tensor) -> Tensor:
    """Zeros for what is left of the padding's lowest number, on which a layer would overflow."""
    return x.masked_fill(x < torch.finfo(x.dtype).min / 2, 0)
'''


def _asks_for_lowest(op: Op, x: TensorType) -> bool:
    return any(op.ragged(0, x, axis).fill == "lowest" for axis in x.ragged)


def torch_without_lowest(code: TorchWriter, op: Op, x: Operand, result: str) -> str:
    """For an op that passes on the lowest number, if the padding of `x` holds it."""
    if not _asks_for_lowest(op, x.type):
        return result
    code.require(WITHOUT_LOWEST)
    return f"without_lowest({result})"


def onnx_without_lowest(graph: OnnxWriter, op: Op, x: Operand, result: str) -> str:
    if not _asks_for_lowest(op, x.type):
        return result
    lowest = graph.node("Less", result, graph.floats(LOWEST / 2))
    return graph.node("Where", lowest, graph.floats(0.0), result)


def torch_reduce(code: TorchWriter, how: str, x: str, lengths: Operand, dim: int) -> str:
    """The mean, sum, max or min of each row's own places along `dim`."""
    code.require(FILL_PADDING)
    if how == "sum":
        return f"{call('fill_padding', Code(x), lengths, dim=unless(1, dim))}.sum({dim})"
    code.require(MEAN_OVER if how == "mean" else MAX_OVER)
    if how == "min":
        return f"(-{call('max_over', Code(f'-({x})'), lengths, dim=unless(1, dim))})"
    return call(f"{how}_over", Code(x), lengths, dim=unless(1, dim))


def onnx_real(graph: OnnxWriter, tensor: str | Operand, lengths: Operand, axis: int) -> str:
    """[N, T]: true at each row's own places along an axis, which counts the batch."""
    return graph.node("Less", onnx_places(graph, tensor, axis), unsqueezed(graph, lengths, 1))


def onnx_fill(graph: OnnxWriter, x: Operand, lengths: Operand, axis: int, fill: float) -> str:
    others = (other for other in range(1, x.type.rank + 1) if other != axis)
    real = unsqueezed(graph, onnx_real(graph, x, lengths, axis), *others)
    return graph.node("Where", real, x, graph.floats(fill))


def onnx_reduce(graph: OnnxWriter, how: str, x: Operand, lengths: Operand, axis: int) -> str:
    """As `torch_reduce`, but it keeps the axis."""
    filled = onnx_fill(graph, x, lengths, axis, {"max": LOWEST, "min": -LOWEST}.get(how, 0.0))
    y = reduced(graph, "sum" if how == "mean" else how, filled, axis, keep=True)
    if how == "sum":
        return y
    counts = unsqueezed(graph, graph.node("Cast", lengths, **TO_FLOAT), *range(1, x.type.rank + 1))
    if how == "mean":
        return graph.node("Div", y, graph.node("Max", counts, graph.floats(1.0)))
    return graph.node("Mul", y, graph.node("Clip", counts, graph.floats(0.0), graph.floats(1.0)))


class Lengths(Op, op="lengths", hidden=True):
    """The rows' lengths after windows and strides: 0 for a row that is shorter than a window."""

    arity = (0, 0)

    steps: tuple[tuple[int, int, int], ...]

    @property
    def _can_be_negative(self) -> bool:
        return Free("", self.steps).at(0) < 0

    def infer(self, root: TensorType) -> TensorType:
        assert root.lengths_of is not None
        return lengths_type(Free(root.lengths_of.root, self.steps, ragged=True))

    def torch(self, code: TorchWriter, lengths: Operand) -> str:
        text = lengths.text
        for times, plus, over in self.steps:
            text = f"({text}) * {times}" if times != 1 else text
            text += f" {'+-'[plus < 0]} {abs(plus)}" * bool(plus)
            text = f"({text}) // {over}" if over != 1 else text
        return f"({text}).clamp(min=0)" if self._can_be_negative else text

    def onnx(self, graph: OnnxWriter, lengths: Operand) -> str:
        tensor = lengths.text
        for times, plus, over in self.steps:
            tensor = graph.counting("Mul", tensor, graph.ints(times)) if times != 1 else tensor
            tensor = graph.counting("Add", tensor, graph.ints(plus)) if plus else tensor
            if over != 1:  # Div alone would round a negative number up
                rest = graph.counting("Mod", tensor, graph.ints(over), fmod=0)
                tensor = graph.counting("Sub", tensor, rest)
                tensor = graph.counting("Div", tensor, graph.ints(over))
        return graph.counting("Max", tensor, graph.ints(0)) if self._can_be_negative else tensor


class FillPadding(Op, op="fill_padding", hidden=True):
    """Overwrites what lies past each row's length along an axis."""

    mixes = "nothing"

    axis: int
    fill: float | Literal["lowest"] = 0.0

    def infer(self, x: TensorType) -> TensorType:
        return x

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(lengths=axis == self.axis)

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand) -> str:
        code.require(FILL_PADDING)
        fill = Code("None") if self.fill == "lowest" else unless(0, self.fill)
        return call("fill_padding", x, lengths, fill=fill, dim=unless(1, self.axis + 1))

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths is None:  # a sequence that is being generated has no padding
            return x.text
        fill = LOWEST if self.fill == "lowest" else self.fill
        return onnx_fill(graph, x, lengths, self.axis + 1, fill)
