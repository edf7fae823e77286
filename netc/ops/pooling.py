"""Windows that take a maximum, a mean or a median."""

import itertools
import math
from dataclasses import replace
from typing import Any, ClassVar

from netc.ir import (
    Code,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    TensorType,
    TorchWriter,
    call,
    literal,
    unless,
)

from ._ragged import onnx_without_lowest, torch_without_lowest
from ._windows import (
    Padding,
    Sizes,
    Window,
    compact,
    describe_dropped,
    onnx_channels_first,
    onnx_geometry,
    onnx_pad,
    spatial_axes,
    torch_channels_first,
    torch_pad,
    window_along,
    windows,
    with_spatial,
)
from .arithmetic import Reduce

_MOST_MEDIAN_VALUES = 4096  # the ONNX form has two nodes for each value in a window

MEDIAN_POOL = """
def median_pool(x: Tensor, kernel: tuple[int, ...], stride: tuple[int, ...]) -> Tensor:
    for dim, (size, step) in enumerate(zip(kernel, stride, strict=True), 2):
        x = x.unfold(dim, size, step)
    return x.flatten(-len(kernel)).median(-1).values
"""


class Pool(Op):
    main = "kernel"

    kernel: Sizes
    stride: Sizes | None = None  # the kernel's size
    pad: Padding = 0

    def found(self, x: TensorType) -> list[Window]:
        stride = self.kernel if self.stride is None else self.stride
        return windows(x, self.kernel, stride, self.pad, ceil=getattr(self, "ceil", False))

    def infer(self, x: TensorType) -> TensorType:
        found = self.found(x)
        if self.pad == "causal":
            raise Invalid("bad-option", "`pad: causal` is for `conv`")
        if any(2 * window.before > window.kernel for window in found):
            raise Invalid("bad-option", "a pool's `pad` can be at most half of its kernel")
        return with_spatial(x, [window.result for window in found])

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        window = window_along(value, self.found(value), axis)
        if window.overhang:  # its divisor would count the padding
            return super().ragged(index, value, axis)
        return Ragged(0.0 if window.after else None)

    def remark(self, *inputs: TensorType) -> str:
        return describe_dropped(inputs[0], self.found(inputs[0]))


class NativePool(Pool):
    module: ClassVar[str]
    filler: ClassVar[Code | None] = None

    ceil: bool = False

    def torch(self, code: TorchWriter, x: Operand) -> str:
        found, count_pad = self.found(x.type), getattr(self, "count_pad", True)
        even = all(window.before == window.after for window in found)
        constructor = call(
            f"nn.{self.module}{len(found)}d",
            self.kernel,
            stride=self.stride,
            padding=unless(0, compact([window.before for window in found])) if even else None,
            ceil_mode=unless(False, self.ceil and self.pad != "same"),
            count_include_pad=unless(True, count_pad),
        )
        module, pads = code.module(constructor), [(w.before, w.after) for w in found]

        def pool(y: Code) -> str:
            pooled = f"{module}({y if even else torch_pad(y, pads, value=self.filler)})"
            if even or count_pad:
                return pooled
            return f"{pooled}.div({module}({torch_pad(call('torch.ones_like', y), pads)}))"

        return torch_channels_first(x, pool)


class MaxPool(NativePool, op="maxpool"):
    """The largest value in each window. Padding is ignored."""

    module = "MaxPool"
    filler = Code("-torch.inf")
    examples = (
        ({"kernel": 3, "stride": 2}, [2, 9, 8]),
        ({"kernel": 3, "stride": 3, "pad": 1, "ceil": True}, [2, 2, 7]),
        ({"kernel": 3, "stride": 2, "ceil": True}, ["T", 3]),
        ({"kernel": 2, "stride": 1, "pad": "same"}, [1, 3, 4, 5]),
    )

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        window = window_along(value, self.found(value), axis)
        return Ragged("lowest" if window.after or window.overhang else None)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return torch_without_lowest(code, self, x, super().torch(code, x))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        # `ceil` is written as padding: ONNX's own shape rule for it differs from the runtimes'.
        geometry = onnx_geometry(self.found(x.type)) | {"ceil_mode": 0, "storage_order": 0}
        pooled = onnx_channels_first(graph, x, lambda y: graph.node("MaxPool", y, **geometry))
        return onnx_without_lowest(graph, self, x, pooled)


