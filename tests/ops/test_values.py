"""Activations, norms, shaping, arithmetic and encodings against NumPy."""

import math

import numpy as np
import pytest
import torch

from netc.passes import inline, weights_of

from . import references
from .harness import floats, network, normal, refusal
from .references import column, sigmoid, softmax, standardised


def cubic_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        ("identity", lambda x: x),
        ("relu", lambda x: x * (x > 0)),
        ("relu6", lambda x: x.clip(0, 6)),
        ("leaky_relu", lambda x: np.where(x > 0, x, x / 100)),
        ({"leaky_relu": 0.2}, lambda x: np.where(x > 0, x, x / 5)),
        ({"elu": 2}, lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
        ("gelu", lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))),
        ({"gelu": {"approximate": "tanh"}}, cubic_gelu),
        ("silu", lambda x: x * sigmoid(x)),
        ("sigmoid", sigmoid),
        ("tanh", np.tanh),
        ("hardsigmoid", lambda x: (x + 3).clip(0, 6) / 6),
        ("hardswish", lambda x: x * (x + 3).clip(0, 6) / 6),
        ("softplus", lambda x: np.log1p(np.exp(x))),
        ("exp", np.exp),
        ("abs", np.abs),
        ("negate", np.negative),
        ({"clamp": {"low": -1, "high": 0.5}}, lambda x: x.clip(-1, 0.5)),
        ({"clamp": {"high": -1}}, lambda x: x.clip(None, -1)),
        ({"expr": "log(abs(x) + 1) - sqrt(x * x)"}, lambda x: np.log1p(abs(x)) - abs(x)),
        ({"expr": "2 ** (x / 4) - -x ** 2"}, lambda x: 2 ** (x / 4) + x**2),
        ({"expr": "max(x, 1) + min(-2, x)"}, lambda x: x.clip(1, None) + x.clip(None, -2)),
        ("dropout", lambda x: x),
    ],
    ids=lambda value: "" if callable(value) else str(value),
)
def test_function_of_one_value(layer, function):
    x = np.linspace(-8, 8, 66, dtype=np.float32).reshape(2, 33)
    network([33], layer).assert_gives([x], function(x.astype(np.float64)), tolerance=1e-5)


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        ("softmax", softmax),
        ({"softmax": "W"}, lambda x: softmax(x, 3)),
        ("log_softmax", lambda x: np.log(softmax(x))),
        ({"maxout": 3}, lambda x: np.stack([x[:, :3].max(1), x[:, 3:].max(1)], 1)),
        ("flatten", lambda x: x.reshape(2, 72)),
        ({"reshape": [4, -1, 2]}, lambda x: x.reshape(2, 4, 9, 2)),
        ({"transpose": ["W", "C", "H"]}, lambda x: x.transpose(0, 3, 1, 2)),
        ({"slice": {"start": 1, "stop": -1, "step": 2}}, lambda x: x[:, 1:-1:2]),
        ({"slice": {"axis": -1, "start": -3}}, lambda x: x[..., -3:]),
        ("reduce", lambda x: x.mean((1, 2, 3))),
        ({"reduce": {"axis": ["W", "C"], "how": "sum"}}, lambda x: x.sum((1, 3))),
        ({"reduce": {"axis": "H", "how": "max"}}, lambda x: x.max(2)),
        ({"reduce": {"axis": 0, "how": "min", "keep": True}}, lambda x: x.min(1, keepdims=True)),
        ({"map": {"axis": "W", "layers": ["softmax"]}}, lambda x: np.moveaxis(softmax(x), 3, 1)),
    ],
    ids=lambda value: "" if callable(value) else str(value),
)
def test_function_of_an_image(layer, function):
    x = normal(2, 6, 3, 4)
    network([6, 3, 4], layer).assert_gives([x], function(x))


def test_slice_trims_a_free_axis():
    net = network(["T", 2], {"slice": {"axis": "T", "start": 1, "stop": -2, "step": 2}})
    assert net.sizes() == {"T": 4}
    for length in (4, 5, 6, 9):
        x = normal(2, length, 2)
        net.assert_gives([x], x[:, 1:-2:2])


