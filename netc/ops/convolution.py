"""Convolutions and their transposes, in one, two and three dimensions."""

from dataclasses import replace
from typing import Any

from netc.ir import (
    Amount,
    Code,
    Count,
    Invalid,
    OnnxWriter,
    Operand,
    Ragged,
    Reach,
    StepWriter,
    TensorType,
    TorchWriter,
    affine,
    call,
    unless,
)

from ._towers import Towered
from ._windows import (
    Padding,
    Sizes,
    Window,
    compact,
    describe_dropped,
    onnx_channels_first,
    onnx_geometry,
    per_axis,
    spatial_axes,
    torch_channels_first,
    torch_pad,
    window_along,
    windows,
    with_spatial,
)

SEQUENCE_CONV = '''
class SequenceConv(nn.Conv1d):
    """Over [N, T, C]. Taken as a channels-last image of one row, that needs no copying."""

    def forward(self, x: Tensor) -> Tensor:
        geometry = (1, *self.stride), (0, *self.padding), (1, *self.dilation)
        row, kernel = x.mT.unsqueeze(2), self.weight.unsqueeze(2)
        return F.conv2d(row, kernel, self.bias, *geometry, self.groups).squeeze(2).mT
'''


class Convolution(Towered):
    main = "filters"

    filters: Count
    kernel: Sizes
    stride: Sizes = 1
    pad: Padding = 0
    dilation: Sizes = 1
    groups: Count = 1

    def width(self) -> int:
        return self.filters

    def own_groups(self) -> int:
        return self.groups

    def typed(self, x: TensorType) -> TensorType:
        self.parts(x)
        return x.resized(x.channel_axis, self.filters).computed(towers=self.towers)

    def torch_call(self, name: str, inputs: int, outputs: int, groups: int, **padding: Any) -> str:
        return call(
            name,
            inputs,
            outputs,
            self.kernel,
            stride=unless(1, self.stride),
            **padding,
            dilation=unless(1, self.dilation),
            groups=unless(1, groups),
            bias=unless(True, self.bias),
        )

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return onnx_channels_first(
            graph, x, lambda y: self.onnx_parts(graph, Operand(y, x.type), 1)
        )


