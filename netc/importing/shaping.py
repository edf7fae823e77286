"""Nodes that rearrange, select, join or reduce."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from netc.ir import CHANNELS, Free, default_axes

from .layers import Builder, Unsupported, View, converts
from .tracing import Step

_FAR = 2**31 - 1  # a slice's bound from here on means the end


@converts("Transpose")
def _transpose(builder: Builder, step: Step) -> View:
    x = builder.first(step)
    first, *order = step.get("perm", range(len(x.axes), -1, -1))
    if first:
        raise Unsupported("it moves the batch axis")
    return replace(x, axes=tuple(x.axes[axis - 1] for axis in order))


@converts("Reshape", "Flatten", "Squeeze", "Unsqueeze")
def _reshape(builder: Builder, step: Step) -> View:
    x, before = builder.first(step), builder.trace.shapes[step.inputs[0]][1:]
    after = builder.result_shape(step)
    if builder.trace.shapes[step.outputs[0]][:1] != (builder.batch,):
        raise Unsupported("it merges the batch with another axis")
    if after == before:
        return x
    if [n for n in before if n != 1] != [n for n in after if n != 1]:
        return builder.reshaped(builder.ordered(x), after, default_axes(after))
    left, axes = list(zip(before, x.axes, strict=True)), []
    for size in after:
        while size != 1 and left[0][0] == 1:
            left.pop(0)
        axes.append(left.pop(0)[1] if left and left[0][0] == size else None)
    return replace(x, axes=tuple(axes))


@converts("Expand")
def _expand(builder: Builder, step: Step) -> View:
    """Nothing, where the arithmetic after it would broadcast the same way."""
    trace, result = builder.trace, step.outputs[0]

    def broadcasts(reader: Step | None) -> bool:
        if reader is None or reader.op not in ("Add", "Sub", "Mul", "Div"):
            return False
        others = [name for name in reader.inputs if name != result and name in builder.views]
        return any(builder.traced_shape(builder.views[name]) == after for name in others)

    before, after = trace.shapes[step.inputs[0]][1:], builder.result_shape(step)
    if before != after and not all(map(broadcasts, builder.readers[result])):
        raise Unsupported("it repeats values")
    return builder.first(step)


@converts("DepthToSpace")
def _depth_to_space(builder: Builder, step: Step) -> View:
    x, side = builder.ordered(builder.first(step)), step.get("blocksize")
    _, height, width = builder.trace.shapes[step.inputs[0]][1:]
    sizes = {"C": builder.result_shape(step)[0], "H": height, "W": width, "Y": side, "X": side}
    stored = tuple("CYXHW" if step.get("mode") == "CRD" else "YXCHW")
    y = builder.reshaped(x, tuple(sizes[name] for name in stored), stored)
    y = View.of(builder.add("transpose", y, order=tuple("CHYWX")).layer)
    return builder.reshaped(y, builder.result_shape(step), tuple("CHW"))


def aligned(builder: Builder, views: Sequence[View]) -> list[View]:
    """Views of one rank, with their layers' axes in one order."""
    if len({len(view.axes) for view in views}) > 1:
        raise Unsupported("its inputs have different numbers of axes")
    if len({(view.axes, view.type.axes) for view in views}) == 1:
        return list(views)
    wholes = [view for view in views if view.whole] or [builder.plain(views[0])]
    model = max(wholes, key=lambda view: (view.type.size, view.layer.op != "reshape"))
    order = [model.axes.index(axis) for axis in range(len(model.axes))]
    moved = (replace(view, axes=tuple(view.axes[at] for at in order)) for view in views)
    channels = [name == CHANNELS for name in model.type.axes]
    alike = (
        builder.plain(v, None if [n == CHANNELS for n in v.names] == channels else model.type.axes)
        for v in moved
    )
    return [replace(view, axes=model.axes) for view in alike]


def _named(builder: Builder, x: View, position: int) -> tuple[View, str | None]:
    """With an axis of the layer at this place."""
    x = builder.plain(x) if x.axes[position] is None else x
    return x, x.names[position]


@converts("Concat")
def _concat(builder: Builder, step: Step) -> View:
    views = aligned(builder, [builder.view(name) for name in step.inputs])
    if len(views) == 1:
        return views[0]
    position = builder.position(views[0], step.get("axis"))
    views = [_named(builder, view, position)[0] for view in views]
    if views[0].names[position] == CHANNELS and min(view.type.towers for view in views) > 1:
        views[0] = builder.one_tower(views[0])
    return builder.add("concat", *views, axis=views[0].names[position])