def test_split_gives_ports():
    x, ports = normal(2, 6, 3, 4), ["split1.0", "split1.1"]
    network([6, 3, 4], {"split": [2, 4]}, outputs=ports).assert_gives([x], x[:, :2], x[:, 2:])
    net = network([6, 3, 4], {"split": {"parts": 2, "axis": "W"}}, outputs=ports)
    net.assert_gives([x], x[..., :2], x[..., 2:])


@pytest.mark.parametrize(
    ("op", "options", "count", "function"),
    [
        ("add", {}, 3, lambda a, b, c: a + b + c),
        ("multiply", {}, 3, lambda a, b, c: a * b * c),
        ("average", {}, 3, lambda a, b, c: (a + b + c) / 3),
        ("subtract", {}, 2, np.subtract),
        ("divide", {}, 2, np.divide),
        ("maximum", {}, 2, np.maximum),
        ("minimum", {}, 2, np.minimum),
        ("concat", {}, 3, lambda *parts: np.concatenate(parts, 1)),
        ("concat", {"axis": "H"}, 2, lambda *parts: np.concatenate(parts, 2)),
    ],
)
def test_join(op, options, count, function):
    names, arrays = list("abc"[:count]), [normal(2, 2, 3, 4, seed=n) for n in range(count)]
    net = network({name: [2, 3, 4] for name in names}, {op: {"from": names, **options}})
    net.assert_gives(arrays, function(*arrays))


def test_a_join_keeps_the_channel_axis_of_whichever_input_has_one():
    plain = {"type": "tensor", "shape": [4], "axes": ["L"]}
    net = network({"a": plain, "b": [4]}, {"add": {"from": ["a", "b"]}})
    assert net.entry.graph.outputs[0].type.axes == ("C",)


def test_only_multiply_broadcasts_unasked():
    inputs, both = {"a": [2, 3, 4], "b": [2, 1, 1]}, {"from": ["a", "b"]}
    a, b = normal(2, 2, 3, 4), normal(2, 2, 1, 1)
    network(inputs, {"multiply": both}).assert_gives([a, b], a * b)
    network(inputs, {"add": both | {"broadcast": True}}).assert_gives([a, b], a + b)
    assert refusal(inputs, {"add": both}).code == "shape-mismatch"


def scaled(net, layer, x):
    return x * column(net.weights[f"{layer}.weight"], x) + column(net.weights[f"{layer}.bias"], x)


@pytest.mark.parametrize("shape", [[6], [6, 3, 2], [6, 2, 3, 2]])
def test_norms(shape):
    x = normal(3, *shape)
    net = network(shape, {"batchnorm": {"name": "norm", "eps": 0.1}})
    mean, variance = (column(net.weights[f"norm.running_{n}"], x) for n in ("mean", "var"))
    net.assert_gives([x], scaled(net, "norm", (x - mean) / np.sqrt(variance + 0.1)))
    net = network(shape, {"layernorm": {"name": "norm", "eps": 0.1}})
    net.assert_gives([x], scaled(net, "norm", standardised(x, 1, 0.1)))
    net, axes = network(shape, {"groupnorm": {"groups": 2, "eps": 0.1}}), tuple(range(1, x.ndim))
    grouped = references.by_parts(lambda part: standardised(part, axes, 0.1), x, 2)
    net.assert_gives([x], scaled(net, "groupnorm1", grouped))


@pytest.mark.parametrize("length", [1, 7])
def test_groupnorm_of_single_channels_over_a_free_axis(length):
    net, x = network(["T", 3], {"groupnorm": {"groups": 3, "eps": 0.1}}), normal(1, length, 3)
    expected = scaled(net, "groupnorm1", standardised(x.swapaxes(1, 2), 2, 0.1))
    net.assert_gives([x], expected.swapaxes(1, 2))


def test_batchnorm_in_training_uses_the_batch_and_moves_its_statistics():
    net, x = network([3], {"batchnorm": {"name": "norm", "momentum": 0.25}}), normal(5, 3)
    net.model.train()
    np.testing.assert_allclose(net.torch(x)[0], scaled(net, "norm", standardised(x, 0)), atol=1e-5)
    moved = 0.75 * net.weights["norm.running_mean"] + 0.25 * x.mean(0)
    np.testing.assert_allclose(net.model.norm.running_mean, moved, atol=1e-6)


