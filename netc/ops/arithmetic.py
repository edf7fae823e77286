"""Ops that combine several values, and reductions over named axes."""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Literal

from netc.ir import (
    CHANNELS,
    Axis,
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
    literal,
    show,
    unless,
)

from ._onnx import reduced
from ._ragged import onnx_reduce, torch_reduce
from ._windows import compact

type Bounds = tuple[float, float]
_UNBOUNDED = (-math.inf, math.inf)
_MOST_TERMS = 16  # in a row: Python nests each inside the next, and runs out of stack at hundreds


class Constant(Op, op="constant", hidden=True):
    """A number in an expression."""

    arity = (0, 0)

    value: float

    def infer(self) -> TensorType:
        return TensorType((), (), batched=False, limits=(float(self.value),) * 2)

    def torch(self, code: TorchWriter) -> str:
        whole = type(self.value) is float and self.value in range(-99, 1000)
        return literal(int(self.value) if whole else self.value)

    def onnx(self, graph: OnnxWriter) -> str:
        return graph.floats(self.value)


def _shared_labels(inputs: list[TensorType]) -> tuple[str, ...] | None:
    labels = {x.labels for x in inputs if x.labels}
    if len(labels) > 1:
        hint = "networks that are combined must be trained on the same classes"
        raise Invalid("label-mismatch", "these inputs score different classes", hint)
    return next(iter(labels), None)


def _same_axes(op: str, inputs: list[TensorType]) -> None:
    if len({x.axes.index(CHANNELS) for x in inputs if CHANNELS in x.axes}) > 1:
        found = " and ".join(show(x.axes) for x in inputs)
        message = f"`{op}` needs the channels on one axis, and the axes are {found}"
        raise Invalid("shape-mismatch", message, "`transpose` reorders axes")


class Combine(Op):
    forms: ClassVar[tuple[str, str]]  # the Python operator or function, and the ONNX op
    apply: ClassVar[Callable[..., Any]]  # the same, on two numbers
    mixes = "nothing"
    arity: ClassVar[tuple[int, int | None]] = (2, None)
    examples: ClassVar[tuple[tuple[Any, ...], ...]] = (
        ({}, ["T", 3], ["T", 3]),
        ({"broadcast": True}, [3, 4, 2], [3, 1, 1]),
    )

    broadcast: bool = False  # let an axis of size 1 stand for any size

    def infer(self, *inputs: TensorType) -> TensorType:
        tensors = [x for x in inputs if x.batched] or [inputs[0]]
        mismatch = Invalid("shape-mismatch", f"`{self.op}` needs inputs of one shape")
        if len({x.rank for x in tensors}) > 1:
            raise mismatch
        shape: list[Dim] = []
        for sizes in zip(*(x.shape for x in tensors), strict=True):
            distinct = [size for size in dict.fromkeys(sizes) if size != 1 or not self.broadcast]
            if len(distinct) > 1:
                raise mismatch
            shape.append(distinct[0] if distinct else 1)
        _same_axes(self.op, tensors)
        towers = max(x.towers for x in tensors)
        named = next((x for x in tensors if CHANNELS in x.axes), tensors[0])
        result = named.computed(shape=tuple(shape), towers=towers, labels=_shared_labels(tensors))
        return result.within(*functools.reduce(self.bounds, (x.bounds for x in inputs)))

    def bounds(self, left: Bounds, right: Bounds) -> Bounds:
        """What the result lies between. Each of these ops takes its extremes at the corners."""
        corners = [type(self).apply(a, b) for a in left for b in right]
        return _UNBOUNDED if any(map(math.isnan, corners)) else (min(corners), max(corners))

    def torch(self, code: TorchWriter, *inputs: Operand) -> str:
        terms, join = list(map(str, inputs)), f" {self.forms[0]} ".join
        while len(terms) > _MOST_TERMS:
            terms = [f"({join(group)})" for group in itertools.batched(terms, _MOST_TERMS)]
        return join(terms)

    def onnx(self, graph: OnnxWriter, *inputs: Operand) -> str:
        return functools.reduce(lambda a, b: graph.node(self.forms[1], a, b), map(str, inputs))


