"""What a back end offers to an op that is writing its PyTorch or its ONNX form."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from .dims import TracedFloat, TracedInt, source_of
from .types import TensorType


@dataclass(frozen=True)
class Operand:
    """An op's input: a Python expression or the name of an ONNX tensor, with its type."""

    text: str
    type: TensorType

    def __str__(self) -> str:
        return self.text


def split_lengths(operands: Iterable[Operand]) -> tuple[list[Operand], dict[str, Operand]]:
    """A node's inputs as the arguments of its op's methods, which take lengths by keyword."""
    listed = list(operands)
    if listed and listed[-1].type.lengths_of:
        return listed[:-1], {"lengths": listed[-1]}
    return listed, {}


class Code(str):
    """Python source, which `literal` does not quote."""


def literal(value: Any) -> str:
    if isinstance(value, Code | Operand):
        return str(value)
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(k)}: {literal(v)}' for k, v in value.items())}}}"
    if isinstance(value, str):
        return repr(value).replace("$", "\\x24")  # a bare $ marks a block's parameter
    return source_of(value)


def call(function: str, /, *arguments: Any, **keywords: Any) -> Code:
    """Source for a call. Keywords that are None are left out."""
    named = [f"{key}={literal(value)}" for key, value in keywords.items() if value is not None]
    return Code(f"{function}({', '.join([*map(literal, arguments), *named])})")


def unless(default: Any, value: Any) -> Any:
    """None if `value` is the default, so that `call` leaves it out."""
    return None if value == default and not isinstance(value, TracedInt | TracedFloat) else value


class TorchWriter(Protocol):
    """Writes expressions over `torch`, `nn` and `F`."""

    @property
    def training(self) -> str:
        """For a step inside a layer, an expression that is true while it trains; else ""."""

    @property
    def ports_read(self) -> bool:
        """Whether anything reads a result other than the first."""

    def module(self, constructor: str) -> str:
        """Give the layer its module, and return the expression that names it."""

    def initialised(self, constructor: str) -> Code:
        """`constructor`, with the layer's `init` applied to what it builds."""

    def require(self, source: str) -> None:
        """Put a class or function at the top of the file, once."""


class OnnxWriter(Protocol):
    """Writes nodes of opset 21. Each method returns the name of a tensor."""

    def node(self, op_type: str, /, *inputs: str | Operand, **attributes: Any) -> str: ...

    def nodes(
        self, count: int, op_type: str, /, *inputs: str | Operand, **attributes: Any
    ) -> tuple[str, ...]:
        """A node with `count` outputs."""

    def weight(self, name: str) -> str:
        """One of the layer's weights, or "" (an omitted input) if it has none of that name."""

    def floats(self, values: Any, shape: tuple[int, ...] | None = None) -> str: ...

    def ints(self, values: Any) -> str: ...

    def constant(self, array: Any) -> str:
        """A NumPy array, in its own type."""

    def choice(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """The float32 result of one of two groups of nodes. Only the chosen group runs."""

    def counting(self, op_type: str, /, *inputs: str | Operand, **attributes: Any) -> str:
        """A node of arithmetic on sizes, lengths or positions, which may stay on the CPU."""

    def shape_of(self, tensor: str | Operand) -> str: ...

    def sizes(self, *parts: list[int] | tuple[str, int]) -> str:
        """A shape made of numbers, and of (tensor, axis) sizes read at run time."""


class StepWriter(OnnxWriter, Protocol):
    """Writes one step of a decoder. The generated axis of each operand has size 1."""

    position: str  # how many places came before this one: an int64 scalar

    def rows(self) -> tuple[str, int]:
        """How many sequences are being decoded, as a part of `sizes`."""

    def state(self, name: str, initial: str, row_axis: int = 0) -> str:
        """What `keep` gave this name in the step before, or `initial` in the first."""

    def keep(self, name: str, tensor: str) -> None: ...
