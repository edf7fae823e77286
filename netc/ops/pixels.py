"""The layers of PixelCNN and PixelRNN, which see only the pixels above and to the left."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from netc.ir import (
    DEFAULT,
    Count,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    StepWriter,
    TensorType,
    TorchWriter,
    Weight,
    call,
)

from ._onnx import gemm, reshaped, transposed, unsqueezed, zeros
from ._raster import Masked, Memory, require_image

Width = Annotated[int, Field(ge=1, le=99)]

SWEEP = '''
def sweep(gates: Tensor, state: nn.Linear, before: int, after: int) -> Tensor:
    """An LSTM at each of L places, from [steps, N, L, 4C] to [steps, N, L, C]. Each place also
    reads the last outputs of its neighbours."""
    c = h = torch.zeros_like(gates[0].chunk(4, 2)[0])
    outputs = []
    for step in gates:
        padded = F.pad(h, (0, 0, before, after))
        near = torch.cat([padded[:, k : k + h.shape[1]] for k in range(before + 1 + after)], 2)
        i, f, g, o = (step + state(near)).chunk(4, 2)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = o.sigmoid() * c.tanh()
        outputs.append(h)
    return torch.stack(outputs)
'''

ROW_LSTM = """
class RowLstm(nn.Module):
    def __init__(self, gates: nn.Conv2d) -> None:
        super().__init__()
        size, self.reach = gates.out_channels // 4, gates.kernel_size[1] // 2
        self.gates = gates
        self.state = nn.Linear(size * gates.kernel_size[1], 4 * size, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        rows = self.gates(x).permute(2, 0, 3, 1)  # [H, N, W, 4C]
        return sweep(rows, self.state, self.reach, self.reach).permute(1, 3, 0, 2)
"""

DIAGONAL_LSTM = '''
class DiagonalLstm(nn.Module):
    def __init__(self, gates: nn.Conv2d) -> None:
        super().__init__()
        size = gates.out_channels // 8
        self.gates = gates
        self.left = nn.Linear(2 * size, 4 * size, bias=False)
        self.right = nn.Linear(2 * size, 4 * size, bias=False)

    def from_corner(self, gates: Tensor, state: nn.Linear) -> Tensor:
        """[N, H, W, 4C] to [N, H, W, C]. With each row moved on by one, a diagonal is a column."""
        height, width = gates.shape[1:3]
        flat = F.pad(gates, (0, 0, 0, height)).flatten(1, 2)[:, :-height]
        columns = flat.unflatten(1, (height, -1)).movedim(2, 0)  # [H + W - 1, N, H, 4C]
        flat = F.pad(sweep(columns, state, 1, 0).movedim(0, 2).flatten(1, 2), (0, 0, 0, height))
        return flat.unflatten(1, (height, -1))[:, :, :width]

    def forward(self, x: Tensor) -> Tensor:
        left, right = self.gates(x).movedim(1, 3).chunk(2, 3)
        right = self.from_corner(right.flip(2), self.right).flip(2)
        row_above = F.pad(right[:, :-1], (0, 0, 0, 0, 1, 0))  # its own row holds later pixels
        return (self.from_corner(left, self.left) + row_above).movedim(3, 1)
'''


class RasterLayer(Op):
    mask: Literal["A", "B"] = "B"
    colours: Literal[1, 3, 4] = 1

    def masking(self) -> tuple[Literal["A", "B"], int]:
        return self.mask, self.colours

    def convolution(self, x: TensorType) -> Masked:
        raise NotImplementedError

    def typed(self, x: TensorType, width: int) -> TensorType:
        require_image(self.op, x, width, self.colours)
        kernel = self.convolution(x).kernel
        if kernel[1] % 2 == 0:
            raise Invalid("bad-option", f"`{self.op}` needs a `kernel` with a centre: 1, 3, 5 ...")
        if kernel == (1, 1) and self.masking() == ("A", 1):
            hint = "start with a `maskedconv` of `mask: A` and a larger kernel"
            raise Invalid("too-small", "mask A hides the only pixel that this layer reads", hint)
        return x.resized(0, width)

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        return self.convolution(inputs[0]).weights()

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        kernels = sum(w.size for w in self.weights(*inputs).values() if w.shape[1:])
        return kernels * result.size // int(result.channels)


class MaskedConv(RasterLayer, op="maskedconv"):
    """PixelCNN's convolution over earlier pixels. `kernel` is odd, and the size stays the same."""

    main = "filters"
    initialisable = True
    examples = (
        ({"filters": 4, "kernel": 5, "mask": "A"}, [1, 4, 6]),
        ({"filters": 6, "kernel": 3, "colours": 3, "dilation": 2}, [3, 4, 3]),
        ({"filters": 3, "kernel": 1, "mask": "A", "colours": 3}, [6, 2, 3]),
    )

    filters: Count
    kernel: Width
    dilation: Width = 1

    def convolution(self, x: TensorType) -> Masked:
        kernel = self.kernel, self.kernel
        return Masked(x, self.filters, kernel, self.mask, self.colours, dilation=self.dilation)

    def infer(self, x: TensorType) -> TensorType:
        return self.typed(x, self.filters)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return f"{code.module(code.initialised(self.convolution(x.type).constructor(code)))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return self.convolution(x.type).onnx(graph, x.text)

    def step(self, graph: StepWriter, x: Operand) -> str:
        return unsqueezed(graph, self.convolution(x.type).step(graph, x.text), 2, 3)


def _cell(graph: OnnxWriter, gates: str, c: str) -> tuple[str, str]:
    """The new h and c. `c` is "" at the start."""
    i, f, g, o = graph.nodes(4, "Split", gates, axis=-1, num_outputs=4)
    new = graph.node("Mul", graph.node("Sigmoid", i), graph.node("Tanh", g))
    c = graph.node("Add", graph.node("Mul", graph.node("Sigmoid", f), c), new) if c else new
    return graph.node("Mul", graph.node("Sigmoid", o), graph.node("Tanh", c)), c


def _moved(graph: OnnxWriter, x: str, rank: int, axis: int, before: int, after: int) -> str:
    """With zeros added at each end of an axis, or with places cut off for a negative number."""
    pads = [amount * (other == axis) for amount in (before, after) for other in range(rank)]
    return graph.node("Pad", x, graph.ints(pads), graph.floats(0.0), mode="constant")


def _sweep(graph: OnnxWriter, gates: str, steps: int, state: str, near: Sequence[int]) -> str:
    """From [N, steps, L, 4C] to [N, steps, L, C], written out, since the sizes are fixed."""
    matrix = transposed(graph, graph.weight(f"{state}.weight"), 1, 0)
    h, c, outputs = "", "", []
    for step in graph.nodes(steps, "Split", gates, axis=1, num_outputs=steps):
        if h:
            parts = (_moved(graph, h, 4, 2, -offset, offset) if offset else h for offset in near)
            product = graph.node("MatMul", graph.node("Concat", *parts, axis=3), matrix)
            step = graph.node("Add", step, product)
        h, c = _cell(graph, step, c)
        outputs.append(h)
    return graph.node("Concat", *outputs, axis=1)


class PixelLstm(RasterLayer):
    main = "size"

    size: Count

    def infer(self, x: TensorType) -> TensorType:
        return self.typed(x, self.size)

    def state_weight(self, taps: int) -> Weight:
        shape = (4 * self.size, taps * self.size)
        return Weight(shape, DEFAULT, (int(shape[1]), int(shape[0])))

    def onnx_gates(self, graph: OnnxWriter, x: Operand) -> str:
        gates = self.convolution(x.type).onnx(graph, x.text)
        return transposed(graph, gates, 0, 2, 3, 1)


class RowLstm(PixelLstm, op="row_lstm"):
    """An LSTM down the rows, each pixel of which reads `kernel` states of the row above."""

    examples = (({"size": 3}, [2, 4, 5]), ({"size": 3, "kernel": 5, "colours": 3}, [3, 3, 2]))

    kernel: Width = 3

    def _near(self) -> range:
        return range(-(self.kernel // 2), self.kernel // 2 + 1)

    def convolution(self, x: TensorType) -> Masked:
        return Masked(x, 4 * self.size, (1, self.kernel), self.mask, self.colours, 4, "gates.")

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        return {**super().weights(*inputs), "state.weight": self.state_weight(self.kernel)}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        gates = self.convolution(x.type).constructor(code)
        code.require(SWEEP)
        code.require(ROW_LSTM)
        return f"{code.module(call('RowLstm', gates))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        y = _sweep(graph, self.onnx_gates(graph, x), x.type.fixed(1), "state", self._near())
        return transposed(graph, y, 0, 3, 1, 2)

    def step(self, graph: StepWriter, x: Operand) -> str:
        outputs = Memory(graph, "h", x.type, self.size, [(-1, right) for right in self._near()])
        cells = Memory(graph, "c", x.type, self.size, [(-1, 0)])
        gates = self.convolution(x.type).step(graph, x.text)
        gates = gemm(graph, outputs.recall(), graph.weight("state.weight"), gates)
        h, c = _cell(graph, gates, cells.recall())
        outputs.store(h)
        cells.store(c)
        return unsqueezed(graph, h, 2, 3)


class DiagonalLstm(PixelLstm, op="diagonal_lstm"):
    """Two LSTMs along the diagonals from the top corners, which see all the earlier pixels."""

    examples = (({"size": 3}, [2, 4, 5]), ({"size": 3, "colours": 3}, [3, 3, 2]))

    def convolution(self, x: TensorType) -> Masked:
        return Masked(x, 8 * self.size, (1, 1), self.mask, self.colours, 8, "gates.")

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        states = dict.fromkeys(("left.weight", "right.weight"), self.state_weight(2))
        return {**super().weights(*inputs), **states}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        gates = self.convolution(x.type).constructor(code)
        code.require(SWEEP)
        code.require(DIAGONAL_LSTM)
        return f"{code.module(call('DiagonalLstm', gates))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        height, width = int(x.type.fixed(1)), int(x.type.fixed(2))
        steps = height + width - 1

        def relaid(y: str, before: int, after: int) -> str:
            """Rows of `before` places, laid end to end and cut into rows of `after`."""
            flat = reshaped(graph, y, 0, height * before, -1)
            flat = _moved(graph, flat, 3, 1, 0, height * (after - before))
            return reshaped(graph, flat, 0, height, after, -1)

        def from_corner(gates: str, state: str) -> str:
            skewed = relaid(_moved(graph, gates, 4, 2, 0, height), steps + 1, steps)
            y = _sweep(graph, transposed(graph, skewed, 0, 2, 1, 3), steps, state, (-1, 0))
            y = transposed(graph, y, 0, 2, 1, 3)
            return _moved(graph, relaid(y, steps, steps + 1), 4, 2, 0, -height)

        def mirrored(y: str) -> str:
            return graph.node("Gather", y, graph.ints(range(width - 1, -1, -1)), axis=2)

        left, right = graph.nodes(2, "Split", self.onnx_gates(graph, x), axis=3, num_outputs=2)
        row_above = _moved(graph, mirrored(from_corner(mirrored(right), "right")), 4, 1, 1, -1)
        y = graph.node("Add", from_corner(left, "left"), row_above)
        return transposed(graph, y, 0, 3, 1, 2)

    def _step_from_left(self, graph: StepWriter, image: TensorType, gates: str) -> str:
        outputs = Memory(graph, "h", image, self.size, [(-1, 0), (0, -1)])
        cells = Memory(graph, "c", image, self.size, [(0, -1)])
        gates = gemm(graph, outputs.recall(), graph.weight("left.weight"), gates)
        h, c = _cell(graph, gates, cells.recall())
        outputs.store(h)
        cells.store(c)
        return h

    def _step_from_right(self, graph: StepWriter, width: int, gates: str) -> str:
        """The output at the pixel above. A row is swept backwards when the next one starts."""
        recent = graph.state("gates", zeros(graph, [width], graph.rows(), [4 * self.size]), 1)
        above = graph.state("above", zeros(graph, [width], graph.rows(), [self.size]), 1)

        def swept() -> str:
            h, c, outputs = zeros(graph, graph.rows(), [self.size]), "", []
            for x in reversed(range(width)):
                own, over = (
                    graph.node("Gather", y, graph.ints(x), axis=0) for y in (recent, above)
                )
                near = graph.node("Concat", over, h, axis=1)
                h, c = _cell(graph, gemm(graph, near, graph.weight("right.weight"), own), c)
                outputs.append(unsqueezed(graph, h, 0))
            return graph.node("Concat", *reversed(outputs), axis=0)

        column = graph.counting("Mod", graph.position, graph.ints(width), fmod=0)
        starts = graph.counting("Equal", column, graph.ints(0))
        row = graph.choice(starts, swept, lambda: graph.node("Identity", above))
        graph.keep("above", row)
        slot, update = (
            graph.counting("Unsqueeze", column, graph.ints([0, 1])),
            unsqueezed(graph, gates, 0),
        )
        graph.keep("gates", graph.node("ScatterND", recent, slot, update, reduction="none"))
        return graph.node("Gather", row, column, axis=0)

    def step(self, graph: StepWriter, x: Operand) -> str:
        gates = self.convolution(x.type).step(graph, x.text)
        left, right = graph.nodes(2, "Split", gates, axis=1, num_outputs=2)
        left = self._step_from_left(graph, x.type, left)
        right = self._step_from_right(graph, int(x.type.fixed(2)), right)
        return unsqueezed(graph, graph.node("Add", left, right), 2, 3)