class Add(Combine, op="add"):
    """The sum of two or more inputs."""

    forms = ("+", "Add")
    apply = operator.add


class Subtract(Combine, op="subtract"):
    """The first input minus the second."""

    forms = ("-", "Sub")
    apply = operator.sub
    arity = (2, 2)


class Multiply(Combine, op="multiply"):
    """The product of two or more inputs. It broadcasts by default, as a gate needs."""

    forms = ("*", "Mul")
    apply = operator.mul

    broadcast: bool = True


class Divide(Combine, op="divide"):
    """The first input over the second."""

    forms = ("/", "Div")
    apply = operator.truediv
    arity = (2, 2)

    def bounds(self, left: Bounds, right: Bounds) -> Bounds:
        return _UNBOUNDED if right[0] <= 0 <= right[1] else super().bounds(left, right)

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(1.0 if index else None)  # a NaN in the padding would reach the gradients


class Power(Combine, op="power", hidden=True):
    forms = ("**", "Pow")
    arity = (2, 2)

    def bounds(self, left: Bounds, right: Bounds) -> Bounds:
        return (0, 1) if left[0] >= 0 and left[1] <= 1 and right[0] >= 0 else _UNBOUNDED

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(None if index else 1.0)  # a NaN in the padding would reach the gradients


class Average(Combine, op="average"):
    """The mean of two or more inputs."""

    forms = ("+", "Add")
    apply = operator.add

    def infer(self, *inputs: TensorType) -> TensorType:
        softened = any(x.probabilities and not x.limits for x in inputs)  # by softmax or sigmoid
        if softened and not all(x.probabilities for x in inputs):
            hint = "put `softmax` after those that lack it"
            raise Invalid("bad-type", "some inputs are probabilities, and some are not", hint)
        total = super().infer(*inputs)
        return total.within(*(end / len(inputs) for end in total.bounds))

    def torch(self, code: TorchWriter, *inputs: Operand) -> str:
        return f"({super().torch(code, *inputs)}) / {len(inputs)}"

    def onnx(self, graph: OnnxWriter, *inputs: Operand) -> str:
        return graph.node("Div", super().onnx(graph, *inputs), graph.floats(len(inputs)))


class Maximum(Combine, op="maximum"):
    """The larger of two inputs, value by value."""

    forms = ("min", "Max")
    apply = max
    arity = (2, 2)

    def torch(self, code: TorchWriter, *inputs: Operand) -> str:
        tensor, other = sorted(inputs, key=lambda x: not x.type.batched)
        if other.type.batched:
            return call(f"torch.{self.op}", tensor, other)
        return call(f"{tensor}.clamp", **{self.forms[0]: other})


class Minimum(Maximum, op="minimum"):
    """The smaller of two inputs, value by value."""

    forms = ("max", "Min")
    apply = min


