"""Activations, dense layers, norms, and arithmetic with constants and between layers."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from netc.ir import CHANNELS

from .layers import Builder, Layer, Unsupported, View, converts, number
from .patterns import is_sixth
from .shaping import aligned
from .source import Array
from .tracing import Step

_FUNCTIONS = {
    **{op: op.lower() for op in ("Relu", "Sigmoid", "Tanh", "Softplus", "HardSwish", "Binarise")},
    **{op: op.lower() for op in ("Exp", "Log", "Sqrt", "Abs")},
    "Neg": "negate",
}
_JOINS = {"Add": "add", "Sum": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}
_JOINS |= {"Max": "maximum", "Min": "minimum", "Mean": "average"}
_SYMBOLS = {"Add": "+", "Sum": "+", "Sub": "-", "Mul": "*", "Div": "/", "Pow": "**"}
_SCALED_BY_CHANNEL = ("conv", "dense", "batchnorm", "layernorm", "groupnorm")


@converts(*_FUNCTIONS)
def _function(builder: Builder, step: Step) -> View:
    return builder.add(_FUNCTIONS[step.op], builder.first(step))


@converts("LeakyRelu")
def _leaky_relu(builder: Builder, step: Step) -> View:
    return builder.add("leaky_relu", builder.first(step), slope=number(step.get("alpha")))


@converts("Elu", "Selu")
def _elu(builder: Builder, step: Step) -> View:
    y = builder.add("elu", builder.first(step), alpha=number(step.get("alpha")))
    return y if step.op == "Elu" else builder.formula(y, f"{{}} * {number(step.get('gamma'))}")


@converts("Gelu")
def _gelu(builder: Builder, step: Step) -> View:
    return builder.add("gelu", builder.first(step), approximate=step.get("approximate"))


@converts("Swish")
def _swish(builder: Builder, step: Step) -> View:
    if step.get("alpha", 1) != 1:
        raise Unsupported("`alpha` is not 1")
    return builder.add("silu", builder.first(step))


@converts("Mish")
def _mish(builder: Builder, step: Step) -> View:
    return builder.formula(replace(builder.first(step), sole=False), "{0} * tanh(softplus({0}))")


@converts("Reciprocal")
def _reciprocal(builder: Builder, step: Step) -> View:
    return builder.formula(builder.first(step), "1 / {}")


@converts("HardSigmoid")
def _hard_sigmoid(builder: Builder, step: Step) -> View:
    if is_sixth(step):
        return builder.add("hardsigmoid", builder.first(step))
    line = f"{{}} * {number(step.get('alpha'))} + {number(step.get('beta'))}"
    return builder.add("clamp", builder.formula(builder.first(step), line), low=0, high=1)


def _clamped(builder: Builder, x: View, lowest: Any, highest: Any) -> View:
    def bound(limit: Any, sign: int) -> float | None:
        value = sign * np.inf if limit is None else float(np.ravel(limit)[0])
        return None if sign * value > 3e38 else number(value)

    low, high = bound(lowest, -1), bound(highest, 1)
    if low == 0 and high in (None, 6):
        return builder.add("relu6" if high else "relu", x)
    return x if low is None and high is None else builder.add("clamp", x, low=low, high=high)


@converts("Clip")
def _clip(builder: Builder, step: Step) -> View:
    limits = builder.constant(step, 1, "min"), builder.constant(step, 2, "max")
    return _clamped(builder, builder.first(step), *limits)


@converts("Dropout")
def _dropout(builder: Builder, step: Step) -> View:
    if builder.constant(step, 2, default=False):
        raise Unsupported("it is in training mode; export the model for inference")
    x, rate = builder.first(step), number(builder.constant(step, 1, "ratio", 0.5))
    return builder.add("dropout", x, rate=rate) if rate else x


@converts("Cast", "CastLike")
def _cast(builder: Builder, step: Step) -> View:
    x = builder.first(step)
    if step.op == "CastLike":
        dtype = builder.constant(step, 1).dtype
    else:
        dtype = helper.tensor_dtype_to_np_dtype(step.get("to"))
    if dtype.name not in (("int32", "int64") if x.type.classes else ("float32", "float64")):
        raise Unsupported(f"a cast of {'ids' if x.type.classes else 'numbers'} to {dtype.name}")
    return x


@converts("Levels")
def _levels(builder: Builder, step: Step) -> View:
    x = builder.first(step)
    if not _is_image(x):
        raise Unsupported("it rounds something other than an image's pixels")
    x.layer.options["levels"] = step.get("levels")
    return x


@converts("Gemm", "MatMul")
def _dense(builder: Builder, step: Step) -> View:
    x, matrix, bias = builder.first(step), builder.constant(step, 1), builder.constant(step, 2)
    if matrix.ndim != 2 or step.get("transA") or not x.axes:
        raise Unsupported("it is not the data times a matrix")
    if x.names[-1] != CHANNELS or x.type.axes[-1] != CHANNELS:
        x = builder.with_channels(builder.plain(x), len(x.axes) - 1)
    weight = matrix if step.get("transB") else matrix.T
    if step.get("alpha", 1) != 1:
        weight = weight * step.get("alpha")
    if bias is not None:
        bias = np.broadcast_to(_for_one_row(bias, 1), len(weight)) * step.get("beta", 1)
    towers = builder.tower_options(len(weight))
    y = builder.add("dense", x, units=len(weight), **towers, bias=bias is not None)
    return builder.weighted(y, step.inputs[1], weight=weight, bias=bias)


def _norm(builder: Builder, step: Step, op: str, x: View, **options: Any) -> View:
    count, arrays = x.type.channels, []
    for index, default in ((1, 1.0), (2, 0.0)):
        array = np.ravel(builder.constant(step, index, default=default))
        arrays.append(np.repeat(array, count // len(array)))  # it may be one for each group
    y = builder.add(op, x, **options, eps=number(f"{step.get('epsilon'):.5g}"))
    return builder.weighted(y, "".join(step.inputs[1:2]), weight=arrays[0], bias=arrays[1])


@converts("BatchNormalization")
def _batch_norm(builder: Builder, step: Step) -> View:
    if step.get("training_mode") or any(step.outputs[1:]) or not step.get("spatial", 1):
        raise Unsupported("it is in training mode, or has statistics for each place")
    y = _norm(builder, step, "batchnorm", builder.with_channels(builder.first(step), 0))
    for index, name in ((3, "running_mean"), (4, "running_var")):
        y.layer.weights[name] = builder.constant(step, index).astype(np.float32)
    return y


@converts("InstanceNormalization", "GroupNormalization")
def _group_norm(builder: Builder, step: Step) -> View:
    x = builder.with_channels(builder.first(step), 0)
    groups = step.get("num_groups", x.type.channels)
    x = builder.one_tower(x) if groups % x.type.towers else x
    return _norm(builder, step, "groupnorm", x, groups=groups)


@converts("LayerNormalization", "ChannelNorm")
def _layer_norm(builder: Builder, step: Step) -> View:
    x = builder.first(step)
    position = builder.position(x, step.get("axis"))
    if step.op != "ChannelNorm" and any(size != 1 for size in x.shape[position + 1 :]):
        raise Unsupported("a layer norm over several axes")
    return _norm(builder, step, "layernorm", builder.one_tower(builder.with_channels(x, position)))


def _for_one_row(constant: Array, rank: int) -> Array:
    """With an axis for each of the data's, apart from the batch."""
    if constant.ndim > rank + 1:
        raise Unsupported("a constant with more axes than the data")
    rows = constant.reshape((1,) * (rank + 1 - constant.ndim) + constant.shape)
    if (rows != rows[:1]).any():
        raise Unsupported("a constant that differs between the rows of a batch")
    return np.asarray(rows[0], np.float64)


