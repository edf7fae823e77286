"""What the layers share that read an image in raster order: masks, and a decoder's memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from netc.ir import (
    CHANNELS,
    DEFAULT,
    Code,
    Invalid,
    OnnxWriter,
    StepWriter,
    TensorType,
    TorchWriter,
    Weight,
    call,
    show,
    unless,
)

from ._onnx import TO_FLOAT, gemm, reshaped, transposed, unsqueezed, zeros
from ._windows import compact

type Offsets = Sequence[tuple[int, int]]  # (down, right) from the current pixel

MASKED_CONV = '''
class MaskedConv(nn.Conv2d):
    """Reads the pixels before this one. Of this one, a colour's channels read those of earlier
    colours, and with mask B also their own. The outputs are `blocks` sets of all the colours."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int],
        mask: str = "B",
        colours: int = 1,
        blocks: int = 1,
        dilation: int = 1,
    ) -> None:
        super().__init__(inputs, outputs, kernel, dilation=dilation)
        self.centre = row, column = tuple(size // 2 for size in self.kernel_size)
        reader = (torch.arange(outputs) * blocks % outputs * colours // outputs)[:, None]
        read = torch.arange(inputs) * colours // inputs
        taps = torch.ones_like(self.weight[:, :, : row + 1])  # the rows below are never computed
        taps[:, :, row, column] = reader >= read if mask == "B" else reader > read
        taps[:, :, row, column + 1 :] = 0
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        row, column = self.centre
        weight = self.weight[:, :, : row + 1] * self.taps
        above = F.pad(x, (0, 0, row * self.dilation[0], 0)) if row else x
        return F.conv2d(above, weight, self.bias, 1, (0, column * self.dilation[1]), self.dilation)
'''


def require_image(op: str, x: TensorType, outputs: int, colours: int) -> None:
    if x.axes != (CHANNELS, "H", "W"):
        raise Invalid("bad-rank", f"`{op}` needs an image [C, H, W], not {show(x.axes)}")
    x.fixed(1), x.fixed(2)
    if x.channels % colours or outputs % colours:
        message = f"{x.channels} and {outputs} channels cannot both be split in {colours} colours"
        raise Invalid("bad-groups", message)


@dataclass(frozen=True)
class Memory:
    """The last few pixels of a feature map, in a ring [slots, N, C] whose last slot stays 0."""

    graph: StepWriter
    name: str
    image: TensorType
    channels: int
    offsets: Offsets

    @property
    def _slots(self) -> int:
        return max(1, *(-down * self.image.fixed(2) - right for down, right in self.offsets))

    def _ring(self) -> str:
        empty = zeros(self.graph, [self._slots + 1], self.graph.rows(), [self.channels])
        return self.graph.state(self.name, empty, 1)

    def _looked_up(self, table: Sequence[object]) -> str:
        return self.graph.counting("Gather", self.graph.ints(table), self.graph.position, axis=0)

    def recall(self) -> str:
        """[N, offsets * C], with zeros for what lies outside the image."""
        graph, width, slots = self.graph, self.image.fixed(2), self._slots
        table = [
            [
                ((y + down) * width + x + right) % slots
                if y + down >= 0 and 0 <= x + right < width
                else slots
                for down, right in self.offsets
            ]
            for y in range(self.image.fixed(1))
            for x in range(width)
        ]
        taps = graph.node("Gather", self._ring(), self._looked_up(table), axis=0)
        return graph.node("Flatten", transposed(graph, taps, 1, 0, 2), axis=1)

    def store(self, pixel: str) -> None:
        """`pixel` is [N, C]."""
        count = self.image.fixed(1) * self.image.fixed(2)
        slot = self._looked_up([[[place % self._slots]] for place in range(count)])
        update = unsqueezed(self.graph, pixel, 0)
        ring = self.graph.node("ScatterND", self._ring(), slot, update, reduction="none")
        self.graph.keep(self.name, ring)


@dataclass(frozen=True)
class Masked:
    """A masked convolution, which may be a part of a layer."""

    x: TensorType
    outputs: int
    kernel: tuple[int, int]
    mask: Literal["A", "B"]
    colours: int
    blocks: int = 1
    prefix: str = ""  # of its weights' names
    dilation: int = 1

    def weights(self) -> Mapping[str, Weight]:
        taps = int(self.kernel[0]) * int(self.kernel[1])
        fans = int(self.x.channels) * taps, int(self.outputs) * taps
        shape = (self.outputs, self.x.channels, *self.kernel)
        return {
            f"{self.prefix}weight": Weight(shape, DEFAULT, fans),
            f"{self.prefix}bias": Weight((self.outputs,), DEFAULT, fans),
        }

    def constructor(self, code: TorchWriter) -> Code:
        code.require(MASKED_CONV)
        return call(
            "MaskedConv",
            self.x.channels,
            self.outputs,
            compact(self.kernel),
            mask=unless("B", self.mask),
            colours=unless(1, self.colours),
            blocks=unless(1, self.blocks) if self.colours > 1 else None,
            dilation=unless(1, self.dilation),
        )

    def _earlier(self) -> list[tuple[int, int]]:
        row, column = (int(size) // 2 for size in self.kernel)
        places = ((down, right) for down in range(-row, 1) for right in range(-column, column + 1))
        gap = int(self.dilation)
        return [(down * gap, right * gap) for down, right in places if (down, right) < (0, 0)]

    def _kernel(self, graph: OnnxWriter) -> str:
        """[outputs, inputs, taps]: the earlier pixels and then this one, under its mask."""
        outputs, inputs, count = int(self.outputs), int(self.x.channels), len(self._earlier())
        readers = [[o * self.blocks % outputs * self.colours // outputs] for o in range(outputs)]
        read = [i * self.colours // inputs for i in range(inputs)]
        order = "GreaterOrEqual" if self.mask == "B" else "Greater"
        allowed = unsqueezed(graph, graph.node(order, graph.ints(readers), graph.ints(read)), 2)
        taps = graph.node(
            "Max", graph.node("Cast", allowed, **TO_FLOAT), graph.floats([1] * count + [0])
        )
        weight = graph.weight(f"{self.prefix}weight")
        flat = reshaped(graph, weight, 0, 0, -1)
        return graph.node(
            "Mul", graph.node("Gather", flat, graph.ints(range(count + 1)), axis=2), taps
        )

    def onnx(self, graph: OnnxWriter, x: str) -> str:
        row, column = (int(size) // 2 for size in self.kernel)
        filled = graph.node(
            "Pad",
            self._kernel(graph),
            graph.ints([0] * 5 + [column]),
            graph.floats(0.0),
            mode="constant",
        )
        shape = [row + 1, 2 * column + 1]
        weight = reshaped(graph, filled, 0, 0, *shape)
        pads = [amount * self.dilation for amount in (row, column, 0, column)]
        geometry = {"strides": [1, 1], "dilations": [self.dilation] * 2, "pads": pads}
        bias = graph.weight(f"{self.prefix}bias")
        return graph.node("Conv", x, weight, bias, group=1, kernel_shape=shape, **geometry)

    def step(self, graph: StepWriter, x: str) -> str:
        """From [N, C, 1, 1] to [N, outputs]."""
        pixel, parts, count = graph.node("Flatten", x, axis=1), [], len(self._earlier())
        if count:
            memory = Memory(graph, f"{self.prefix}pixels", self.x, self.x.channels, self._earlier())
            parts.append(memory.recall())
            memory.store(pixel)
        # Left unread, this pixel can change without the layers above running again.
        if self.mask == "B" or self.colours > 1:
            parts, count = [*parts, pixel], count + 1
        taps = graph.node("Gather", self._kernel(graph), graph.ints(range(count)), axis=2)
        matrix = graph.node("Flatten", transposed(graph, taps, 0, 2, 1), axis=1)
        seen = graph.node("Concat", *parts, axis=1) if parts[1:] else parts[0]
        return gemm(graph, seen, matrix, graph.weight(f"{self.prefix}bias"))
