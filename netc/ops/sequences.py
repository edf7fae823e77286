"""Ops that move, pick or mark the places of a sequence."""

from collections.abc import Mapping
from dataclasses import replace

from netc.ir import (
    CHANNELS,
    Count,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    Reach,
    Start,
    StepWriter,
    TensorType,
    TorchWriter,
    Weight,
    call,
    show,
)

from ._onnx import TO_FLOAT, TO_THE_END, onnx_places, sliced, unsqueezed

START_TOKEN = 2  # <sos>
TEXT = {"type": "text", "vocab": 9}
RAGGED = {"type": "tensor", "shape": ["T", 4], "ragged": True}

SHIFT = f'''
def shift(ids: Tensor) -> Tensor:
    """At each place the token before it, and <sos> at the first."""
    return F.pad(ids[:, :-1], (1, 0), value={START_TOKEN})
'''

REVERSE = '''
def reverse(x: Tensor, lengths: Tensor) -> Tensor:
    """Each row's own places backwards. The padding stays at the end."""
    places = torch.arange(x.shape[1], device=x.device)
    mirrored = lengths[:, None] - 1 - places
    rows = torch.arange(len(x), device=x.device)[:, None]
    return x[rows, mirrored.where(mirrored >= 0, places)]
'''

LAST_PLACE = '''
def last_place(x: Tensor, lengths: Tensor) -> Tensor:
    """Each row's own last place, or zeros if it has none."""
    last = x[torch.arange(len(x), device=x.device), lengths - 1]
    return last.masked_fill(lengths[:, None] < 1, 0)
'''

SINUSOIDS = '''
def add_sinusoids(x: Tensor) -> Tensor:
    """Feature 2i gains sin(t / 10000^(2i / C)) at place t, and feature 2i + 1 the cosine."""
    places, features = (torch.arange(size, device=x.device) for size in x.shape[1:])
    rates = 1e4 ** (-(features - features % 2).double() / len(features))
    angles = places[:, None] * rates.float()  # [T, C]
    return x + torch.where(features % 2 == 0, angles.sin(), angles.cos())
'''


def require_sequence(op: str, x: TensorType, what: str = "a sequence") -> None:
    if x.rank != 2 or x.axes[1] != CHANNELS:
        hint = "`transpose` reorders axes, `reshape` makes them, and `spread` repeats a vector"
        raise Invalid("bad-rank", f"`{op}` needs {what} [T, C], not {show(x.axes)}", hint)
    x.fixed(1)


class Shift(Op, op="shift"):
    """A text moved on by one place, with `<sos>` first: what a decoder reads in training."""

    examples = (({}, TEXT),)

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return True

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "earlier"

    def infer(self, x: TensorType) -> TensorType:
        if not x.is_text:
            raise Invalid("bad-type", "`shift` reads an input of `type: text`", "put it first")
        return replace(x, shifted=True)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(SHIFT)
        return call("shift", x)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        first = graph.node("Expand", graph.ints(START_TOKEN), graph.sizes((x.text, 0), [1]))
        padded = graph.node("Concat", first, x, axis=1)  # CUDA's Pad takes no integers
        return sliced(graph, padded, 1, 0, -1)


class Reverse(Op, op="reverse"):
    """A text or a sequence backwards, along its first axis."""

    examples = (({}, ["T", 3]), ({}, RAGGED), ({}, TEXT))

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return value.is_text

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "own" if axis else "any"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(lengths=axis == 0)

    def infer(self, x: TensorType) -> TensorType:
        if x.axes[:1] in ((), (CHANNELS,)):
            message = f"`reverse` needs a sequence, and the axes are {show(x.axes)}"
            raise Invalid("bad-rank", message, "`transpose` puts another axis first")
        return x

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths is None:
            return f"{x}.flip(1)"
        code.require(REVERSE)
        return call("reverse", x, lengths)

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths is None:
            return sliced(graph, x, 1, -1, -TO_THE_END, -1)
        counts = graph.counting("Max", lengths, graph.ints(1))
        return graph.node("ReverseSequence", x, counts, batch_axis=0, time_axis=1)


