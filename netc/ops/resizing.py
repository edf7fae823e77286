"""Ops that change the size of the spatial axes: upsample, pad, crop, and an image's ten crops."""

import operator
from dataclasses import replace
from typing import Any, Literal

from netc.ir import (
    Amount,
    Count,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    TensorType,
    TorchWriter,
    affine,
    call,
    show,
    unless,
)

from ._numbers import Real
from ._onnx import sliced
from ._windows import (
    Sizes,
    onnx_channels_first,
    onnx_pad,
    per_axis,
    spatial_axes,
    torch_channels_first,
    torch_pad,
    with_spatial,
)

# PyTorch's `nearest` multiplies by a rounded reciprocal, and 41 * (1 / 41) falls short of 1.
_LARGEST_PLAIN_FACTOR = 40

CROPS = '''
def crops(
    image: Tensor, height: int, width: int, corners: list[tuple[int, int]], mirror: bool
) -> Tensor:
    """[N, H, W, C] to [N, crops, height, width, C]."""
    cut = torch.stack([image[:, y : y + height, x : x + width] for y, x in corners], 1)
    return torch.cat([cut, cut.flip(3)], 1) if mirror else cut
'''


def _fixed_sizes(x: TensorType) -> list[int]:
    return [int(x.fixed(axis)) for axis in spatial_axes(x)]


