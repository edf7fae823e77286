"""Fully connected layers and lookup tables."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from netc.ir import (
    CHANNELS,
    Count,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Start,
    TensorType,
    TorchWriter,
    Weight,
    call,
    show,
    unless,
)

from ._numbers import Real
from ._onnx import gemm, transposed
from ._towers import Towered

GROUPED_LINEAR = '''
class GroupedLinear(nn.Linear):
    """A dense layer in which each group of units reads only its own group of features."""

    def __init__(self, in_features: int, out_features: int, groups: int, bias: bool = True) -> None:
        super().__init__(in_features // groups, out_features, bias)
        self.groups = groups

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.unflatten(0, (self.groups, -1))
        y = torch.einsum("...gi,goi->...go", x.unflatten(-1, (self.groups, -1)), weight).flatten(-2)
        return y if self.bias is None else y + self.bias
'''

TRANSPOSED_LINEAR = '''
class TransposedLinear(nn.Module):
    """A dense layer with its weight stored as [in, out], so that it can be another layer's."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().T.contiguous())
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.T, self.bias)
'''


class Dense(Towered, op="dense"):
    """A fully connected layer over the last axis, which must be `C`.

    `transpose` stores the weight as [in, out].
    """

    main = "units"
    mixes = "channels"
    examples = (
        ({"units": 5}, [7]),
        ({"units": 3, "bias": False}, ["T", 4]),
        ({"units": 3, "transpose": True}, [5, 4]),
    )

    units: Count
    transpose: bool = False

    def width(self) -> int:
        return self.units

    def infer(self, x: TensorType) -> TensorType:
        if x.axes[-1:] != (CHANNELS,):
            raise Invalid(
                "bad-rank",
                f"`dense` needs the features on the last axis, and the axes are {show(x.axes)}",
                "put `flatten` or `globalavgpool` before it",
            )
        if self.transpose and self.reads != "all":
            raise Invalid("towers", "`transpose` needs `reads: all`")
        self.parts(x)
        return x.resized(x.rank - 1, self.units).computed(towers=self.towers)

    def weight_shape(
        self, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> tuple[int, ...]:
        return (inputs, outputs) if self.transpose else (outputs, inputs // groups)

    def fans(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return super().fans(shape[::-1] if self.transpose else shape)

    def constructor(
        self, code: TorchWriter, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> str:
        bias = unless(True, self.bias)
        if groups > 1:
            code.require(GROUPED_LINEAR)
            return call("GroupedLinear", inputs, outputs, groups=groups, bias=bias)
        return call("nn.Linear", inputs, outputs, bias=bias)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        if not self.transpose:
            return f"{self.torch_module(code, x.type, -1)}({x})"
        code.require(TRANSPOSED_LINEAR)
        # Initialised before it is transposed, as PyTorch reads the fans from a weight's shape.
        layer = code.initialised(self.constructor(code, x.type, x.type.channels, self.units, 1))
        return f"{code.module(call('TransposedLinear', layer))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return self.onnx_parts(graph, x, -1)

    def onnx_part(self, graph: OnnxWriter, x: Operand, weight: str, bias: str, groups: int) -> str:
        if x.type.rank == 1 and groups == 1:
            return gemm(graph, x, weight, bias, flip=not self.transpose)
        if groups == 1:
            matrix = weight if self.transpose else transposed(graph, weight, 1, 0)
            y = graph.node("MatMul", x, matrix)
        else:
            inputs = graph.nodes(groups, "Split", x, axis=-1, num_outputs=groups)
            matrix = transposed(graph, weight, 1, 0)
            matrices = graph.nodes(groups, "Split", matrix, axis=1, num_outputs=groups)
            products = [graph.node("MatMul", *pair) for pair in zip(inputs, matrices, strict=True)]
            y = graph.node("Concat", *products, axis=-1)
        return graph.node("Add", y, bias) if bias else y


class Embed(Op, op="embed"):
    """A learned vector for each class of a `class` input, or for each token of a text.

    It starts from a normal distribution of `std`; for a text, training can start from the word2vec
    or GloVe text file `vectors`.
    """

    main = "size"
    mixes = "nothing"
    unhashed = frozenset({"std", "vectors"})
    examples = (
        ({"size": 3}, {"type": "class", "classes": 5}),
        ({"size": 3, "std": 0.1}, {"type": "text", "vocab": 9}),
    )

    size: Count
    std: Annotated[Real, Field(gt=0)] = 1.0  # of the normal distribution that it starts from
    vectors: str | None = None  # a word2vec or GloVe text file, which training starts from

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return value.classes is not None

    def infer(self, x: TensorType) -> TensorType:
        if x.classes is None or (x.rank and not x.is_text):
            hint = "it reads an input of `type: class` or `type: text`"
            raise Invalid("bad-type", "`embed` needs a class id for each example, or tokens", hint)
        if self.vectors and not x.is_text:
            raise Invalid("bad-type", "`vectors` is for the tokens of a text")
        return x.computed(shape=(*x.shape, self.size), axes=(*x.axes, CHANNELS))

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        shape = (inputs[0].classes or 0, self.size)
        return {"weight": Weight(shape, Start("normal", float(self.std)))}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        table = call("nn.Embedding", x.type.classes, self.size)
        return f"{code.module(table if self.std == 1 else code.initialised(table))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Gather", graph.weight("weight"), x, axis=0)
