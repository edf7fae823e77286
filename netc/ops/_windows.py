"""What convolutions, pools and norms share: spatial axes, and the arithmetic of windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from netc.ir import (
    CHANNELS,
    Amount,
    Code,
    Count,
    Dim,
    Free,
    Invalid,
    OnnxWriter,
    Operand,
    Reach,
    TensorType,
    affine,
    call,
    show,
)

from ._onnx import transposed

Sizes = Count | tuple[Count, ...]
Padding = Amount | tuple[Amount, ...] | Literal["same", "valid", "causal"]


def spatial_axes(x: TensorType) -> list[int]:
    """The axes that a window slides over: all but the channels, which come first or last."""
    if x.rank < 2:
        hint = "a vector has no height or width; `reshape` gives it some"
        raise Invalid("bad-rank", "this layer needs a sequence, an image or a volume", hint)
    if x.rank > 4 or x.channel_axis not in (0, x.rank - 1):
        raise Invalid(
            "bad-rank",
            f"this layer takes channels and one to three other axes, not {show(x.axes)}",
            f"`map: {{axis: {x.axes[0]}, layers: [...]}}` runs it at each place along an axis",
        )
    x.fixed(x.channel_axis)
    return [axis for axis in range(x.rank) if x.axes[axis] != CHANNELS]


def with_spatial(x: TensorType, sizes: Sequence[Dim]) -> TensorType:
    changed = dict(zip(spatial_axes(x), sizes, strict=True))
    return replace(x, shape=tuple(changed.get(axis, size) for axis, size in enumerate(x.shape)))


def per_axis(option: str, value: Any, x: TensorType) -> tuple[Any, ...]:
    """An option that is written once for all spatial axes, or once for each."""
    names = tuple(x.axes[axis] for axis in spatial_axes(x))
    if not isinstance(value, tuple):
        return (value,) * len(names)
    if len(value) != len(names):
        message = f"`{option}` has {len(value)} values, for the axes {show(names)}"
        raise Invalid("bad-rank", message, "give one number, or one for each axis")
    return value


def compact(values: Sequence[Any]) -> Any:
    """One value if all are the same, as PyTorch code is written."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def torch_channels_first(x: Operand, apply: Callable[[Code], str]) -> str:
    if x.type.channel_axis == 0:
        return apply(Code(x))
    axis = x.type.channel_axis + 1
    return f"{apply(Code(f'{x}.movedim({axis}, 1)'))}.movedim(1, {axis})"


def onnx_move(graph: OnnxWriter, tensor: str, rank: int, source: int, target: int) -> str:
    """Move one axis of a tensor; `rank` and the axes count the batch."""
    order = [axis for axis in range(rank) if axis != source]
    order.insert(target, source)
    return tensor if source == target else transposed(graph, tensor, *order)


def onnx_channels_first(graph: OnnxWriter, x: Operand, apply: Callable[[str], str]) -> str:
    rank, axis = x.type.rank + 1, x.type.channel_axis + 1
    return onnx_move(graph, apply(onnx_move(graph, x.text, rank, axis, 1)), rank, 1, axis)


def torch_pad(x: Code, pads: Sequence[tuple[int, int]], **options: Any) -> Code:
    return call("F.pad", x, tuple(n for pair in reversed(pads) for n in pair), **options)


def onnx_pad(
    graph: OnnxWriter,
    x: str,
    pads: Sequence[tuple[int, int]],
    mode: str = "constant",
    value: float = 0.0,
) -> str:
    if not any(map(any, pads)):
        return x
    amounts = [0, 0, *(before for before, _ in pads), 0, 0, *(after for _, after in pads)]
    # ONNX Runtime merges a border of +0.0 into the next pool's own padding, which some releases
    # then count wrongly. It leaves -0.0 alone. (Naming the axes would stop it too, but breaks its
    # optimiser for transposes.)
    return graph.node("Pad", x, graph.ints(amounts), graph.floats(value or -0.0), mode=mode)


@dataclass(frozen=True)
class Window:
    """A window's geometry along one axis."""

    size: Dim
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    overhang: int = 0  # how far past the padding a last, partial window may reach

    @property
    def span(self) -> int:
        return int(self.dilation) * (int(self.kernel) - 1) + 1

    @property
    def result(self) -> Dim:
        room = self.before + self.after + self.overhang - self.span
        return affine(self.size, plus=room + self.stride, over=self.stride)

    @property
    def reach(self) -> Reach:
        if self.stride > 1 or self.after or self.overhang or self.before != self.span - 1:
            return "any"
        return "earlier" if self.before else "own"

    @property
    def dropped(self) -> int:
        """How many rows of the input no window reaches."""
        if isinstance(self.size, Free):
            return 0
        room = int(self.size) + self.before + self.after + self.overhang - self.span
        return max(0, room % self.stride - int(self.after) - int(self.overhang))


def windows(
    x: TensorType, kernel: Any, stride: Any, pad: Any, dilation: Any = 1, ceil: bool = False
) -> list[Window]:
    found = []
    options = {"kernel": kernel, "stride": stride, "dilation": dilation, "pad": pad}
    columns = [per_axis(name, value, x) for name, value in options.items()]
    for axis, k, s, d, p in zip(spatial_axes(x), *columns, strict=True):
        size, span = x.shape[axis], d * (k - 1) + 1
        if p == "same":
            total = d * (k - 1)
            if s > 1 and total:
                if isinstance(size, Free):
                    raise Invalid(
                        "free-axis",
                        f"`pad: same` with a stride depends on the size of {x.axes[axis]}, "
                        "which is free",
                        f"`pad: {total // 2}` pads every size alike",
                    )
                total = max(int(total) - (int(size) - 1) % s, 0)
            window = Window(size, k, s, d, total // 2, total - total // 2)
        elif p == "causal":
            window = Window(size, k, s, d, d * (k - 1), 0)
        else:
            p = 0 if p == "valid" else p
            # With `ceil`, a last window counts only if it starts before the padding after it.
            window = Window(size, k, s, d, p, p, max(0, min(s, span - p) - 1) if ceil else 0)
        if isinstance(size, int) and size + window.before + window.after < span:
            raise Invalid(
                "too-small",
                f"a window of {span} does not fit in {size} along axis {x.axes[axis]}",
                "use a smaller kernel, add `pad`, or shrink the input less in the layers above",
            )
        found.append(window)
    return found


def window_along(x: TensorType, found: Sequence[Window], axis: int) -> Window:
    return found[spatial_axes(x).index(axis)]


def describe_dropped(x: TensorType, found: Sequence[Window]) -> str:
    nouns = {"H": "row", "W": "column"}
    parts = [
        f"{w.dropped} {nouns.get(x.axes[axis], 'step')}{'s' * (w.dropped > 1)}"
        for axis, w in zip(spatial_axes(x), found, strict=True)
        if w.dropped
    ]
    return f"drops {' and '.join(parts)}" if parts else ""


def onnx_geometry(found: Sequence[Window]) -> dict[str, Any]:
    return {
        "kernel_shape": [w.kernel for w in found],
        "strides": [w.stride for w in found],
        "dilations": [w.dilation for w in found],
        "pads": [*(w.before for w in found), *(w.after + w.overhang for w in found)],
    }