class Upsample(Op, op="upsample"):
    """Enlarges by a whole `scale` (2 if neither is given), or resizes to `size`.

    `nearest` takes only whole factors; `linear` is PyTorch's, and `corners` its `align_corners`.
    """

    main = "scale"
    examples = (
        ({}, [2, 3, 4]),
        ({"scale": 3, "mode": "linear"}, ["T", 2]),
        ({"size": [5, 7], "mode": "linear"}, [2, 3, 4]),
        ({"scale": [1, 2, 3], "mode": "linear"}, [2, 2, 3, 2]),
        ({"size": [5, 7], "mode": "linear", "corners": True}, [2, 3, 4]),
    )

    scale: Sizes | None = None  # 2, unless `size` is given
    size: Sizes | None = None
    mode: Literal["nearest", "linear"] = "nearest"
    corners: bool = False  # PyTorch's `align_corners`

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        if self.mode == "nearest" and self.size is None:
            return Ragged()
        return super().ragged(index, value, axis)

    def _factors(self, x: TensorType) -> tuple[int, ...]:
        if self.size is None:
            return per_axis("scale", 2 if self.scale is None else self.scale, x)
        pairs = zip(per_axis("size", self.size, x), _fixed_sizes(x), strict=True)
        return tuple(wanted // size for wanted, size in pairs)

    def infer(self, x: TensorType) -> TensorType:
        if self.corners and self.mode != "linear":
            raise Invalid("bad-option", "`corners` goes with `mode: linear`")
        if self.size is None:
            factors = self._factors(x)
            sizes = [affine(x.shape[a], n) for a, n in zip(spatial_axes(x), factors, strict=True)]
            return with_spatial(x, sizes)
        if self.scale is not None:
            raise Invalid("bad-option", "`upsample` takes `scale` or `size`, not both")
        wanted = per_axis("size", self.size, x)
        if self.mode == "nearest" and any(map(operator.mod, wanted, _fixed_sizes(x))):
            hint = "use `mode: linear`: libraries pick different pixels at other factors"
            raise Invalid("bad-option", "`nearest` enlarges only by whole factors", hint)
        return with_spatial(x, wanted)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        mode = None
        if self.mode == "linear":
            mode = ("linear", "bilinear", "trilinear")[x.type.rank - 2]
        elif max(self._factors(x.type)) > _LARGEST_PLAIN_FACTOR:
            mode = "nearest-exact"
        scale = None if self.size else self.scale or 2
        options = {"mode": mode, "align_corners": unless(False, self.corners)}
        module = code.module(call("nn.Upsample", size=self.size, scale_factor=scale, **options))
        return torch_channels_first(x, lambda y: f"{module}({y})")

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        coordinates = "asymmetric" if self.mode == "nearest" else "half_pixel"
        options: dict[str, Any] = {
            "mode": self.mode,
            "coordinate_transformation_mode": "align_corners" if self.corners else coordinates,
            "nearest_mode": "floor",
            "antialias": 0,
            "cubic_coeff_a": -0.75,
            "exclude_outside": 0,
            "extrapolation_value": 0.0,
            "keep_aspect_ratio_policy": "stretch",
        }

        def resize(y: str) -> str:
            if self.size is None:
                scales = graph.floats([1, 1, *self._factors(x.type)])
                return graph.node("Resize", y, "", scales, **options)
            sizes = graph.sizes((y, 0), [x.type.channels, *per_axis("size", self.size, x.type)])
            return graph.node("Resize", y, "", "", sizes, **options)

        return onnx_channels_first(graph, x, resize)


class Pad(Op, op="pad"):
    """Adds a border: one `amount` for all sides, one for each axis, or [before, after] for each.

    The other modes are `reflect` and `replicate`.
    """

    main = "amount"
    examples = (
        ({"amount": 1}, [2, 3, 4]),
        ({"amount": [[0, 2], [1, 0]], "mode": "reflect"}, [2, 3, 4]),
        ({"amount": 2, "mode": "replicate"}, ["T", 3]),
        ({"amount": [1, 0, 2], "value": -1.5}, [1, 2, 3, 2]),
    )

    amount: Amount | tuple[Amount | tuple[Amount, Amount], ...]
    mode: Literal["constant", "reflect", "replicate"] = "constant"
    value: Real = 0.0

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        before, after = self._pads(value)[spatial_axes(value).index(axis)]
        if not after:  # an empty row has only padding to replicate
            return Ragged(0.0 if before and self.mode == "replicate" else None)
        return Ragged(self.value) if self.mode == "constant" else super().ragged(index, value, axis)

    def _pads(self, x: TensorType) -> list[tuple[int, int]]:
        return [n if isinstance(n, tuple) else (n, n) for n in per_axis("amount", self.amount, x)]

    def infer(self, x: TensorType) -> TensorType:
        pairs = list(zip(spatial_axes(x), self._pads(x), strict=True))
        if self.mode == "reflect" and any(any(p) and max(p) >= x.fixed(a) for a, p in pairs):
            raise Invalid("too-small", "a reflected border must be narrower than the input")
        if self.value and self.mode != "constant":
            raise Invalid("bad-option", "`value` goes with `mode: constant`")
        return with_spatial(x, [affine(x.shape[a], plus=sum(pad)) for a, pad in pairs]).computed()

    def torch(self, code: TorchWriter, x: Operand) -> str:
        options = {"mode": unless("constant", self.mode), "value": unless(0, self.value)}
        return torch_channels_first(x, lambda y: torch_pad(y, self._pads(x.type), **options))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        mode, pads = {"replicate": "edge"}.get(self.mode, self.mode), self._pads(x.type)
        return onnx_channels_first(graph, x, lambda y: onnx_pad(graph, y, pads, mode, self.value))


class Crop(Op, op="crop"):
    """Cuts out the centre. With `from: [a, b]` and no `size`, it cuts `a` to the size of `b`."""

    main = "size"
    arity = (1, 2)
    examples = (({"size": [2, 3]}, [2, 5, 6]), ({}, [2, 7, 6], [5, 4, 4]), ({"size": 2}, [5, 3]))

    size: Sizes | None = None

    def _cuts(self, x: TensorType, *like: TensorType) -> dict[int, tuple[int, int]]:
        if (self.size is None) != bool(like):
            raise Invalid("bad-option", "`crop` needs a `size` or a second input, and not both")
        wanted = per_axis("size", self.size or tuple(_fixed_sizes(like[0])), x)
        cuts = {}
        for axis, size, kept in zip(
            spatial_axes(x), _fixed_sizes(x), map(int, wanted), strict=True
        ):
            if kept > size:
                raise Invalid("too-small", f"cannot cut {show(wanted)} out of a smaller input")
            cuts[axis] = ((size - kept) // 2, (size - kept) // 2 + kept)
        return cuts

    def infer(self, x: TensorType, *like: TensorType) -> TensorType:
        return with_spatial(x, [stop - start for start, stop in self._cuts(x, *like).values()])

    def torch(self, code: TorchWriter, x: Operand, *like: Operand) -> str:
        cuts = self._cuts(x.type, *(other.type for other in like))
        parts = ["{}:{}".format(*cuts[a]) if a in cuts else ":" for a in range(max(cuts) + 1)]
        return f"{x}[:, {', '.join(parts)}]"

    def onnx(self, graph: OnnxWriter, x: Operand, *like: Operand) -> str:
        cuts = self._cuts(x.type, *(other.type for other in like))
        starts, stops = (graph.ints(side) for side in zip(*cuts.values(), strict=True))
        return graph.node("Slice", x, starts, stops, graph.ints([axis + 1 for axis in cuts]))


class Crops(Op, op="crops"):
    """An `image` input's four corners and centre, then their mirror images.

    They lie along a new first axis, `crop`.
    """

    main = "size"
    examples = (
        ({"size": 4}, {"type": "image", "shape": [3, 6, 7]}),
        ({"size": [2, 3], "mirror": False}, {"type": "image", "shape": [1, 5, 5]}),
    )

    size: Count | tuple[Count, Count]
    mirror: bool = True

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return value.dtype == "uint8"

    def _geometry(self, x: TensorType) -> tuple[int, int, list[tuple[int, int]]]:
        height, width = map(int, per_axis("size", self.size, x))
        bottom, right = int(x.fixed(1)) - height, int(x.fixed(2)) - width
        if min(bottom, right) < 0:
            raise Invalid("too-small", f"cannot cut {height}x{width} out of a smaller image")
        centre = round(bottom / 2), round(right / 2)
        return height, width, [(0, 0), (0, right), (bottom, 0), (bottom, right), centre]

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype != "uint8" or x.rank != 3:
            raise Invalid("bad-type", "`crops` reads an input of `type: image`, before any layer")
        height, width, corners = self._geometry(x)
        count = len(corners) * (1 + self.mirror)
        return replace(x, shape=(count, x.channels, height, width), axes=("crop", *x.axes))

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(CROPS)
        return call("crops", x, *self._geometry(x.type), mirror=self.mirror)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        height, width, corners = self._geometry(x.type)
        y, axes = graph.node("Unsqueeze", x, graph.ints([1])), graph.ints([2, 3])
        cut = [
            graph.node("Slice", y, graph.ints([a, b]), graph.ints([a + height, b + width]), axes)
            for a, b in corners
        ]
        stacked = graph.node("Concat", *cut, axis=1)
        if not self.mirror:
            return stacked
        return graph.node("Concat", stacked, sliced(graph, stacked, 3, -1, -width - 1, -1), axis=1)