def _is_image(x: View) -> bool:
    return x.sole and x.layer.op == "input" and x.layer.options["type"] == "image"


def _in_layer_order(builder: Builder, x: View, constant: Array) -> tuple[View, Array, list[str]]:
    """The constant without its axes of size 1, and the names of those that are left."""
    sized = [at for at, size in enumerate(constant.shape) if size > 1]
    if any(x.shape[at] != constant.shape[at] for at in sized):
        raise Unsupported("a constant that enlarges the data, or follows a free size")
    if len(sized) == 1 and x.layer.op == "reshape":
        x = builder.with_channels(x, sized[0])
    names = [name for name in x.type.axes if name in (x.names[at] for at in sized)]
    order = [sized.index(x.names.index(name)) for name in names]
    return x, constant.squeeze().transpose(order), names


def _absorb(layer: Layer, scale: Array | None, shift: Array | None) -> None:
    """scale * (W x + b) + shift = (scale W) x + (scale * b + shift)."""
    weight, bias = layer.weights["weight"], layer.weights.get("bias")
    if scale is not None:
        column = scale.reshape(scale.shape + (1,) * (weight.ndim - scale.ndim))
        layer.weights["weight"] = weight * column.astype(np.float32)
        bias = None if bias is None else bias * scale
    if shift is not None:
        bias = shift if bias is None else bias + shift
        layer.options.pop("bias", None)
    if bias is not None:
        layer.weights["bias"] = bias.astype(np.float32)