class Concat(Op, op="concat"):
    """Joins two or more inputs along an axis."""

    main = "axis"
    arity = (2, None)
    examples = (({}, [2, 3, 4], [5, 3, 4]), ({"axis": "T"}, ["T", 3], [2, 3]), ({}, [2], [3], [1]))

    axis: Axis = "C"

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        joined = self.axis == value.axes[axis] or self.axis in (axis, axis - value.rank)
        return "any" if joined else "own"

    def _towers(self, inputs: list[TensorType]) -> int:
        counts = {x.towers for x in inputs}
        return counts.pop() if len(counts) == 1 else 1

    def _interleaved(self, inputs: tuple[Operand, ...]) -> int:
        first = inputs[0].type
        on_channels = first.axes[first.axis(self.axis)] == CHANNELS
        return self._towers([x.type for x in inputs]) if on_channels else 1

    def infer(self, *inputs: TensorType) -> TensorType:
        axis = inputs[0].axis(self.axis)
        if len({(x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in inputs}) > 1:
            name = inputs[0].axes[axis]
            raise Invalid("shape-mismatch", f"`concat` needs inputs that differ only along {name}")
        _same_axes(self.op, list(inputs))
        sizes = [x.shape[axis] for x in inputs]
        free = [size for size in sizes if isinstance(size, Free)]
        if len(set(free)) > 1:
            raise Invalid("free-axis", "`concat` cannot join two different free sizes")
        fixed = sum(size for size in sizes if isinstance(size, int))
        total = affine(free[0], len(free), fixed) if free else fixed
        towers, probabilities = self._towers(list(inputs)), all(x.probabilities for x in inputs)
        return inputs[0].resized(axis, total).computed(towers=towers, probabilities=probabilities)

    def torch(self, code: TorchWriter, *inputs: Operand) -> str:
        dim, towers = inputs[0].type.axis(self.axis) + 1, self._interleaved(inputs)
        if towers == 1:
            return call("torch.cat", list(inputs), dim=dim)
        parts = ", ".join(f"{x}.unflatten({dim}, ({towers}, -1))" for x in inputs)
        return f"torch.cat([{parts}], dim={dim + 1}).flatten({dim}, {dim + 1})"

    def onnx(self, graph: OnnxWriter, *inputs: Operand) -> str:
        axis, towers = inputs[0].type.axis(self.axis) + 1, self._interleaved(inputs)
        if towers == 1:
            return graph.node("Concat", *inputs, axis=axis)
        splits = [graph.nodes(towers, "Split", x, axis=axis, num_outputs=towers) for x in inputs]
        return graph.node(
            "Concat", *(s[tower] for tower in range(towers) for s in splits), axis=axis
        )


class Reduce(Op, op="reduce"):
    """The `mean`, `sum`, `max` or `min` over an axis or a list of them, by default over all."""

    main = "axis"
    examples = (
        ({"axis": "T", "how": "max"}, ["T", 4]),
        ({"axis": ["H", "W"], "keep": True}, [3, 4, 2]),
        ({"how": "sum"}, [3, 4]),
        ({"axis": "C", "how": "min"}, [3, 4, 2]),
    )

    axis: Axis | tuple[Axis, ...] | None = None
    how: Literal["mean", "sum", "max", "min"] = "mean"
    keep: bool = False

    def _axes(self, x: TensorType) -> list[int]:
        if self.axis is None:
            return list(range(x.rank))
        return sorted({*map(x.axis, self.axis if isinstance(self.axis, tuple) else [self.axis])})

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "any" if axis in self._axes(value) else "own"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(lengths=axis in self._axes(value))

    def _ragged_axis(self, x: TensorType) -> int:
        return next(axis for axis in self._axes(x) if axis in x.ragged)

    def infer(self, x: TensorType) -> TensorType:
        axes = self._axes(x)
        if sum(axis in x.ragged for axis in axes) > 1:
            raise Invalid("ragged", "`reduce` takes one ragged axis at a time")
        if self.how == "sum":
            x = x.computed()
        if not self.keep:
            return x.without(*axes)
        result = functools.reduce(lambda y, axis: y.resized(axis, 1), axes, x)
        return replace(result, probabilities=x.probabilities)

    def torch(self, code: TorchWriter, x: Operand, lengths: Operand | None = None) -> str:
        dims, y = [axis + 1 for axis in self._axes(x.type)], x.text
        if lengths:
            dim = self._ragged_axis(x.type) + 1
            y = torch_reduce(code, self.how, y, lengths, dim) + f".unsqueeze({dim})" * self.keep
            dims = [other - (other > dim and not self.keep) for other in dims if other != dim]
        method = {"max": "amax", "min": "amin"}.get(self.how, self.how)
        keep = unless(False, self.keep)
        return call(f"{y}.{method}", compact(dims), keepdim=keep) if dims else y

    def onnx(self, graph: OnnxWriter, x: Operand, lengths: Operand | None = None) -> str:
        axes, y = [axis + 1 for axis in self._axes(x.type)], x.text
        if lengths:
            y = onnx_reduce(graph, self.how, x, lengths, self._ragged_axis(x.type) + 1)
        return reduced(graph, self.how, y, *axes, keep=self.keep) if axes else y