class Last(Op, op="last"):
    """The vector at the last place of a sequence."""

    examples = (({}, ["T", 3]), ({}, RAGGED))

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(lengths=True)

    def infer(self, x: TensorType) -> TensorType:
        require_sequence(self.op, x)
        return x.without(0)

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths is None:
            return f"{x}[:, -1]"
        code.require(LAST_PLACE)
        return call("last_place", x, lengths)

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths is None:
            return graph.node("Gather", x, graph.ints(-1), axis=1)
        places = graph.node("Sub", unsqueezed(graph, lengths, 1), graph.ints(1))
        last = graph.node("GatherND", x, places, batch_dims=1)
        empty = graph.node("Less", places, graph.ints(0))
        return graph.node("Where", empty, graph.floats(0.0), last)


class Spread(Op, op="spread"):
    """A vector, repeated at each place of the text or sequence that `over` names."""

    arity = (2, 2)
    references = ("over",)
    examples = (({}, [3], ["T", 2]), ({}, [3], TEXT))

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return index == 1 and value.dtype != "float32"

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "size" if index else "own"

    def infer(self, x: TensorType, over: TensorType) -> TensorType:
        if x.axes != (CHANNELS,) or over.axes[:1] in ((), (CHANNELS,)):
            raise Invalid("bad-rank", "`spread` takes a vector, and a sequence as `over`")
        return replace(x, shape=(over.shape[0], *x.shape), axes=(over.axes[0], CHANNELS))

    def torch(self, code: TorchWriter, x: Operand, over: Operand) -> str:
        return f"{x}[:, None].expand(-1, {over}.shape[1], -1)"

    def onnx(self, graph: OnnxWriter, x: Operand, over: Operand) -> str:
        return graph.node("Expand", unsqueezed(graph, x, 1), graph.sizes([1], (over.text, 1), [1]))

    def step(self, graph: StepWriter, x: Operand, over: Operand) -> str:
        return unsqueezed(graph, x, 1)


class Positions(Op, op="positions"):
    """Adds a learned vector at each of up to `length` places, which then limits the sequence.

    Without `length`, at place `t` feature `2i` gains `sin(t / 10000 ** (2i / C))`, and feature `2i
    + 1` the cosine.
    """

    main = "length"
    examples = (({}, ["T", 6]), ({"length": 16}, RAGGED), ({}, [4, 3]))

    length: Count | None = None

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "own" if axis else "earlier"  # it counts the places before

    def longest(self, *inputs: TensorType) -> int | None:
        return self.length

    def infer(self, x: TensorType) -> TensorType:
        require_sequence(self.op, x)
        if self.length and isinstance(x.shape[0], int) and x.shape[0] > self.length:
            raise Invalid("too-small", f"there are {self.length} positions for {x.shape[0]} places")
        return x.computed()

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        shape = (self.length or 0, inputs[0].channels)
        return {"weight": Weight(shape, Start("normal", 0.02))} if self.length else {}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        if self.length is None:
            code.require(SINUSOIDS)
            return call("add_sinusoids", x)
        table = code.module(code.initialised(call("nn.Embedding", self.length, x.type.channels)))
        return f"{x} + {table}.weight[: {x}.shape[1]]"

    def _add(self, graph: OnnxWriter, x: Operand, places: str) -> str:
        if self.length:
            return graph.node(
                "Add", x, graph.node("Gather", graph.weight("weight"), places, axis=0)
            )
        features = range(x.type.channels)
        rates = graph.floats([1e4 ** (-(i - i % 2) / len(features)) for i in features])
        times = unsqueezed(graph, graph.node("Cast", places, **TO_FLOAT), -1)
        angles = graph.node("Mul", times, rates)
        even = graph.node("Equal", graph.ints([i % 2 for i in features]), graph.ints(0))
        waves = graph.node("Where", even, graph.node("Sin", angles), graph.node("Cos", angles))
        return graph.node("Add", x, waves)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return self._add(graph, x, onnx_places(graph, x, 1))

    def step(self, graph: StepWriter, x: Operand) -> str:
        return self._add(graph, x, graph.position)
