"""Functions of one value at a time, and those over the channels: softmax and maxout."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal

from netc.ir import (
    Axis,
    Count,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    Reach,
    TensorType,
    TorchWriter,
    call,
    literal,
    unless,
)

from ._numbers import Real
from ._onnx import sliced
from ._ragged import onnx_without_lowest, torch_without_lowest


class Pointwise(Op):
    forms: ClassVar[tuple[str, str]]  # the PyTorch function and the ONNX op
    limits: ClassVar[tuple[float, float] | None] = None  # of its result
    mixes = "nothing"
    examples: ClassVar[tuple[tuple[Any, ...], ...]] = (({}, [2, 3, 4]), ({}, ["T", 5]))

    def infer(self, x: TensorType) -> TensorType:
        return x.computed().within(*self.limits) if self.limits else x.computed()

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(self.forms[0], x)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node(self.forms[1], x)


class Identity(Pointwise, op="identity"):
    """Passes its input on, under a new name."""

    inert = True

    def infer(self, x: TensorType) -> TensorType:
        return x

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return x.text

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return x.text


class Relu(Pointwise, op="relu"):
    """`max(x, 0)`."""

    forms = ("F.relu", "Relu")


class Sigmoid(Pointwise, op="sigmoid"):
    """`1 / (1 + exp(-x))`. The result counts as probabilities."""

    forms = ("torch.sigmoid", "Sigmoid")

    def infer(self, x: TensorType) -> TensorType:
        return x.computed(probabilities=True, labels=x.labels)


class Tanh(Pointwise, op="tanh"):
    """The hyperbolic tangent."""

    forms = ("torch.tanh", "Tanh")
    limits = (-1, 1)


class HardSwish(Pointwise, op="hardswish"):
    """`x * relu6(x + 3) / 6`."""

    forms = ("F.hardswish", "HardSwish")


class Softplus(Pointwise, op="softplus"):
    """`log(1 + exp(x))`."""

    forms = ("F.softplus", "Softplus")


class Exp(Pointwise, op="exp"):
    """e to the power x."""

    forms = ("torch.exp", "Exp")


class OfPositives(Pointwise):
    """A NaN or an infinity in the padding would reach the gradients of the weights."""

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(1.0)


class Log(OfPositives, op="log"):
    """The natural logarithm."""

    forms = ("torch.log", "Log")


class Sqrt(OfPositives, op="sqrt"):
    """The square root."""

    forms = ("torch.sqrt", "Sqrt")


class Abs(Pointwise, op="abs"):
    """The absolute value."""

    forms = ("torch.abs", "Abs")


class Negate(Pointwise, op="negate"):
    """`-x`."""

    forms = ("-", "Neg")


class Complement(Pointwise, op="complement", hidden=True):
    """`1 - x` in an expression."""

    def infer(self, x: TensorType) -> TensorType:
        low, high = x.bounds
        return x.computed().within(1 - high, 1 - low)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return f"1 - {x}"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Sub", graph.floats(1.0), x)


class Relu6(Pointwise, op="relu6"):
    """`min(max(x, 0), 6)`."""

    forms = ("F.relu6", "Clip")
    limits = (0, 6)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Clip", x, graph.floats(0.0), graph.floats(6.0))


class HardSigmoid(Pointwise, op="hardsigmoid"):
    """`relu6(x + 3) / 6`."""

    forms = ("F.hardsigmoid", "HardSigmoid")
    limits = (0, 1)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("HardSigmoid", x, alpha=1 / 6, beta=0.5)


class Silu(Pointwise, op="silu"):
    """`x * sigmoid(x)`."""

    forms = ("F.silu", "Sigmoid")

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Mul", x, graph.node("Sigmoid", x))


class LeakyRelu(Pointwise, op="leaky_relu"):
    """`x` above 0, and `slope * x` below."""

    main = "slope"
    examples = (({}, [7]), ({"slope": 0.2}, [2, 3, 4]))

    slope: Real = 0.01

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call("F.leaky_relu", x, negative_slope=unless(0.01, self.slope))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("LeakyRelu", x, alpha=float(self.slope))


class Elu(Pointwise, op="elu"):
    """`x` above 0, and `alpha * (exp(x) - 1)` below."""

    main = "alpha"
    examples = (({}, [7]), ({"alpha": 2}, [2, 3, 4]))

    alpha: Real = 1.0

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call("F.elu", x, alpha=unless(1.0, self.alpha))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Elu", x, alpha=float(self.alpha))


class Gelu(Pointwise, op="gelu"):
    """x times the normal distribution's CDF at x; with `approximate: tanh`, the cubic form."""

    examples = (({}, [7]), ({"approximate": "tanh"}, [2, 3, 4]))

    approximate: Literal["none", "tanh"] = "none"

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call("F.gelu", x, approximate=unless("none", self.approximate))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Gelu", x, approximate=self.approximate)


