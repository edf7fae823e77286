"""The base of every layer, and the registry of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field

from .types import CHANNELS, Invalid, TensorType
from .weights import Weight

Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Amount = Annotated[int, Field(ge=0, le=2**31 - 1)]
Axis = str | int

# Which places along an axis a result reads: none (only the size), its own, also those before, any.
Reach = Literal["size", "own", "earlier", "any"]


@dataclass(frozen=True)
class Ragged:
    """What an op needs, so that the padding after a row's end does not reach its result."""

    fill: float | Literal["lowest"] | None = None  # what the padding must hold
    lengths: bool = False  # its `torch` and `onnx` are given the keyword `lengths`


REGISTRY: dict[str, type["Op"]] = {}


class Options(BaseModel):
    """A mapping in a spec. Validators are built on first use, which keeps start-up short."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, defer_build=True, allow_inf_nan=False
    )


class Op(Options):
    """A kind of layer. Its fields are its options in YAML, and `class X(Op, op="x")` registers it.

    A subclass has three methods, each with one parameter for each input:

    - `infer(self, x: TensorType) -> TensorType`, its shape rule, which raises `Invalid`;
    - `torch(self, code: TorchWriter, x: Operand) -> str`, a Python expression;
    - `onnx(self, graph: OnnxWriter, x: Operand) -> str`, the name of the resulting tensor.

    With `ports`, `infer` and `onnx` return a tuple, and the expression is one too. If the
    first port's name is "", that result goes by the layer's own name, and the expression gives it
    alone unless `code.ports_read`.

    An op whose `reach` is "earlier", or that has a `masking`, may have `step`: `onnx` for one place
    of what is being generated. Without it, the decoder reruns the whole graph at each step.
    """

    op: ClassVar[str]
    main: ClassVar[str | None] = None  # the option that `op: value` sets
    arity: ClassVar[tuple[int, int | None]] = (1, 1)  # the fewest and the most inputs
    initialisable: ClassVar[bool] = False  # whether `init` sets its weights and biases
    training_only: ClassVar[bool] = False  # a loss or a metric: it has no ONNX form
    inert: ClassVar[bool] = False  # at inference it passes its input on
    mixes: ClassVar[Literal["nothing", "channels", "all"]] = "all"  # what `reach` follows from
    mixes_rows: ClassVar[bool] = False  # in training, a row's result depends on the other rows
    differentiable: ClassVar[bool] = True  # a gradient passes back through it
    references: ClassVar[tuple[str, ...]] = ()  # the keys that name its further inputs
    unhashed: ClassVar[frozenset[str]] = frozenset({"momentum"})  # options only for training
    examples: ClassVar[tuple[tuple[Any, ...], ...]] = ()  # (options, shape of each input, ...)

    infer: ClassVar[Callable[..., Any]]
    torch: ClassVar[Callable[..., str]]
    onnx: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, op: str | None = None, hidden: bool = False) -> None:
        super().__init_subclass__()
        if op is None:
            return
        cls.op = op
        if not hidden and REGISTRY.setdefault(op, cls) is not cls:
            raise TypeError(f"the op `{op}` is already defined, in {REGISTRY[op].__module__}")

    @classmethod
    def description(cls) -> str:
        """Its docstring on one line, for the layer reference and for editors."""
        return " ".join((cls.__doc__ or "").split())

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        """By the names that they have in the module's state dict."""
        return {}

    def ports(self) -> tuple[str, ...]:
        """The names of its results, if it has several."""
        return ()

    def given(self, count: int) -> "Op":
        """The op as it is with this many inputs."""
        return self

    def reads_raw(self, index: int, value: TensorType) -> bool:
        """Whether it takes this input as it enters the network: as ids, or as uint8 pixels."""
        return False

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        """What the result at one place along an axis of this input reads."""
        apart = self.mixes == "channels" and value.axes[axis] != CHANNELS
        return "own" if apart or self.mixes == "nothing" else "any"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        """What it needs if this axis of this input is ragged."""
        if self.reach(index, value, axis) == "any":
            raise Invalid(
                "ragged",
                f"`{self.op}` would read the padding after a row's end, along {value.axes[axis]}",
                "use it after the sequence has become a vector, or choose another layer",
            )
        return Ragged()

    def masking(self) -> tuple[Literal["A", "B"], int] | None:
        """If it reads no later pixel: its mask, and how many colours its channels are split in."""
        return None

    def longest(self, *inputs: TensorType) -> int | None:
        """The most that the first axis of its first input can hold, if there is a limit."""
        return None

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        return 0

    def remark(self, *inputs: TensorType) -> str:
        """Something worth saying in the layer table."""
        return ""
