"""What networks need to learn without labels: noise, stopped gradients, bits and RBMs."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from netc.ir import (
    CHANNELS,
    ZEROS,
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
from ._onnx import TO_FLOAT, gemm, reduced
from .activations import Identity, Pointwise

CORRUPT = '''
class Corrupt(nn.Module):
    """In training, zeroes a share of the values and adds noise. A token becomes <unk>."""

    def __init__(self, rate: float = 0.0, std: float = 0.0) -> None:
        super().__init__()
        self.rate, self.std = rate, std

    def forward(self, x: Tensor) -> Tensor:
        if self.training and self.rate:
            lost = torch.rand(x.shape, device=x.device) < self.rate
            x = x.masked_fill(*((lost, 0) if x.is_floating_point() else (lost & (x > 3), 1)))
        return x + self.std * torch.randn_like(x) if self.training and self.std else x
'''

BINARISE = '''
def binarise(x: Tensor) -> Tensor:
    """1 above 0, and otherwise 0, with the gradient of a sigmoid."""
    soft = x.sigmoid()
    return (x > 0) + (soft - soft.detach())
'''

BOLTZMANN = '''
class Boltzmann(nn.Linear):
    """A restricted Boltzmann machine. As a layer, it gives the hidden units' probabilities."""

    def __init__(self, visible: int, hidden: int, k: int = 1) -> None:
        super().__init__(visible, hidden)
        self.visible_bias, self.k = nn.Parameter(torch.zeros(visible)), k

    def free_energy(self, visible: Tensor) -> Tensor:
        hidden = F.softplus(super().forward(visible).float())  # bf16 would lose the difference
        return -(visible * self.visible_bias).sum(1) - hidden.sum(1)

    def forward(self, x: Tensor, with_ports: bool = False) -> Tensor | tuple[Tensor, ...]:
        """The gradient of the last port, `divergence`, is CD-k's update, negated."""
        hidden, visible = super().forward(x).sigmoid(), x
        if not with_ports:
            return hidden
        if self.training and (x - 0.5).abs().max() > 0.50001:
            raise ValueError("an RBM learns from values between 0 and 1")
        for step in range(self.k):
            chain = super().forward(visible).sigmoid() if step else hidden
            chain = torch.bernoulli(chain.detach()) if self.training else chain
            visible = F.linear(chain, self.weight.T, self.visible_bias).sigmoid()
        return hidden, visible, self.free_energy(x) - self.free_energy(visible.detach())
'''


class Corrupt(Op, op="corrupt"):
    """In training, zeroes values at `rate` without scaling the rest.

    It also adds normal noise of `std`. In a text, tokens become `<unk>` at `rate`.
    """

    main = "rate"
    inert = True
    mixes = "nothing"
    examples = (({"rate": 0.3, "std": 0.1}, [6]),)

    rate: Annotated[float, Field(ge=0, lt=1)] = 0.0
    std: Annotated[Real, Field(ge=0)] = 0.0

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return value.is_text

    def infer(self, x: TensorType) -> TensorType:
        if x.is_text and self.std:
            raise Invalid("bad-option", "`std` is for numbers; a text takes only `rate`")
        if not self.model_fields_set:
            raise Invalid("missing-key", "`corrupt` needs `rate`, `std` or both")
        return x.computed() if self.std else x

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(CORRUPT)
        module = code.module(call("Corrupt", rate=unless(0, self.rate), std=unless(0, self.std)))
        return f"{module}{f'.train({code.training})' * bool(code.training)}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return x.text


class Detach(Identity, op="detach"):
    """Passes its input on, and lets no gradient back."""

    differentiable = False

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return f"{x}.detach()"


class Binarise(Pointwise, op="binarise"):
    """1 above 0, and otherwise 0. The result counts as probabilities.

    In training it passes back a sigmoid's gradient.
    """

    def infer(self, x: TensorType) -> TensorType:
        return x.computed(probabilities=True)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(BINARISE)
        return call("binarise", x)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Cast", graph.node("Greater", x, graph.floats(0.0)), **TO_FLOAT)


class Rbm(Op, op="rbm"):
    """A restricted Boltzmann machine over a vector of values in 0..1.

    It gives the hidden units' probabilities. The port `reconstruction` is the visible units' after
    `k` steps, and `divergence` is the loss of CD-k.
    """

    main = "units"
    examples = (({"units": 3}, [5]), ({"units": 4, "k": 3}, [2]))

    units: Count
    k: Annotated[int, Field(ge=1, le=1000)] = 1

    def ports(self) -> tuple[str, ...]:
        return ("", "reconstruction", "divergence")

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        if x.axes != (CHANNELS,):
            message = f"`rbm` needs a vector, and the axes are {show(x.axes)}"
            raise Invalid("bad-rank", message, "put `flatten` before it")
        hidden = x.resized(0, self.units).computed(probabilities=True)
        return hidden, x.computed(probabilities=True), x.without(0).computed()

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        visible = inputs[0].channels
        return {
            "weight": Weight((self.units, visible), Start("normal", 0.01), (visible, self.units)),
            "bias": Weight((self.units,), ZEROS),
            "visible_bias": Weight((visible,), ZEROS),
        }

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        return result.size * inputs[0].size

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(BOLTZMANN)
        machine = call("Boltzmann", x.type.channels, self.units, k=unless(1, self.k))
        return call(code.module(code.initialised(machine)), x, with_ports=code.ports_read or None)

    def onnx(self, graph: OnnxWriter, x: Operand) -> tuple[str, ...]:
        def across(values: str, bias: str, up: bool) -> str:
            return gemm(graph, values, graph.weight("weight"), graph.weight(bias), flip=up)

        def goodness(visible: str) -> str:  # the free energy, negated
            terms = graph.node("Softplus", across(visible, "bias", True))
            biased = graph.node("MatMul", visible, graph.weight("visible_bias"))
            return graph.node("Add", biased, reduced(graph, "sum", terms, 1))

        hidden, visible = graph.node("Sigmoid", across(x.text, "bias", True)), x.text
        for _ in range(self.k):
            chain = graph.node("Sigmoid", across(visible, "bias", True))
            visible = graph.node("Sigmoid", across(chain, "visible_bias", False))
        return hidden, visible, graph.node("Sub", goodness(visible), goodness(x.text))
