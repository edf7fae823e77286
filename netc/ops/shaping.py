"""Ops that rearrange or select values without changing them."""

import math
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from netc.ir import (
    CHANNELS,
    Axis,
    Count,
    Dim,
    Free,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    Reach,
    TensorType,
    TorchWriter,
    affine,
    call,
    default_axes,
    literal,
    show,
)

from ._onnx import TO_THE_END, reshaped, sliced, transposed
from ._ragged import OWN_PLACES
from ._windows import onnx_move

PUT_BACK = '''
def put_back(x: Tensor, real: Tensor) -> Tensor:
    """From the rows' own places, one after another, to padded rows."""
    return x.new_zeros(*real.shape, *x.shape[1:]).index_put((real,), x)
'''


def _total(x: TensorType) -> int:
    return math.prod(x.fixed(axis) for axis in range(x.rank))


def _part(x: TensorType, axis: int, size: Dim) -> TensorType:
    """Some of a value's probabilities are still probabilities, which a loss must know."""
    return replace(x.resized(axis, size), probabilities=x.probabilities)


def named_axes(shape: tuple[Dim, ...], axes: tuple[str, ...] | None) -> tuple[str, ...]:
    if axes is not None and (len(axes) != len(shape) or len(set(axes)) < len(axes)):
        raise Invalid("bad-axis", f"`axes` needs {len(shape)} different names, for {show(shape)}")
    return axes or default_axes(shape)


class Flatten(Op, op="flatten"):
    """All axes as one vector, in PyTorch's order."""

    examples = (({}, [2, 3, 4]), ({}, [5]))

    def infer(self, x: TensorType) -> TensorType:
        towers = x.towers if x.axes[:1] == (CHANNELS,) else 1
        labels = x.labels if x.labels and x.size == x.channels else None
        return replace(x, shape=(_total(x),), axes=(CHANNELS,), towers=towers, labels=labels)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return f"{x}.flatten(1)" if x.type.rank else f"{x}.unsqueeze(1)"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Flatten", x, axis=1)