class Clamp(Pointwise, op="clamp"):
    """Keeps each value between `low` and `high`. It needs one limit or both."""

    examples = (({"low": -0.5, "high": 1}, [7]), ({"high": 0}, [2, 3, 4]))

    low: Real | None = None
    high: Real | None = None

    def infer(self, x: TensorType) -> TensorType:
        limits = [limit for limit in (self.low, self.high) if limit is not None]
        if not limits or limits != sorted(limits):
            raise Invalid("bad-option", "`clamp` needs `low`, `high`, or both in that order")
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return x.computed().within(*(min(max(end, low), high) for end in x.bounds))

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(f"{x}.clamp", min=self.low, max=self.high)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        limits = ["" if limit is None else graph.floats(limit) for limit in (self.low, self.high)]
        return graph.node("Clip", x, *limits)


class Softmax(Op, op="softmax"):
    """Probabilities over an axis, across all towers."""

    main = "axis"
    forms: ClassVar[tuple[str, str]] = ("F.softmax", "Softmax")
    examples = (({}, [5]), ({}, [3, 4, 2]), ({"axis": "T"}, ["T", 3]))

    axis: Axis = "C"

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "any" if axis == value.axis(self.axis) else "own"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged("lowest" if axis == value.axis(self.axis) else None)

    def infer(self, x: TensorType) -> TensorType:
        if x.shape[x.axis(self.axis)] == 1:
            message = f"`{self.op}` over one value always gives the same number"
            raise Invalid("too-small", message, "for one unit, use `sigmoid`")
        return x.computed(probabilities=self.op == "softmax", labels=x.labels)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(self.forms[0], x, dim=x.type.axis(self.axis) + 1)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node(self.forms[1], x, axis=x.type.axis(self.axis) + 1)


class LogSoftmax(Softmax, op="log_softmax"):
    """The logarithm of `softmax`. The result counts as logits."""

    forms = ("F.log_softmax", "LogSoftmax")

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return torch_without_lowest(code, self, x, super().torch(code, x))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return onnx_without_lowest(graph, self, x, super().onnx(graph, x))


class Maxout(Op, op="maxout"):
    """The largest of each run of `pieces` channels."""

    main = "pieces"
    mixes = "channels"
    examples = (({}, [6]), ({"pieces": 3}, [6, 2, 3]), ({}, ["T", 4]))

    pieces: Count = 2

    def infer(self, x: TensorType) -> TensorType:
        if x.channels % (self.pieces * x.towers):
            message = f"{x.channels // x.towers} channels cannot form sets of {self.pieces}"
            raise Invalid("bad-groups", message)
        result = x.resized(x.channel_axis, x.channels // self.pieces)
        return replace(result, towers=x.towers, probabilities=x.probabilities)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        dim = x.type.channel_axis + 1
        return f"{x}.unflatten({dim}, (-1, {literal(self.pieces)})).amax({dim + 1})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        axis, stop = x.type.channel_axis + 1, x.type.channels
        pieces = [sliced(graph, x, axis, start, stop, self.pieces) for start in range(self.pieces)]
        return graph.node("Max", *pieces)
