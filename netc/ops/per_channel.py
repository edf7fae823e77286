"""Layers with a learned number for each channel, or for each place along other axes."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from netc.ir import (
    ONES,
    ZEROS,
    Axis,
    OnnxWriter,
    Op,
    Operand,
    Start,
    TensorType,
    TorchWriter,
    Weight,
    call,
)

AFFINE = '''
class Affine(nn.Module):
    """x * weight + bias."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(shape))
        self.bias = nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weight + self.bias
'''

LEARNED_SLOPES = '''
class LearnedSlopes(nn.Module):
    """PReLU, with slopes of any shape that broadcasts."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full(shape, 0.25))

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(x > 0, x, x * self.weight)
'''


class PerChannel(Op):
    main = "axis"
    mixes = "nothing"
    examples = (({}, [3, 4, 2]), ({}, ["T", 5]), ({"axis": ["C", "W"]}, [2, 3, 4]))

    axis: Axis | Annotated[tuple[Axis, ...], Field(min_length=1)] = "C"

    def weight_shape(self, x: TensorType) -> tuple[int, ...]:
        """From the first of its axes on, so that it broadcasts."""
        axes = {*map(x.axis, self.axis if isinstance(self.axis, tuple) else [self.axis])}
        return tuple(x.fixed(axis) if axis in axes else 1 for axis in range(min(axes), x.rank))

    def infer(self, x: TensorType) -> TensorType:
        self.weight_shape(x)
        return x.computed()


class Affine(PerChannel, op="affine"):
    """Multiplies each channel by a learned `weight`, and adds a learned `bias`."""

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        shape = self.weight_shape(inputs[0])
        return {"weight": Weight(shape, ONES), "bias": Weight(shape, ZEROS)}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(AFFINE)
        return f"{code.module(call('Affine', *self.weight_shape(x.type)))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Add", graph.node("Mul", x, graph.weight("weight")), graph.weight("bias"))


class LearnedRelu(PerChannel, op="learned_relu"):
    """PReLU: below 0, x times a learned slope for each channel, which starts at 0.25."""

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        return {"weight": Weight(self.weight_shape(inputs[0]), Start("constant", 0.25))}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(LEARNED_SLOPES)
        return f"{code.module(call('LearnedSlopes', *self.weight_shape(x.type)))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("PRelu", x, graph.weight("weight"))