@pytest.mark.parametrize("layer", [{"dropout": 0.75}, {"relu": {"dropout": 0.75}}])
def test_dropout_in_training_zeroes_some_values_and_scales_the_rest(layer):
    net = network([4000], layer)
    net.model.train()
    torch.manual_seed(0)
    (y,) = net.torch(np.ones((1, 4000), np.float32))
    assert set(np.unique(y)) == {0, 4}
    assert y.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("shape", [[4], [5, 4]])
@pytest.mark.parametrize("transpose", [False, True])
def test_dense(shape, transpose):
    net, x = network(shape, {"dense": {"units": 3, "transpose": transpose}}), normal(2, *shape)
    weight = net.weights["dense1.weight"]
    net.assert_gives([x], x @ (weight if transpose else weight.T) + net.weights["dense1.bias"])


def test_a_transposed_weight_starts_as_a_plain_one_does():
    net = network([400], {"dense": {"units": 25, "transpose": True, "init": "he"}})
    weight = weights_of(inline(net.network.graph))["dense1.weight"]
    assert weight.start.given(*weight.fans).scale == pytest.approx(math.sqrt(2 / 400))
    torch.manual_seed(0)
    fresh = type(net.model)().dense1.weight
    assert fresh.std().item() == pytest.approx(math.sqrt(2 / 400), rel=0.05)


def test_embed_looks_up_rows():
    net, ids = network({"x": {"type": "class", "classes": 5}}, {"embed": 3}), np.array([4, 0, 4, 2])
    net.assert_gives([ids], net.weights["embed1.weight"][ids])


def test_counts_leave_out_padding():
    net = network({"x": {"type": "text", "vocab": 6}}, "counts")
    ids = np.array([[5, 4, 5, 5], [1, 4, 0, 0]])
    net.assert_gives([ids], floats([[0, 0, 0, 0, 1, 3], [0, 1, 0, 0, 1, 0]], 2, 6))


def test_inputs_become_numbers():
    image = {"type": "image", "shape": [3, 2, 4], "mean": [10, 20, 30], "std": [2, 4, 8]}
    net = network({"x": image}, "identity")
    (pixels,) = net.sample()
    net.assert_gives([pixels], np.moveaxis((pixels - np.array([10, 20, 30])) / [2, 4, 8], 3, 1))
    net = network({"x": {"type": "class", "classes": 3, "shape": [2, 4]}}, "identity")
    (mask,) = net.sample()
    net.assert_gives([mask], np.moveaxis(np.eye(3)[mask], 3, 1))
    net = network({"x": {"type": "tensor", "shape": [5, 3], "scale": "standard"}}, "identity")
    x = normal(2, 5, 3)
    net.assert_gives([x], (x - net.weights["x_scale.mean"]) / net.weights["x_scale.std"])


@pytest.mark.parametrize(
    ("shape", "layer", "code", "words"),
    [
        ([2, 3, 4], {"dense": 3}, "bad-rank", "last axis"),
        ([6], {"reshape": [4, -1]}, "shape-mismatch", "[4, -1]"),
        (["T", 2], "flatten", "free-axis", "axis T"),
        ([2, 3, 4], {"transpose": ["H", "H", "C"]}, "bad-axis", "once"),
        ([2, 3, 4], {"reduce": "T"}, "bad-axis", "no axis T"),
        ([4], {"slice": {"start": 2, "stop": 9}}, "too-small", "2:9"),
        ([5], {"split": 2}, "shape-mismatch", "2 equal parts"),
        ([5], "maxout", "bad-groups", "sets of 2"),
        ([1], "softmax", "too-small", "one value"),
        ([1], "layernorm", "too-small", "one value"),
        ([6], {"groupnorm": 4}, "bad-groups", "4 equal groups"),
        ([6], {"clamp": {"low": 1, "high": 0}}, "bad-option", "in that order"),
        ([6], {"clamp": {"high": 1e300}}, "bad-option", "high"),
        ([6], {"embed": 3}, "bad-type", "class id"),
        ([6], "counts", "bad-type", "type: text"),
    ],
)
def test_refusals(shape, layer, code, words):
    found = refusal(shape, layer)
    assert found.code == code
    assert words in found.message