class AvgPool(NativePool, op="avgpool"):
    """The mean of each window. With `count_pad`, padding counts as zeros; no overhang does."""

    module = "AvgPool"
    examples = (
        ({"kernel": 2}, [2, 6, 5]),
        ({"kernel": 3, "stride": 2, "pad": 1, "ceil": True}, [2, 6, 7]),
        ({"kernel": 3, "stride": 2, "ceil": True}, ["T", 3]),
        ({"kernel": 2, "stride": 1, "pad": "same"}, [1, 3, 4, 5]),
        ({"kernel": 3, "stride": 2, "pad": 1, "ceil": True, "count_pad": False}, [2, 6, 7]),
        ({"kernel": 3, "stride": 2, "pad": "same", "count_pad": False}, [2, 6, 7]),
    )

    count_pad: bool = True

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        if not self.count_pad and window_along(value, self.found(value), axis).after:
            return Op.ragged(self, index, value, axis)  # its divisor would count the padding
        return super().ragged(index, value, axis)

    def infer(self, x: TensorType) -> TensorType:
        found = self.found(x)
        for axis, window in zip(spatial_axes(x), found, strict=True):
            reaches_outside = window.before or window.after or window.overhang
            if len(found) == 3 and reaches_outside and x.fixed(axis) < window.kernel:
                message = "over a volume, PyTorch needs an input as large as the kernel"
                raise Invalid("too-small", message, "pad it with a `pad` layer")
        return super().infer(x)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        found = self.found(x.type)
        # Some releases of ONNX Runtime count the padding wrongly unless all sides have the same.
        alike = len({amount for window in found for amount in (window.before, window.after)}) == 1

        def pool(y: str) -> str:
            if not self.count_pad:
                geometry = onnx_geometry(found)
                return graph.node("AveragePool", y, count_include_pad=0, ceil_mode=0, **geometry)
            if alike and not any(window.overhang for window in found):
                geometry = onnx_geometry(found)
                return graph.node("AveragePool", y, count_include_pad=1, ceil_mode=0, **geometry)
            y = onnx_pad(graph, y, [(window.before, window.after) for window in found])
            geometry = onnx_geometry([replace(window, before=0, after=0) for window in found])
            return graph.node("AveragePool", y, count_include_pad=0, ceil_mode=0, **geometry)

        return onnx_channels_first(graph, x, pool)


class MedianPool(Pool, op="medianpool"):
    """The median of each window, the lower one of two.

    Padding counts as zeros. A window holds at most 4,096 values.
    """

    examples = (
        ({"kernel": 3, "stride": 1, "pad": "same"}, [2, 5, 6]),
        ({"kernel": 2}, ["T", 3]),
        ({"kernel": [1, 2, 3], "stride": 2, "pad": [0, 1, 1]}, [1, 3, 4, 5]),
    )

    def infer(self, x: TensorType) -> TensorType:
        if math.prod(int(window.kernel) for window in self.found(x)) > _MOST_MEDIAN_VALUES:
            message = f"a median's window can hold at most {_MOST_MEDIAN_VALUES:,} values"
            raise Invalid("bad-option", message)
        return super().infer(x)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(MEDIAN_POOL)
        found = self.found(x.type)
        pads = [(window.before, window.after) for window in found]
        kernel, stride = tuple(w.kernel for w in found), tuple(w.stride for w in found)
        padded = any(map(any, pads))
        return torch_channels_first(
            x, lambda y: call("median_pool", torch_pad(y, pads) if padded else y, kernel, stride)
        )

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        found = self.found(x.type)
        axes, steps = graph.ints(range(2, 2 + len(found))), graph.ints([w.stride for w in found])
        middle = (math.prod(int(window.kernel) for window in found) - 1) // 2

        def pool(y: str) -> str:
            y = onnx_pad(graph, y, [(window.before, window.after) for window in found])
            taps = []
            for offsets in itertools.product(*(range(window.kernel) for window in found)):
                ends = [at + 1 - w.kernel or 2**62 for at, w in zip(offsets, found, strict=True)]
                tap = graph.node("Slice", y, graph.ints(offsets), graph.ints(ends), axes, steps)
                taps.append(graph.node("Unsqueeze", tap, graph.ints([-1])))
            stacked = graph.node("Concat", *taps, axis=-1)
            count = graph.ints([middle + 1])
            smallest, _ = graph.nodes(2, "TopK", stacked, count, axis=-1, largest=0, sorted=1)
            return graph.node("Gather", smallest, graph.ints(middle), axis=-1)

        return onnx_channels_first(graph, x, pool)


class GlobalPool(Op):
    method: ClassVar[str]
    onnx_type: ClassVar[str]
    examples = (({}, [3, 4, 5]), ({"keep": True}, ["T", 3]), ({}, [2, 3, 2, 4]))

    keep: bool = False  # leave the pooled axes in place, with size 1

    def _as_reduce(self, x: TensorType) -> Reduce:
        how: Any = self.method.removeprefix("a")
        return Reduce(axis=tuple(spatial_axes(x)), how=how, keep=self.keep)

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        self._as_reduce(value).infer(value)
        return Ragged(lengths=True)

    def infer(self, x: TensorType) -> TensorType:
        axes = spatial_axes(x)
        return with_spatial(x, [1] * len(axes)) if self.keep else x.without(*axes)

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths:
            return self._as_reduce(x.type).torch(code, x, lengths)
        dims = literal(compact([axis + 1 for axis in spatial_axes(x.type)]))
        return call(f"{x}.{self.method}", Code(dims), keepdim=unless(False, self.keep))

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        if lengths:
            return self._as_reduce(x.type).onnx(graph, x, lengths)
        y = onnx_channels_first(graph, x, lambda y: graph.node(self.onnx_type, y))
        return y if self.keep else graph.node("Flatten", y, axis=1)


class GlobalAvgPool(GlobalPool, op="globalavgpool"):
    """Each channel's mean. `keep` leaves the other axes in place, with size 1."""

    method = "mean"
    onnx_type = "GlobalAveragePool"


class GlobalMaxPool(GlobalPool, op="globalmaxpool"):
    """Each channel's largest value. `keep` leaves the other axes in place, with size 1."""

    method = "amax"
    onnx_type = "GlobalMaxPool"
