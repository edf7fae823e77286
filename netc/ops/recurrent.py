"""Recurrent layers, on PyTorch's and ONNX's own kernels."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from netc.ir import (
    CHANNELS,
    Code,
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
    literal,
    unless,
)

from ._onnx import TO_INT32, reshaped, sliced, transposed, unsqueezed, zeros
from .sequences import RAGGED, require_sequence

RECUR = '''
def recur(
    rnn: nn.RNNBase, x: Tensor, lengths: Tensor | None = None, start: tuple[Tensor, ...] = ()
) -> tuple[Tensor, ...]:
    """The outputs, and the states at each row's end. A state is all its layers', as [N, C]."""
    h = [state.unflatten(1, (-1, rnn.hidden_size)).transpose(0, 1).contiguous() for state in start]
    if h and isinstance(rnn, nn.LSTM):
        h = [(h[0], h[1] if h[1:] else torch.zeros_like(h[0]))]
    if torch.is_autocast_enabled("cpu"):  # left to cast it, nn.LSTM fails on a CPU without bf16
        x = x.to(torch.get_autocast_dtype("cpu"))
    if lengths is None or (lengths := lengths.cpu()).min() == x.shape[1]:
        y, end = rnn(x, *h)
    else:
        counts = lengths.clamp(min=1)
        rows = nn.utils.rnn.pack_padded_sequence(x, counts, batch_first=True, enforce_sorted=False)
        y, end = rnn(rows, *h)
        y, _ = nn.utils.rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])
    ends = [s.transpose(0, 1).flatten(1) for s in (end if isinstance(end, tuple) else [end])]
    if lengths is not None and lengths.min() < 1:
        ends = [state.masked_fill((lengths < 1).to(x.device)[:, None], 0) for state in ends]
    return y, *ends
'''

RESIDUAL_STACK = '''
class ResidualStack(nn.ModuleList):
    """Recurrent layers, each of which adds its input to its output where the widths agree."""

    def __init__(self, layers: list[nn.RNNBase], dropout: float = 0.0) -> None:
        super().__init__(layers)
        self.dropout = dropout

    def forward(
        self, x: Tensor, lengths: Tensor | None = None, start: tuple[Tensor, ...] = ()
    ) -> tuple[Tensor, ...]:
        ends = []
        for index, layer in enumerate(self):
            own = tuple(state.chunk(len(self), 1)[index] for state in start)
            dropped = F.dropout(x, self.dropout, self.training and index > 0)
            y, *end = recur(layer, dropped, lengths, own)
            x = x + y if x.shape == y.shape else y
            ends.append(end)
        return x, *(torch.cat(states, 1) for states in zip(*ends, strict=True))
'''


class Recurrent(Op):
    """Its further inputs are its states at the start, each for all layers or for each in turn."""

    main = "size"
    arity: ClassVar[tuple[int, int | None]] = (1, 2)
    references = ("state",)
    unhashed = frozenset({"layer_dropout"})
    gates: ClassVar[tuple[int, ...]]  # PyTorch's blocks, in ONNX's order
    states: ClassVar[tuple[str, ...]] = ("h",)
    examples: ClassVar[tuple[tuple[Any, ...], ...]] = (
        ({"size": 3}, ["T", 4]),
        ({"size": 3, "layers": 2, "bidirectional": True}, RAGGED, [12]),
        ({"size": 3, "layers": 3, "residual": True}, RAGGED, [3]),
        ({"size": 2, "bidirectional": True, "residual": True, "bias": False}, RAGGED),
    )

    size: Count
    layers: Annotated[int, Field(ge=1, le=1000)] = 1
    bidirectional: bool = False
    residual: bool = False
    bias: bool = True
    layer_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    @property
    def _width(self) -> int:
        return self.size * 2 if self.bidirectional else self.size

    def _inputs(self, x: TensorType) -> list[int]:
        return [x.channels, *[self._width] * (int(self.layers) - 1)]

    def _names(self, layer: int, kind: str) -> list[str]:
        """Of one kind of weight, for each direction."""
        name = f"{layer}.{kind}_l0" if self.residual else f"{kind}_l{layer}"
        return [name, f"{name}_reverse"][: 1 + self.bidirectional]

    def ports(self) -> tuple[str, ...]:
        return ("", *self.states)

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "any" if axis or index or self.bidirectional else "earlier"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(lengths=True)

    def infer(self, x: TensorType, *start: TensorType) -> tuple[TensorType, ...]:
        require_sequence(self.op, x)
        if self.residual and self._width not in self._inputs(x):
            message = f"`residual` cannot add {x.channels} input features to {self._width} outputs"
            raise Invalid("shape-mismatch", message, "change `size`, or stack several `layers`")
        whole = self._width * self.layers
        for state in start:
            if state.axes != (CHANNELS,) or state.shape[0] not in (self._width, whole):
                sizes = " or ".join(map(str, dict.fromkeys([self._width, whole])))
                hint = "a bidirectional layer's state is twice its `size`; `dense` changes a width"
                raise Invalid("shape-mismatch", f"`state` must be a vector of {sizes}", hint)
        y = x.resized(1, self._width)
        return (y, *[y.computed(shape=(whole,), axes=(CHANNELS,))] * len(self.states))

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        rows, start = self.size * len(self.gates), Start("uniform", self.size**-0.5)
        weights: dict[str, Weight] = {}
        for layer, width in enumerate(self._inputs(inputs[0])):
            shapes = {"weight_ih": (rows, width), "weight_hh": (rows, self.size)}
            biases = {"bias_ih": (rows,), "bias_hh": (rows,)} if self.bias else {}
            for kind, shape in {**shapes, **biases}.items():
                weight = Weight(shape, start, (int(self.size), int(rows)))
                weights |= dict.fromkeys(self._names(layer, kind), weight)
        return weights

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        matrices = sum(w.size for w in self.weights(*inputs).values() if w.shape[1:])
        return matrices * result.size // int(result.channels)

    def _torch_options(self) -> dict[str, Any]:
        return {}

    def _constructor(self, width: int, layers: int) -> Code:
        return call(
            f"nn.{self.op.upper()}",
            width,
            self.size,
            num_layers=unless(1, layers),
            **self._torch_options(),
            bias=unless(True, self.bias),
            batch_first=True,
            dropout=unless(0, self.layer_dropout) if layers > 1 else None,
            bidirectional=unless(False, self.bidirectional),
        )

    def torch(
        self, code: TorchWriter, x: Operand, *start: Operand, lengths: Operand | None = None
    ) -> str:
        if not code.ports_read and not self.bidirectional:
            lengths = None  # the padding comes last, so no output of a row's own has seen it
        states = tuple(
            s if s.type.size > self._width or self.layers == 1 else self._repeated(s) for s in start
        )
        arguments = [x, *([lengths] if lengths else [])]
        if self.residual:
            code.require(RECUR)
            code.require(RESIDUAL_STACK)
            layers = [self._constructor(width, 1) for width in self._inputs(x.type)]
            stack = call("ResidualStack", layers, dropout=unless(0, self.layer_dropout))
            text = call(code.module(stack), *arguments, start=states or None)
        else:
            module = code.module(self._constructor(x.type.channels, self.layers))
            text = call(module, x)
            if code.ports_read or lengths or states or self.op == "lstm":
                code.require(RECUR)
                text = call("recur", Code(module), *arguments, start=states or None)
        return text if code.ports_read else f"{text}[0]"

    def _repeated(self, state: Operand) -> Code:
        return Code(f"{state}.repeat(1, {literal(self.layers)})")

    def _onnx_options(self, directions: int) -> dict[str, Any]:
        raise NotImplementedError

    def _onnx_weights(self, graph: OnnxWriter, layer: int, *kinds: str) -> str:
        """[directions, gates * size, ...]. A runtime works this out once, when it loads."""
        size = int(self.size)
        order = graph.ints([gate * size + i for gate in self.gates for i in range(size)])

        def stacked(kind: str) -> str:
            names = map(graph.weight, self._names(layer, kind))
            parts = (unsqueezed(graph, graph.node("Gather", n, order, axis=0), 0) for n in names)
            return graph.node("Concat", *parts, axis=0)

        return graph.node("Concat", *map(stacked, kinds), axis=1)

    def _onnx_layer(
        self, graph: OnnxWriter, layer: int, x: str, lengths: str, start: Sequence[str]
    ) -> tuple[str, ...]:
        """From [T, N, C] to [T, directions, N, size], and states as [directions, N, size]."""
        return graph.nodes(
            1 + len(self.states),
            self.op.upper(),
            x,
            self._onnx_weights(graph, layer, "weight_ih"),
            self._onnx_weights(graph, layer, "weight_hh"),
            self._onnx_weights(graph, layer, "bias_ih", "bias_hh") if self.bias else "",
            lengths,
            *start,
            hidden_size=int(self.size),
            direction="bidirectional" if self.bidirectional else "forward",
            layout=0,
            **self._onnx_options(1 + self.bidirectional),
        )

    def _onnx_start(self, graph: OnnxWriter, layer: int, state: Operand) -> str:
        first = layer * self._width if state.type.size > self._width else 0
        own = sliced(graph, state, 1, first, first + self._width)
        split = reshaped(graph, own, 0, -1, self.size)
        return transposed(graph, split, 1, 0, 2)

    def _linked(self, graph: OnnxWriter, x: str, width: int, y: str) -> str:
        return graph.node("Add", x, y) if self.residual and width == self._width else y

    def onnx(
        self, graph: OnnxWriter, x: Operand, *start: Operand, lengths: Operand | None = None
    ) -> tuple[str, ...]:
        counts = ""
        if lengths:  # what the kernels give for an empty row differs between releases
            counts = graph.counting(
                "Cast", graph.counting("Max", lengths, graph.ints(1)), **TO_INT32
            )
        y, ends = transposed(graph, x, 1, 0, 2), []
        for layer, width in enumerate(self._inputs(x.type)):
            own = [self._onnx_start(graph, layer, state) for state in start]
            z, *end = self._onnx_layer(graph, layer, y, counts, own)
            z = transposed(graph, z, 0, 2, 1, 3)
            z = reshaped(graph, z, 0, 0, -1)
            y = self._linked(graph, y, width, z)
            ends.append(end)
        joined = (graph.node("Concat", *states, axis=0) for states in zip(*ends, strict=True))
        by_row = (transposed(graph, states, 1, 0, 2) for states in joined)
        flat = [graph.node("Flatten", states, axis=1) for states in by_row]
        if lengths:
            empty = graph.node("Less", unsqueezed(graph, lengths, 1), graph.ints(1))
            flat = [graph.node("Where", empty, graph.floats(0.0), states) for states in flat]
        return transposed(graph, y, 1, 0, 2), *flat

    def step(self, graph: StepWriter, x: Operand, *start: Operand) -> str:
        y = reshaped(graph, x, 1, -1, x.type.channels)
        blank = zeros(graph, [1], graph.rows(), [self.size])
        for layer, width in enumerate(self._inputs(x.type)):
            names = [f"{state}{layer}" for state in self.states]
            initial = [*(self._onnx_start(graph, layer, state) for state in start), blank, blank]
            own = [graph.state(name, first, 1) for name, first in zip(names, initial, strict=False)]
            _, *end = self._onnx_layer(graph, layer, y, "", own)
            for name, state in zip(names, end, strict=True):
                graph.keep(name, state)
            y = self._linked(graph, y, width, end[0])
        return reshaped(graph, y, -1, 1, self._width)


class Rnn(Recurrent, op="rnn"):
    """A plain recurrent layer, as `nn.RNN`. The other `nonlinearity` is `relu`."""

    gates = (0,)
    examples = (*Recurrent.examples, ({"size": 3, "nonlinearity": "relu"}, RAGGED))

    nonlinearity: Literal["tanh", "relu"] = "tanh"

    def _torch_options(self) -> dict[str, Any]:
        return {"nonlinearity": unless("tanh", self.nonlinearity)}

    def _onnx_options(self, directions: int) -> dict[str, Any]:
        return {"activations": [self.nonlinearity.capitalize()] * directions}


class Gru(Recurrent, op="gru"):
    """A gated recurrent layer, as `nn.GRU` and with its weights' names."""

    gates = (1, 0, 2)

    def _onnx_options(self, directions: int) -> dict[str, Any]:
        return {"activations": ["Sigmoid", "Tanh"] * directions, "linear_before_reset": 1}


class Lstm(Recurrent, op="lstm"):
    """A long short-term memory, as `nn.LSTM` and with its weights' names."""

    gates = (0, 3, 1, 2)
    states = ("h", "c")
    arity = (1, 3)
    examples = (*Recurrent.examples, ({"size": 3, "layers": 2}, RAGGED, [6], [3]))

    def _onnx_options(self, directions: int) -> dict[str, Any]:
        return {"activations": ["Sigmoid", "Tanh", "Tanh"] * directions, "input_forget": 0}