class Conv(Convolution, op="conv"):
    """A convolution over a sequence, an image or a volume."""

    examples = (
        ({"filters": 4, "kernel": 3, "stride": 2, "pad": 1}, [3, 9, 8]),
        ({"filters": 4, "kernel": [2, 3], "stride": [2, 1], "pad": "same", "groups": 2}, [2, 7, 6]),
        ({"filters": 5, "kernel": 3, "dilation": 2, "bias": False}, ["T", 4]),
        ({"filters": 2, "kernel": 2, "pad": "same"}, [2, 3, "H", 5]),
        ({"filters": 2, "kernel": 3, "dilation": 2, "pad": "causal"}, ["T", 4]),
    )

    def windows(self, x: TensorType) -> list[Window]:
        return windows(x, self.kernel, self.stride, self.pad, self.dilation)

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        along = window_along(value, self.windows(value), axis)
        return along.reach if value.rank == 2 or along.reach == "own" else "any"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(0.0 if window_along(value, self.windows(value), axis).after else None)

    def infer(self, x: TensorType) -> TensorType:
        return self.typed(with_spatial(x, [window.result for window in self.windows(x)]))

    def remark(self, *inputs: TensorType) -> str:
        dropped = describe_dropped(inputs[0], self.windows(inputs[0]))
        return "; ".join(filter(None, [super().remark(*inputs), dropped]))

    def weight_shape(
        self, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> tuple[int, ...]:
        return (outputs, inputs // groups, *per_axis("kernel", self.kernel, x))

    def constructor(
        self, code: TorchWriter, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> str:
        padding = unless(0, compact([min(w.before, w.after) for w in self.windows(x)]))
        name = f"nn.Conv{x.rank - 1}d"
        if self._over_sequence(x):
            code.require(SEQUENCE_CONV)
            name = "SequenceConv"
        return self.torch_call(name, inputs, outputs, groups, padding=padding)

    def _over_sequence(self, x: TensorType) -> bool:
        return (x.rank, x.channel_axis) == (2, 1) and isinstance(self.reads, str)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        module = self.torch_module(code, x.type, 1)
        extra = [
            (w.before - w.after, 0) if w.before > w.after else (0, int(w.after - w.before))
            for w in self.windows(x.type)
        ]
        uneven = any(map(any, extra))
        if self._over_sequence(x.type):
            return f"{module}({torch_pad(Code(x), [*extra, (0, 0)]) if uneven else x})"
        return torch_channels_first(
            x, lambda y: f"{module}({torch_pad(y, extra) if uneven else y})"
        )

    def onnx_part(self, graph: OnnxWriter, x: Operand, weight: str, bias: str, groups: int) -> str:
        geometry = onnx_geometry(self.windows(x.type))
        return graph.node("Conv", x, weight, bias, group=groups, **geometry)

    def step(self, graph: StepWriter, x: Operand) -> str:
        window, *others = self.windows(x.type)
        if others or window.reach == "own":
            return self.onnx(graph, x)
        axis = spatial_axes(x.type)[0] + 1
        held = with_spatial(x.type, [window.before])
        shape = graph.sizes(graph.rows(), [held.fixed(0), held.fixed(1)])
        earlier = graph.state("window", graph.node("Expand", graph.floats(0.0), shape))
        seen = graph.node("Concat", earlier, x, axis=axis)
        rest = (graph.ints([number]) for number in (1, window.span, axis, 1))
        graph.keep("window", graph.node("Slice", seen, *rest))
        unpadded = self.model_copy(update={"pad": 0})
        return unpadded.onnx(graph, replace(x, text=seen))


class Deconv(Convolution, op="deconv"):
    """A transposed convolution. `output_pad` must be less than the stride."""

    examples = (
        ({"filters": 3, "kernel": 3, "stride": 2, "pad": 1, "output_pad": 1}, [2, 4, 5]),
        ({"filters": 4, "kernel": [3, 1], "stride": 2, "pad": "same", "groups": 2}, [2, 4, 3]),
        ({"filters": 2, "kernel": 4, "stride": 3, "dilation": 2}, ["T", 3]),
        ({"filters": 2, "kernel": 2, "pad": "same"}, [3, 2, 3, 4]),
    )

    output_pad: Amount | tuple[Amount, ...] = 0

    def _windows(self, x: TensorType) -> list[tuple[Window, int]]:
        """Along each axis, what is cut from the ends of the full result, and what is added."""
        if self.pad == "causal":
            raise Invalid("bad-option", "`pad: causal` is for `conv`")
        found = []
        names = ("kernel", "stride", "dilation", "pad", "output_pad")
        columns = [per_axis(name, getattr(self, name), x) for name in names]
        for axis, k, s, d, p, added in zip(spatial_axes(x), *columns, strict=True):
            if added >= s or (added and p == "same"):
                message = "`output_pad` must be less than the stride, and 0 with `pad: same`"
                raise Invalid("bad-option", message)
            before = after = 0 if p == "valid" else p
            if p == "same":  # the transpose of a convolution with `pad: same`
                total = int(d * (k - 1) + 1 - s)
                before, after, added = max(total, 0) // 2, (max(total, 0) + 1) // 2, max(-total, 0)
            found.append((Window(x.shape[axis], k, s, d, before, after), added))
        return found

    def infer(self, x: TensorType) -> TensorType:
        sizes = [
            affine(w.size, w.stride, w.span - w.stride - w.before - w.after + added)
            for w, added in self._windows(x)
        ]
        if any(isinstance(size, int) and size < 1 for size in sizes):
            raise Invalid("too-small", "`pad` cuts away the whole result", "use a smaller `pad`")
        return self.typed(with_spatial(x, sizes))

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(0.0)

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        return super().multiply_adds(inputs[0], *inputs)

    def weight_shape(
        self, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> tuple[int, ...]:
        return (inputs, outputs // groups, *per_axis("kernel", self.kernel, x))

    def constructor(
        self, code: TorchWriter, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> str:
        found = self._windows(x)
        return self.torch_call(
            f"nn.ConvTranspose{x.rank - 1}d",
            inputs,
            outputs,
            groups,
            padding=unless(0, compact([window.before for window, _ in found])),
            output_padding=unless(0, compact([added for _, added in found])),
        )

    def torch(self, code: TorchWriter, x: Operand) -> str:
        module = self.torch_module(code, x.type, 1)
        cuts = [":-1" if w.after > w.before else ":" for w, _ in self._windows(x.type)]
        index = f"[..., {', '.join(cuts)}]" if ":-1" in cuts else ""
        return torch_channels_first(x, lambda y: Code(f"{module}({y}){index}"))

    def onnx_part(self, graph: OnnxWriter, x: Operand, weight: str, bias: str, groups: int) -> str:
        found = self._windows(x.type)
        return graph.node(
            "ConvTranspose",
            x,
            weight,
            bias,
            group=groups,
            output_padding=[added for _, added in found],
            **onnx_geometry([window for window, _ in found]),
        )
