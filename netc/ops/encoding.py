"""Ops that make an input into numbers to compute with. They are part of the exported graph."""

import math
from collections.abc import Mapping
from typing import ClassVar, Literal

from netc.ir import (
    CHANNELS,
    ONES,
    ZEROS,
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

from ._onnx import TO_FLOAT, unsqueezed, zeros
from ._windows import onnx_move

SCALE_PIXELS = '''
class ScalePixels(nn.Module):
    """Pixels in 0..255 as [N, H, W, C], to (pixel - mean) / std as [N, C, H, W]."""

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return ((image - self.mean) / self.std).movedim(-1, -3)
'''

SCALE_LEVELS = '''
class ScaleLevels(ScalePixels):
    """Rounds each pixel to one of `levels` greys first."""

    def __init__(self, mean: list[float], std: list[float], levels: int) -> None:
        super().__init__(mean, std)
        self.levels = levels

    def forward(self, image: Tensor) -> Tensor:
        level = (image * (self.levels / 256)).floor()
        return super().forward((level * 255 / (self.levels - 1) + 1e-3).floor())
'''

STANDARDISE = '''
class Standardise(nn.Module):
    """Scales by the training data's mean and deviation, which are stored with the weights."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(shape))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std

    def undo(self, x: Tensor) -> Tensor:
        return x * self.std + self.mean
'''

FEATURES = '''
class Features(Standardise):
    """Standardises a vector in which NaN is a missing number, and adds what else it tells.

    That is a sine and a cosine for each period, and a flag for each number that is missing. A flag
    that training never saw set would meet untrained weights, so `gaps` turns it off.
    """

    def __init__(self, size: int, periods: tuple[float, ...] = ()) -> None:
        super().__init__(size)
        self.register_buffer("gaps", torch.zeros(size))
        self.periods = periods

    def forward(self, x: Tensor) -> Tensor:
        angles = [x.fmod(period) * (2 * torch.pi / period) for period in self.periods]
        waves = [wave for angle in angles for wave in (angle.sin(), angle.cos())]
        known = [part.masked_fill(x.isnan(), 0) for part in (super().forward(x), *waves)]
        return torch.cat([*known, x.isnan() * self.gaps], 1)
'''

COUNTS = '''
def counts(ids: Tensor, size: int) -> Tensor:
    """How often each token occurs in each row. Id 0 is padding."""
    return torch.zeros(len(ids), size, device=ids.device).scatter_add(1, ids, (ids > 0).float())
'''


def onnx_level(graph: OnnxWriter, pixels: str, levels: int) -> str:
    """Both are whole numbers in float32."""
    return graph.node("Floor", graph.node("Mul", pixels, graph.floats(levels / 256)))


def onnx_grey(graph: OnnxWriter, level: str, levels: int) -> str:
    exact = graph.node("Mul", level, graph.floats(255 / (levels - 1)))
    return graph.node("Floor", graph.node("Add", exact, graph.floats(1e-3)))  # past any rounding


class Encoding(Op):
    mixes: ClassVar[Literal["nothing", "channels", "all"]] = "nothing"

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return True


class ScalePixels(Encoding, op="scale", hidden=True):
    mean: tuple[float, ...]
    std: tuple[float, ...]
    levels: int = 256

    @property
    def only_shifts(self) -> bool:
        return self.levels == 256 and set(self.std) == {1}

    def ends(self) -> tuple[tuple[float, ...], ...]:
        """What black and white become, in each channel or in all."""
        count = max(len(self.mean), len(self.std))
        means, stds = (numbers * (count // len(numbers)) for numbers in (self.mean, self.std))
        pairs = list(zip(means, stds, strict=True))
        return tuple(tuple((end - mean) / std for mean, std in pairs) for end in (0, 255))

    def infer(self, x: TensorType) -> TensorType:
        return x.computed()

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(SCALE_PIXELS)
        if rounds := self.levels < 256:
            code.require(SCALE_LEVELS)
        options = {
            "mean": list(self.mean),
            "std": list(self.std),
            "levels": unless(256, self.levels),
        }
        return f"{code.module(call('ScaleLevels' if rounds else 'ScalePixels', **options))}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        rank, shape = x.type.rank + 1, (-1, 1, 1)
        y = graph.node("Cast", onnx_move(graph, x.text, rank, rank - 1, rank - 3), **TO_FLOAT)
        if self.levels < 256:
            y = onnx_grey(graph, onnx_level(graph, y, self.levels), self.levels)
        if any(self.mean):
            y = graph.node("Sub", y, graph.floats(self.mean, shape))
        if set(self.std) == {1}:
            return y
        return graph.node("Mul", y, graph.floats([1 / std for std in self.std], shape))


class Standardise(Encoding, op="standardise", hidden=True):
    undo: bool = False  # for an output that predicts a standardised input

    def infer(self, x: TensorType) -> TensorType:
        return x.computed()

    def _shape(self, x: TensorType) -> tuple[int, ...]:
        return (x.channels, *[1] * (x.rank - 1 - x.channel_axis))

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        shape = self._shape(inputs[0])
        return {
            "mean": Weight(shape, ZEROS, learned=False),
            "std": Weight(shape, ONES, learned=False),
        }

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(STANDARDISE)
        module = code.module(call("Standardise", *self._shape(x.type)))
        return f"{module}{'.undo' * self.undo}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        mean, std = graph.weight("mean"), graph.weight("std")
        if self.undo:
            return graph.node("Add", graph.node("Mul", x, std), mean)
        return graph.node("Div", graph.node("Sub", x, mean), std)


class Features(Standardise, op="features", hidden=True):
    """For a date, and for numbers that may be missing."""

    mixes = "channels"

    periods: tuple[float, ...] = ()

    def infer(self, x: TensorType) -> TensorType:
        return x.computed(shape=(x.channels * (2 + 2 * len(self.periods)),))

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        gaps = Weight(self._shape(inputs[0]), ZEROS, learned=False)
        return {**super().weights(*inputs), "gaps": gaps}

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(STANDARDISE)
        code.require(FEATURES)
        module = call("Features", x.type.channels, periods=unless((), self.periods))
        return f"{code.module(module)}({x})"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        parts, absent, zero = [super().onnx(graph, x)], graph.node("IsNaN", x), graph.floats(0.0)
        for period in self.periods:  # the remainder is exact, and the sine of a large angle is not
            rest = graph.node("Mod", x, graph.floats(period), fmod=1)
            angle = graph.node("Mul", rest, graph.floats(2 * math.pi / period))
            parts += [graph.node("Sin", angle), graph.node("Cos", angle)]
        known = [graph.node("Where", absent, zero, part) for part in parts]
        flags = graph.node("Where", absent, graph.weight("gaps"), zero)
        return graph.node("Concat", *known, flags, axis=1)


class OneHot(Encoding, op="one_hot"):
    """For a class, or for each token of a text, 1 at its id and 0 elsewhere."""

    examples = (({}, {"type": "text", "vocab": 9}), ({}, {"type": "class", "classes": 3}))

    def infer(self, x: TensorType) -> TensorType:
        if x.classes is None:
            raise Invalid("bad-type", "`one_hot` reads an input of `type: class` or `type: text`")
        if x.is_text:
            return x.computed(shape=(*x.shape, x.classes), axes=(*x.axes, CHANNELS))
        return x.computed(shape=(x.classes, *x.shape), axes=(CHANNELS, *x.axes), labels=x.labels)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return f"F.one_hot({x}, {x.type.classes}).float(){'.movedim(-1, 1)' * (x.type.rank > 1)}"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        ids = unsqueezed(graph, x, -1)
        hot = graph.node("Equal", ids, graph.ints(range(x.type.classes or 0)))
        y = graph.node("Cast", hot, **TO_FLOAT)
        return y if x.type.is_text else onnx_move(graph, y, x.type.rank + 2, x.type.rank + 1, 1)


class Counts(Encoding, op="counts"):
    """How often each token of a `text` input occurs: a bag of words.

    It skips id 0 and takes no lengths, so its padding must hold 0.
    """

    mixes = "all"
    examples = (({}, {"type": "text", "vocab": 9}),)

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged()  # it knows the padding by its id, so a bag of words needs no lengths

    def infer(self, x: TensorType) -> TensorType:
        if x.classes is None or x.axes != ("T",):
            raise Invalid("bad-type", "`counts` reads an input of `type: text`")
        if x.shifted:
            hint = "`one_hot` and then `reduce: {axis: T, how: sum}` can"
            raise Invalid("ragged", "`counts` cannot tell a shifted text from its padding", hint)
        return x.computed(shape=(x.classes,), axes=(CHANNELS,))

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(COUNTS)
        return call("counts", x, x.type.classes)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        none = zeros(graph, (x.text, 0), [x.type.classes or 0])
        real = graph.node("Cast", graph.node("Greater", x, graph.ints(0)), **TO_FLOAT)
        return graph.node("ScatterElements", none, x, real, axis=1, reduction="add")
