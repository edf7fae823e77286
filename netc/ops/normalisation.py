"""Batch, layer and group normalisation, and dropout."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from netc.ir import (
    ONES,
    ZEROS,
    Code,
    Count,
    Free,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    TensorType,
    TorchWriter,
    Weight,
    call,
    unless,
)

from ._numbers import Real
from ._onnx import reshaped
from ._ragged import OWN_PLACES
from ._windows import onnx_channels_first, onnx_move, spatial_axes, torch_channels_first

TOWER_LAYER_NORM = '''
class TowerLayerNorm(nn.GroupNorm):
    """A layer norm over each tower's part of the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape(-1, self.num_channels)).view_as(x)
'''

ANY_LENGTH_GROUP_NORM = '''
class AnyLengthGroupNorm(nn.GroupNorm):
    """Also takes one example with one value in each group, which nn.GroupNorm refuses."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
'''

RAGGED_BATCH_NORM = '''
def ragged_batch_norm(norm: nn.Module, x: Tensor, lengths: Tensor) -> Tensor:
    """Statistics from the rows' own places alone. `x` is [N, T, C, ...]."""
    real = own_places(x, lengths)
    y = norm(x[real])
    return y.new_zeros(x.shape).index_put((real,), y)
'''


class Norm(Op):
    eps: Annotated[Real, Field(gt=0)] = 1e-5

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        shape = (inputs[0].channels,)
        return {"weight": Weight(shape, ONES), "bias": Weight(shape, ZEROS)}

    def onnx_groups(self, graph: OnnxWriter, y: str, shape: list[int], trailing: int) -> str:
        """Normalise the last axis of `y` reshaped to `shape`, then scale and shift each channel."""
        unit = graph.floats([1.0] * shape[1]), graph.floats([0.0] * shape[1])
        grouped = reshaped(graph, y, *shape)
        normal = graph.node("InstanceNormalization", grouped, *unit, epsilon=float(self.eps))
        y = graph.node("Reshape", normal, graph.shape_of(y), allowzero=0)
        column = [-1, *[1] * trailing]
        weight, bias = (reshaped(graph, graph.weight(name), *column) for name in ("weight", "bias"))
        return graph.node("Add", graph.node("Mul", y, weight), bias)


def _need_several(count: int) -> None:
    if count < 2:
        raise Invalid("too-small", "there is one value to normalise, and it would always become 0")


class BatchNorm(Norm, op="batchnorm"):
    """Normalises each channel over the batch in training, and by running statistics after."""

    examples = (({}, [5]), ({"eps": 0.01}, [3, 4, 4]), ({}, ["T", 3]), ({}, [2, 2, 3, 2]))

    mixes = "channels"
    mixes_rows = True

    momentum: Annotated[float, Field(gt=0, le=1)] = 0.1

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        if len(value.ragged) > 1:
            raise Invalid("ragged", "`batchnorm` takes one ragged axis at most")
        return Ragged(lengths=True)

    def infer(self, x: TensorType) -> TensorType:
        x.fixed(x.channel_axis)
        if x.rank > 1:
            spatial_axes(x)
        return x.computed()

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        shape = (inputs[0].channels,)
        return {
            **super().weights(*inputs),
            "running_mean": Weight(shape, ZEROS, learned=False),
            "running_var": Weight(shape, ONES, learned=False),
            "num_batches_tracked": Weight((), ZEROS, learned=False, dtype="int64"),
        }

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand | None = None) -> str:
        name = f"nn.BatchNorm{max(x.type.rank - 1 - bool(lengths), 1)}d"
        options = {"eps": unless(1e-5, self.eps), "momentum": unless(0.1, self.momentum)}
        module = code.module(call(name, x.type.channels, **options))
        if lengths is None:
            return torch_channels_first(x, lambda y: f"{module}({y})")
        code.require(OWN_PLACES)
        code.require(RAGGED_BATCH_NORM)
        dims = (next(iter(x.type.ragged)) + 1, x.type.channel_axis + 1)
        there, back = (
            f".movedim({a}, {b})" * (a != b) for a, b in ((dims, (1, 2)), ((1, 2), dims))
        )
        return f"ragged_batch_norm({module}, {x}{there}, {lengths}){back}"

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        weights = [graph.weight(n) for n in ("weight", "bias", "running_mean", "running_var")]
        # ONNX's momentum is the share of the old statistics, and PyTorch's that of the new.
        options = {"epsilon": float(self.eps), "momentum": 1.0 - self.momentum, "training_mode": 0}
        return onnx_channels_first(
            graph, x, lambda y: graph.node("BatchNormalization", y, *weights, **options)
        )


class LayerNorm(Norm, op="layernorm"):
    """Normalises over the channels or features at each place, inside each tower."""

    mixes = "channels"
    examples = (({}, [6]), ({"eps": 0.01}, ["T", 5]), ({}, [4, 3, 2]))

    def infer(self, x: TensorType) -> TensorType:
        _need_several(x.channels // x.towers)
        return x.computed()

    def torch(self, code: TorchWriter, x: Operand) -> str:
        channels, eps = x.type.channels, unless(1e-5, self.eps)
        if x.type.towers > 1:
            code.require(TOWER_LAYER_NORM)
            module = code.module(call("TowerLayerNorm", x.type.towers, channels, eps=eps))
        else:
            module = code.module(call("nn.LayerNorm", channels, eps=eps))
        dim = x.type.channel_axis + 1
        if dim == x.type.rank:
            return f"{module}({x})"
        return f"{module}({x}.movedim({dim}, -1)).movedim(-1, {dim})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        last, axis, towers = x.type.rank, x.type.channel_axis + 1, x.type.towers
        y = onnx_move(graph, x.text, last + 1, axis, last)
        if towers > 1:
            y = self.onnx_groups(graph, y, [-1, towers, x.type.channels // towers], 0)
        else:
            weights = graph.weight("weight"), graph.weight("bias")
            options = {"axis": -1, "epsilon": float(self.eps), "stash_type": 1}
            y = graph.node("LayerNormalization", y, *weights, **options)
        return onnx_move(graph, y, last + 1, last, axis)


class GroupNorm(Norm, op="groupnorm"):
    """Normalises each group of channels over all places. `groups` counts those of all towers."""

    main = "groups"
    examples = (({"groups": 2}, [4, 3, 3]), ({"groups": 3}, ["T", 6]), ({"groups": 2}, [8]))

    groups: Count

    def infer(self, x: TensorType) -> TensorType:
        if x.channels % self.groups or self.groups % x.towers:
            towers = f", with whole groups in each of {x.towers} towers" * (x.towers > 1)
            message = f"{x.channels} channels cannot form {self.groups} equal groups{towers}"
            raise Invalid("bad-groups", message)
        if x.rank > 1:
            spatial_axes(x)
        if not any(isinstance(size, Free) for size in x.shape):
            _need_several(x.size // self.groups)
        return x.computed()

    def torch(self, code: TorchWriter, x: Operand) -> str:
        name, eps = "nn.GroupNorm", unless(1e-5, self.eps)
        if x.type.size == self.groups:  # only a free axis gives a group several values
            code.require(ANY_LENGTH_GROUP_NORM)
            name = "AnyLengthGroupNorm"
        module = code.module(call(name, self.groups, x.type.channels, eps=eps))
        return torch_channels_first(x, lambda y: f"{module}({y})")

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        shape, trailing = [0, self.groups, -1], x.type.rank - 1
        return onnx_channels_first(graph, x, lambda y: self.onnx_groups(graph, y, shape, trailing))


class Dropout(Op, op="dropout"):
    """In training, zeroes each value with probability `rate` and scales up the rest."""

    main = "rate"
    inert = True
    mixes = "nothing"
    examples = (({"rate": 0.3}, [6]),)

    rate: Annotated[float, Field(ge=0, lt=1)] = 0.5

    def infer(self, x: TensorType) -> TensorType:
        return x

    def torch(self, code: TorchWriter, x: Operand) -> str:
        if code.training:
            return call("F.dropout", x, self.rate, Code(code.training))
        return f"{code.module(call('nn.Dropout', self.rate))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return x.text