def _sliced(builder: Builder, x: View, position: int, part: slice) -> View:
    size, (start, stop, stride) = x.shape[position], (part.start, part.stop, part.step or 1)
    if stride < 0:
        raise Unsupported("a slice that runs backwards")
    if not isinstance(size, Free):
        start, stop, _ = part.indices(size)
    stop = None if stop == size or stop >= _FAR else stop
    if (start, stop, stride) == (0, None, 1):
        return x
    return builder.add("slice", x, axis=x.names[position], start=start, stop=stop, step=stride)


@converts("Slice")
def _slice(builder: Builder, step: Step) -> View:
    x, starts = builder.first(step), builder.constant(step, 1, "starts")
    axes = builder.constant(step, 3, "axes", range(len(starts)))
    strides = builder.constant(step, 4, default=[1] * len(starts))
    for axis, *bounds in zip(axes, starts, builder.constant(step, 2, "ends"), strides, strict=True):
        part = slice(*map(int, bounds))
        if axis % (len(x.axes) + 1) or part.indices(builder.batch) != (0, builder.batch, 1):
            x = _sliced(builder, x, builder.position(x, axis), part)
    return x


@converts("Split")
def _split(builder: Builder, step: Step) -> list[View]:
    x = replace(builder.first(step), sole=False)
    position, parts, start = builder.position(x, step.get("axis")), [], 0
    for name in step.outputs:
        stop = start + builder.trace.shapes[name][position + 1]
        parts.append(_sliced(builder, x, position, slice(start, stop)))
        start = stop
    return parts


@converts("Gather")
def _gather(builder: Builder, step: Step) -> View:
    table = builder.trace.constants.get(step.inputs[0])
    if table is not None:
        ids = builder.view(step.inputs[1])
        if table.ndim != 2 or step.get("axis") or len(table) != ids.type.classes:
            raise Unsupported("it is not a table with a row for each id of an input")
        layer = builder.add("embed", ids, size=table.shape[1]).layer
        view = View(layer, (*ids.axes, layer.type.rank - 1))
        return builder.weighted(view, step.inputs[0], weight=table)
    x, index = builder.first(step), builder.constant(step, 1)
    if index.size != 1 or index.ndim > 1:
        raise Unsupported("it picks several places")
    position, start = builder.position(x, step.get("axis")), int(index.item())
    y = _sliced(builder, x, position, slice(start, start + 1 or _FAR))
    return y if index.ndim else replace(y, axes=(*y.axes[:position], *y.axes[position + 1 :]))


@converts("OneHotIds")
def _one_hot(builder: Builder, step: Step) -> View:
    ids = builder.first(step)
    layer = builder.add("one_hot", ids).layer
    names = (*ids.names, CHANNELS)
    return View(layer, tuple(None if n is None else layer.type.axis(n) for n in names))


def reduced(builder: Builder, x: View, positions: Iterable[int], how: str) -> View:
    """The view keeps the axes, with size 1."""
    gone = {x.names[position] for position in positions} - {None}
    if not gone:
        return x
    spatial = (
        gone == set(x.type.axes) - {CHANNELS}
        and CHANNELS in x.type.axes[:: max(x.type.rank - 1, 1)]
    )
    if spatial and how in ("mean", "max") and x.type.rank < 5:
        y = builder.add("globalavgpool" if how == "mean" else "globalmaxpool", x)
    else:
        axes = tuple(name for name in x.type.axes if name in gone)
        y = builder.add("reduce", x, axis=axes if axes[1:] else axes[0], how=how)
    return View(y.layer, tuple(y.type.axis(n) if n in y.type.axes else None for n in x.names))


@converts("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2")
def _reduce(builder: Builder, step: Step) -> View:
    x, axes = builder.first(step), list(builder.constant(step, 1, "axes", ()))
    if not axes and step.get("noop_with_empty_axes"):
        return builder.add("abs", x) if step.op == "ReduceL2" else x
    positions = [builder.position(x, axis) for axis in axes or [0]]
    if step.op == "ReduceL2":
        y = builder.add("sqrt", reduced(builder, builder.formula(x, "{} ** 2"), positions, "sum"))
    else:
        y = reduced(builder, x, positions, step.op.removeprefix("Reduce").lower())
    if step.get("keepdims"):
        return y
    return replace(y, axes=tuple(axis for at, axis in enumerate(y.axes) if at not in positions))


@converts("Softmax", "LogSoftmax")
def _softmax(builder: Builder, step: Step) -> View:
    x, op = builder.first(step), "softmax" if step.op == "Softmax" else "log_softmax"
    old = builder.trace.opset < 13  # over this axis and all after it
    position = builder.position(x, step.get("axis"))
    sized = [at for at in range(position, len(x.axes)) if x.shape[at] != 1] if old else []
    if sized[1:]:
        raise Unsupported("a softmax over several axes")
    x, name = _named(builder, x, sized[0] if sized else position)
    return builder.add(op, x, axis=name)