def _with_constant(builder: Builder, step: Step, x: View, tensor: str, first: bool) -> View:
    """`first` says that the constant is the left operand."""
    constant, op = _for_one_row(builder.trace.constants[tensor], len(x.axes)), step.op
    x, constant, names = _in_layer_order(builder, x, constant)
    scale = shift = None
    if op == "Mul" or (op == "Div" and not first and constant.all()):
        scale = constant if op == "Mul" else 1 / constant
    elif op in ("Add", "Sum") or (op == "Sub" and not first):
        shift = -constant if op == "Sub" else constant
    linear, layer = scale is not None or shift is not None, x.layer
    if linear and _is_image(x) and set(names) <= {CHANNELS} and (scale is None or scale.min() > 0):
        mean, std = layer.options["mean"], layer.options["std"]
        layer.options["mean"] = mean if shift is None else mean - shift * std
        layer.options["std"] = std if scale is None else std / scale
        return x
    if linear and x.sole and layer.weights:
        if not names and CHANNELS in x.type.axes and x.type.channels == 1:
            names = [CHANNELS]
            scale, shift = (n if n is None else n[None] for n in (scale, shift))
        by_channel = layer.op in _SCALED_BY_CHANNEL or (layer.op == "deconv" and scale is None)
        own = np.ravel(layer.options.get("axis", CHANNELS)).tolist()
        if names == own and (by_channel or layer.op == "affine"):
            _absorb(layer, scale, shift)
            return x
    if constant.ndim == 0:
        return _with_number(builder, op, x, number(constant), first)
    if not linear:
        raise Unsupported("its constant is not one number")
    y = builder.add("affine", x, axis=tuple(names) if names[1:] else names[0])
    weights = {"weight": np.ones(constant.shape) if scale is None else scale}
    weights["bias"] = np.zeros(constant.shape) if shift is None else shift
    return builder.weighted(y, tensor, **weights)


def _terms(x: View) -> list[View]:
    terms, left = [], [x]
    while left:
        view = left.pop()
        if view.sole and view.layer.op == "add" and not view.layer.options:
            left += reversed(view.layer.sources)
        else:
            terms.append(view)
    return terms


def _average(builder: Builder, terms: list[View], **options: Any) -> View:
    if len({term.type.probabilities for term in terms}) == 1:  # `average` refuses a mixture
        return builder.add("average", *terms, **options)
    return builder.formula(builder.add("add", *terms, **options), f"{{}} / {len(terms)}")


def _counts_terms(builder: Builder, x: View, value: float) -> bool:
    """Whether `x` is a sum over an axis, and the value is that axis's size."""
    options = x.layer.options
    if options.get("how") != "sum" or options.get("keep") or isinstance(options["axis"], tuple):
        return False
    whole = x.layer.source.type
    return builder.traced_size(whole.shape[whole.axis(options["axis"])]) == value


def _with_number(builder: Builder, op: str, x: View, value: float, first: bool) -> View:
    if op in ("Max", "Min"):
        return _clamped(builder, x, *((value, None) if op == "Max" else (None, value)))
    if op not in _SYMBOLS:
        raise Unsupported("one of its inputs is a constant")
    if (op, value) in (("Mul", 1), ("Add", 0)):
        return x
    if op == "Div" and not first and _counts_terms(builder, x, value):
        return replace(
            builder.add("reduce", *x.layer.sources, axis=x.layer.options["axis"]), axes=x.axes
        )
    if op == "Div" and not first and 1 < len(terms := _terms(x)) == value:
        return replace(_average(builder, terms), axes=x.axes)
    if op == "Add" and value < 0:
        op, value, first = "Sub", -value, False
    sides = ["{}", f"({value})"]
    return builder.formula(x, f" {_SYMBOLS[op]} ".join(sides[::-1] if first else sides))


@converts(*_JOINS, "Pow")
def _combine(builder: Builder, step: Step) -> View:
    constants = [name for name in step.inputs if name in builder.trace.constants]
    views = [builder.view(name) for name in step.inputs if name not in constants]
    if any(view.type.classes for view in views):
        raise Unsupported("arithmetic on ids")
    if len(step.inputs) == 2 and constants:
        return _with_constant(builder, step, views[0], constants[0], step.inputs[0] in constants)
    if constants or step.op == "Pow":
        raise Unsupported("a power of two layers, or a constant among several inputs")
    op, views = _JOINS[step.op], aligned(builder, views)
    options = {"broadcast": True} if len({view.shape for view in views}) > 1 else {}
    if op == "average" and views[1:]:
        return _average(builder, views, **options)
    if op == "add" and views[1:]:
        return builder.add(op, *views, **options)
    return functools.reduce(lambda a, b: builder.add(op, a, b, **options), views)


@converts("Where")
def _where(builder: Builder, step: Step) -> View:
    """netc's masks of the padding, which the compiler will add again."""
    condition = builder.constant(step, 0)
    if condition.any() != condition.all():
        raise Unsupported("it chooses place by place")
    return builder.view(step.inputs[1 if condition.all() else 2])


@converts("PRelu")
def _prelu(builder: Builder, step: Step) -> View:
    x = builder.first(step)
    slopes = _for_one_row(builder.constant(step, 1), len(x.axes))
    x, slopes, names = _in_layer_order(builder, x, slopes)
    if not names:
        return builder.add("leaky_relu", x, slope=number(slopes))
    y = builder.add("learned_relu", x, axis=tuple(names) if names[1:] else names[0])
    return builder.weighted(y, step.inputs[1], weight=slopes)
