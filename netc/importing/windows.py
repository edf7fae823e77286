"""Convolutions, pools, borders and resizing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from netc.ir import CHANNELS, Free, Invalid
from netc.ops._windows import Window, compact, windows

from .layers import Builder, Unsupported, View, converts, number
from .shaping import reduced
from .tracing import Step

type Pads = list[tuple[int, int]]
_LOWEST = -3e38
_CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")


def _each(step: Step, key: str, count: int, default: int = 1) -> tuple[int, ...]:
    return tuple(step.get(key) or [default] * count)


def _pads(builder: Builder, step: Step, kernel: Sequence[int]) -> Pads:
    count, mode = len(kernel), step.get("auto_pad")
    if not mode.startswith("SAME"):
        pads = _each(step, "pads", 2 * count, 0)
        return list(zip(pads[:count], pads[count:], strict=True))
    free = [isinstance(size, Free) for size in builder.first(step).shape[1:]]
    strides = _each(step, "strides", count)
    if any(f and k > 1 and s > 1 for f, k, s in zip(free, kernel, strides, strict=True)):
        raise Unsupported("`same` padding with a stride depends on a size, which is free")
    sizes = builder.trace.shapes[step.inputs[0]][2:]
    geometry = zip(sizes, kernel, strides, _each(step, "dilations", count), strict=True)
    totals = [max(d * (k - 1) - (n - 1) % s, 0) for n, k, s, d in geometry]
    befores = [(total + (mode == "SAME_LOWER")) // 2 for total in totals]
    return [(before, total - before) for before, total in zip(befores, totals, strict=True)]


def _padded(builder: Builder, x: View, pads: Pads, **options: Any) -> View:
    amounts = tuple(before if before == after else (before, after) for before, after in pads)
    uneven = any(isinstance(amount, tuple) for amount in amounts)
    return builder.add("pad", x, amount=amounts if uneven else compact(amounts), **options)


def _windows(x: View, *geometry: Any, ceil: bool = False) -> list[Window]:
    """None of them, if netc would refuse this geometry."""
    with suppress(Invalid):
        return windows(x.type, *geometry, ceil=ceil)  # type: ignore[misc]
    return []


def _grouping(builder: Builder, x: View, width: int, groups: int) -> dict[str, Any]:
    options: dict[str, Any] = builder.tower_options(width)
    towers = options.get("towers", 1)
    if towers > 1 and x.type.towers == towers and groups % towers == 0:
        return options | {"reads": "own", "groups": groups // towers}
    return options | {"groups": groups}


@converts("Conv")
def _conv(builder: Builder, step: Step) -> View:
    x = builder.spatial(builder.first(step))
    weight, bias = builder.constant(step, 1), builder.constant(step, 2)
    kernel = weight.shape[2:]
    stride, dilation = (_each(step, key, len(kernel)) for key in ("strides", "dilations"))
    pads = _pads(builder, step, kernel)
    for pad in (compact([before for before, _ in pads]), "same", "causal"):
        if [(w.before, w.after) for w in _windows(x, kernel, stride, pad, dilation)] == pads:
            break
    else:
        x, pad = _padded(builder, x, pads), 0
    layer = builder.add(
        "conv",
        x,
        filters=len(weight),
        kernel=compact(kernel),
        stride=compact(stride),
        pad=pad,
        dilation=compact(dilation),
        **_grouping(builder, x, len(weight), step.get("group")),
        bias=bias is not None,
    )
    return builder.weighted(layer, step.inputs[1], weight=weight, bias=bias)


@converts("ConvTranspose")
def _deconv(builder: Builder, step: Step) -> View:
    x = builder.spatial(builder.first(step))
    weight, bias = builder.constant(step, 1), builder.constant(step, 2)
    kernel, count = weight.shape[2:], weight.ndim - 2
    stride, dilation = (_each(step, key, count) for key in ("strides", "dilations"))
    sizes = builder.trace.shapes[step.inputs[0]][2:]
    filters, *results = builder.result_shape(step)
    geometry = zip(sizes, kernel, stride, dilation, results, strict=True)
    cuts = [(n - 1) * s + d * (k - 1) + 1 - result for n, k, s, d, result in geometry]
    before, mode = list(_each(step, "pads", count, 0)[:count]), step.get("auto_pad")
    if mode.startswith("SAME") or step.get("output_shape"):
        totals = np.maximum(np.add(cuts, _each(step, "output_padding", count, 0)), 0).tolist()
        before = [(total + (mode != "SAME_UPPER")) // 2 for total in totals]
    extra = [2 * pad - cut for pad, cut in zip(before, cuts, strict=True)]
    padding = {"pad": compact(before), "output_pad": compact([max(n, 0) for n in extra])}
    doubles = [*np.multiply(sizes, stride)] == results and before == [max(c, 0) // 2 for c in cuts]
    if min(extra) < 0 and doubles:
        padding, extra = {"pad": "same"}, [0] * count
    layer = builder.add(
        "deconv",
        x,
        filters=filters,
        kernel=compact(kernel),
        stride=compact(stride),
        **padding,
        dilation=compact(dilation),
        **_grouping(builder, x, filters, step.get("group")),
        bias=bias is not None,
    )
    y = builder.weighted(layer, step.inputs[1], weight=weight, bias=bias)
    for name, missing in zip(y.names[1:], extra, strict=True):
        if missing < 0:
            y = builder.add("slice", y, axis=name, stop=missing)
    return y


@converts("MaxPool", "AveragePool")
def _pool(builder: Builder, step: Step) -> View:
    x, kernel = builder.spatial(builder.first(step)), tuple(step.get("kernel_shape"))
    stride, pads = _each(step, "strides", len(kernel)), _pads(builder, step, kernel)
    if set(_each(step, "dilations", 1)) != {1}:
        raise Unsupported("a pool with dilation")
    op, ceil = "maxpool" if step.op == "MaxPool" else "avgpool", bool(step.get("ceil_mode"))
    counts = op == "avgpool" and bool(step.get("count_include_pad")) and any(map(any, pads))
    results, sizes = builder.result_shape(step)[1:], x.shape[1:]
    fixed = not any(isinstance(size, Free) for size in sizes)
    if set(kernel) == set(stride) == {1} and not any(map(any, pads)):
        return x
    spans = zip(kernel, pads, builder.trace.shapes[step.inputs[0]][2:], strict=True)
    if fixed and set(results) == {1} and not counts and all(k - p[0] >= n for k, p, n in spans):
        return reduced(builder, x, range(1, len(x.axes)), "max" if op == "maxpool" else "mean")
    options = {"kernel": compact(kernel), "stride": None if stride == kernel else compact(stride)}

    def fits(w: Window, pad: tuple[int, int], result: int) -> bool:
        if w.before != pad[0] or 2 * w.before > w.kernel or (counts and w.after != pad[1]):
            return False
        if isinstance(w.size, int):
            return w.result == result
        return w.after == pad[1] if ceil else w.after + w.overhang == pad[1]

    even = compact([before for before, _ in pads])
    for pad, overhangs in ((even, False), (even, True), ("same", False))[ceil and not fixed :]:
        found = _windows(x, kernel, stride, pad, ceil=overhangs)
        if found and all(map(fits, found, pads, results)):
            skips = op == "avgpool" and not counts and any(w.before or w.after for w in found)
            more = {"count_pad": False} if skips else {}
            return builder.add(op, x, **options, pad=pad, ceil=overhangs, **more)
    if op == "avgpool" and not counts:
        raise Unsupported("an average that leaves out uneven padding")
    x = _padded(builder, x, pads, value=_LOWEST if op == "maxpool" else 0)
    return builder.add(op, x, **options, ceil=ceil)


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(builder: Builder, step: Step) -> View:
    x = builder.first(step)
    return reduced(builder, x, range(1, len(x.axes)), "max" if "Max" in step.op else "mean")


def _along_spatial_axes(
    builder: Builder, x: View, changed: Sequence[bool]
) -> tuple[View, list[int]]:
    """A view whose channels are on an axis that does not change, and the places of the others."""
    if changed[0]:
        raise Unsupported("it changes the batch axis")
    free = [at for at in range(len(x.axes)) if not changed[at + 1]]
    if not free or len(x.axes) < 2:
        raise Unsupported("it changes the channels")
    usable = x.whole and CHANNELS in (x.type.axes[0], x.type.axes[-1])
    if not usable or x.names.index(CHANNELS) not in free:
        if not (ends := [at for at in free if at in (0, len(x.axes) - 1)]):
            raise Unsupported("it changes the channels")
        x = builder.with_channels(builder.plain(x), ends[0])
    return x, [x.names.index(name) for name in x.type.axes if name != CHANNELS]


def _spread(values: Any, axes: Any, rest: Sequence[Any]) -> list[Any]:
    """A value for each ONNX axis, from values for some."""
    spread = list(rest)
    for axis, value in zip(range(len(rest)) if axes is None else axes, values, strict=True):
        spread[axis] = value
    return spread


@converts("Pad")
def _pad(builder: Builder, step: Step) -> View:
    x, mode = builder.first(step), step.get("mode")
    pairs = map(tuple, np.reshape(builder.constant(step, 1, "pads"), (2, -1)).T.tolist())
    pads = _spread(pairs, builder.constant(step, 3), [(0, 0)] * (len(x.axes) + 1))
    if not any(map(any, pads)):
        return x
    if min(map(min, pads)) < 0 or mode == "wrap":
        raise Unsupported("a border that is negative or wraps round")
    x, places = _along_spatial_axes(builder, x, list(map(any, pads)))
    value = number(np.ravel(builder.constant(step, 2, "value", 0))[0]) if mode == "constant" else 0
    mode = "replicate" if mode == "edge" else mode
    return _padded(builder, x, [pads[at + 1] for at in places], mode=mode, value=value)


@converts("Resize", "Upsample")
def _resize(builder: Builder, step: Step) -> View:
    x, mode = builder.first(step), step.get("mode")
    before, after = (builder.trace.shapes[name] for name in (step.inputs[0], step.outputs[0]))
    if before == after and not any(isinstance(size, Free) for size in x.shape):
        return x
    old = step.op == "Upsample" or builder.trace.opset < 11
    coordinates = "asymmetric" if old else step.get("coordinate_transformation_mode")
    rounding = "floor" if old else step.get("nearest_mode")
    if mode == "nearest":
        floors = coordinates in ("asymmetric", "tf_half_pixel_for_nn") and rounding == "floor"
        known = floors or (coordinates in _CENTRED and rounding.startswith("round"))
    else:
        known = mode == "linear" and coordinates in (*_CENTRED, "align_corners")
    if not known or step.get("antialias"):
        raise Unsupported(f"resizing with mode {mode!r} and coordinates {coordinates!r}")
    scales = np.ravel(builder.constant(step, 1 if old else 2, "scales", ()))
    if len(scales) and coordinates != "align_corners":
        exact = np.multiply(before, _spread(scales, step.get("axes"), [1] * len(before)))
        if not np.allclose(exact, after, rtol=1e-6):  # ONNX samples by the scale, and netc by sizes
            raise Unsupported("a scale that gives no whole number of places")
    changed = [a != b for a, b in zip(before, after, strict=True)]
    if coordinates == "pytorch_half_pixel" and 1 in np.compress(changed, after):
        raise Unsupported("resizing to one place, which it takes from the edge")
    x, places = _along_spatial_axes(builder, x, changed)
    pairs = [(before[at + 1], after[at + 1]) for at in places]
    options: dict[str, Any] = {"scale": compact([new // size for size, new in pairs])}
    if any(new % size for size, new in pairs):
        options = {"size": compact([new for _, new in pairs])}
    return builder.add("upsample", x, **options, mode=mode, corners=coordinates == "align_corners")


@converts("LRN")
def _lrn(builder: Builder, step: Step) -> View:
    x, size, towers = builder.spatial(builder.first(step)), step.get("size"), step.get("towers", 1)
    x = builder.one_tower(x) if towers == 1 else x
    if x.type.towers != towers:
        raise Unsupported(f"LRN in {towers} towers, with no layer before it that can be split so")
    alpha = step.get("alpha") / (size if step.get("summed") else 1)
    return builder.add(
        "lrn",
        x,
        size=size,
        alpha=number(f"{alpha:.6g}"),
        beta=number(step.get("beta")),
        k=number(step.get("bias")),
        over="sum" if step.get("summed") else "mean",
    )