class Reshape(Op, op="reshape"):
    """The same values in another shape. One size may be -1; `axes` names the new axes."""

    main = "shape"
    examples = (({"shape": [2, 3, -1]}, [24]), ({"shape": [4, 6], "axes": ["C", "L"]}, [4, 2, 3]))

    shape: Annotated[tuple[Annotated[int, Field(ge=-1)], ...], Field(min_length=1, max_length=6)]
    axes: tuple[str, ...] | None = None

    def infer(self, x: TensorType) -> TensorType:
        total, known = _total(x), math.prod(size for size in self.shape if size != -1)
        shape = tuple(total // max(known, 1) if size == -1 else size for size in self.shape)
        if self.shape.count(-1) > 1 or math.prod(shape) != total:
            message = f"{total:,} values cannot take the shape {show(self.shape)}"
            raise Invalid("shape-mismatch", message, "one size may be -1, which takes what is left")
        axes = named_axes(shape, self.axes)
        in_order = x.axes[:1] == axes[:1] == (CHANNELS,) and shape[0] % x.towers == 0
        return replace(x, shape=shape, axes=axes, towers=x.towers if in_order else 1, labels=None)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(f"{x}.reshape", -1, *self.infer(x.type).shape)

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        result = self.infer(x.type)
        return reshaped(graph, x, -1, *map(result.fixed, range(result.rank)))


class Transpose(Op, op="transpose"):
    """The axes in this `order`, given by name or number. They keep their names."""

    main = "order"
    mixes = "nothing"
    examples = (({"order": ["H", "W", "C"]}, [2, 3, 4]), ({"order": [1, 0]}, ["T", 3]))

    order: tuple[Axis, ...]

    def _order(self, x: TensorType) -> list[int]:
        order = [x.axis(axis) for axis in self.order]
        if sorted(order) != list(range(x.rank)):
            raise Invalid("bad-axis", f"`transpose` needs each of {show(x.axes)} once")
        return order

    def infer(self, x: TensorType) -> TensorType:
        order = self._order(x)
        return replace(
            x, shape=tuple(x.shape[i] for i in order), axes=tuple(x.axes[i] for i in order)
        )

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(f"{x}.permute", 0, *(axis + 1 for axis in self._order(x.type)))

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return transposed(graph, x, 0, *(axis + 1 for axis in self._order(x.type)))


class Slice(Op, op="slice"):
    """Part of one axis, as Python's `start:stop:step`. Bounds outside the axis are an error."""

    examples = (
        ({"start": 1, "stop": 3}, [4, 3, 2]),
        ({"axis": "T", "start": 1, "stop": -1, "step": 2}, ["T", 3]),
        ({"axis": "W", "start": -2}, [2, 3, 5]),
    )

    axis: Axis = "C"
    start: Annotated[int, Field(gt=-(2**31), lt=2**31)] = 0
    stop: Annotated[int, Field(gt=-(2**31), lt=2**31)] | None = None
    step: Count = 1

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "any" if axis == value.axis(self.axis) else "own"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged()  # it can only trim a free axis, and each row's length follows

    def infer(self, x: TensorType) -> TensorType:
        axis = x.axis(self.axis)
        trims_ends = self.start >= 0 and (self.stop is None or self.stop < 0)
        if isinstance(x.shape[axis], Free) and trims_ends:
            cut = (self.stop or 0) - self.start
            return _part(x, axis, affine(x.shape[axis], plus=cut + self.step - 1, over=self.step))
        size = x.fixed(axis)
        kept = range(size)[self.start : self.stop : self.step]
        if not kept or max(abs(self.start), abs(self.stop or 0)) > size:
            bounds = f"{self.start}:{'' if self.stop is None else self.stop}"
            raise Invalid("too-small", f"{bounds} is not a part of an axis of size {size}")
        return _part(x, axis, len(kept))

    def torch(self, code: TorchWriter, x: Operand) -> str:
        start = literal(self.start) if self.start else ""
        stop = "" if self.stop is None else literal(self.stop)
        step = f":{literal(self.step)}" if self.step > 1 else ""
        return f"{x}[{':, ' * (x.type.axis(self.axis) + 1)}{start}:{stop}{step}]"

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        stop = TO_THE_END if self.stop is None else self.stop
        return sliced(graph, x, x.type.axis(self.axis) + 1, self.start, stop, self.step)


class Split(Op, op="split"):
    """Cuts an axis into that many equal `parts`, or into parts of listed sizes.

    They are the ports `NAME.0`, `NAME.1` and so on.
    """

    main = "parts"
    examples = (({"parts": 2}, [4, 3, 2]), ({"parts": [1, 3, 2]}, ["T", 6]))

    parts: Annotated[int, Field(ge=2, le=1024)] | Annotated[tuple[Count, ...], Field(min_length=2)]
    axis: Axis = "C"

    def ports(self) -> tuple[str, ...]:
        count = self.parts if isinstance(self.parts, int) else len(self.parts)
        return tuple(map(str, range(count)))

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "any" if axis == value.axis(self.axis) else "own"

    def _sizes(self, x: TensorType) -> list[int]:
        size, parts = x.fixed(x.axis(self.axis)), self.parts
        sizes = [size // parts] * parts if isinstance(parts, int) else list(parts)
        if sum(map(int, sizes)) != size:
            wanted = f"{parts} equal parts" if isinstance(parts, int) else show(parts)
            raise Invalid("shape-mismatch", f"an axis of size {size} does not split into {wanted}")
        return sizes

    def infer(self, x: TensorType) -> tuple[TensorType, ...]:
        return tuple(_part(x, x.axis(self.axis), size) for size in self._sizes(x))

    def torch(self, code: TorchWriter, x: Operand) -> str:
        method = "chunk" if isinstance(self.parts, int) else "split"
        return call(f"{x}.{method}", self.parts, dim=x.type.axis(self.axis) + 1)

    def onnx(self, graph: OnnxWriter, x: Operand) -> tuple[str, ...]:
        sizes, axis = self._sizes(x.type), x.type.axis(self.axis) + 1
        return graph.nodes(len(sizes), "Split", x, graph.ints(sizes), axis=axis)


def _axis_first(x: Operand, axis: int) -> str:
    return f"{x}.movedim({axis + 1}, 1)" if axis else x.text


class Fold(Op, op="fold", hidden=True):
    """The start of a `map`: moves an axis into the batch. PyTorch leaves the padding out."""

    mixes = "nothing"

    axis: Axis

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        if axis != value.axis(self.axis):
            message = f"`map` cannot keep the ragged axis {value.axes[axis]} inside"
            raise Invalid("ragged", message, "map along that axis instead")
        return Ragged(lengths=True)

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return value.dtype == "uint8" and value.axis(self.axis) < value.channel_axis

    def infer(self, x: TensorType) -> TensorType:
        axis = x.axis(self.axis)
        if x.axes[axis] == CHANNELS:
            raise Invalid(
                "bad-axis", "`map` cannot run along the channels", "rename it in a `reshape`"
            )
        return replace(x.without(axis), folded=(*x.folded, (x.axes[axis], x.shape[axis])))

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand | None = None) -> str:
        moved = _axis_first(x, x.type.axis(self.axis))
        if lengths is None:
            return f"{moved}.flatten(0, 1)"
        code.require(OWN_PLACES)
        return f"{moved}[own_places({moved}, {lengths})]"

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        y = onnx_move(graph, x.text, x.type.rank + 1, x.type.axis(self.axis) + 1, 1)
        sizes = graph.sizes([-1], *((y, axis) for axis in range(2, x.type.rank + 1)))
        return graph.node("Reshape", y, sizes, allowzero=0)


class Unfold(Op, op="unfold", hidden=True):
    """The end of a `map`: takes the axis out of the batch, and puts it first."""

    arity = (2, 2)  # the result so far, and what was folded, for its sizes

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "size" if index else "own"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(lengths=index == 1)

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return index == 1

    def infer(self, x: TensorType, whole: TensorType) -> TensorType:
        name, size = x.folded[-1]
        if name in x.axes:
            raise Invalid("bad-axis", f"the layers of this `map` make another axis named {name}")
        return replace(x, shape=(size, *x.shape), axes=(name, *x.axes), folded=x.folded[:-1])

    def torch(
        self, code: TorchWriter, x: Operand, whole: Operand, lengths: Operand | None = None
    ) -> str:
        if lengths is None:
            return f"{x}.unflatten(0, (len({whole}), -1))"
        code.require(PUT_BACK)
        moved = _axis_first(whole, next(iter(whole.type.ragged)))
        return f"put_back({x}, own_places({moved}, {lengths}))"

    def onnx(
        self, graph: OnnxWriter, x: Operand, whole: Operand, lengths: Operand | None = None
    ) -> str:
        rest = ((x.text, axis) for axis in range(1, x.type.rank + 1))
        return graph.node("Reshape", x, graph.sizes((whole.text, 0), [-1], *rest), allowzero=0)
