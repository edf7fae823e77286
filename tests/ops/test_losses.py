"""Losses and metrics against their formulas."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from netc.ir import Operand
from tests.support import compile_document

from .harness import normal, refusal, spec
from .references import sigmoid, softmax

LAYERS = [
    {"identity": {"name": "scores", "from": "x"}},
    {"sigmoid": {"name": "chances"}},
]
LABEL, BINARY = {"type": "class", "classes": 4}, {"type": "class", "classes": 2}
MASK, BINARY_MASK = LABEL | {"shape": [2, 3]}, BINARY | {"shape": [2, 3]}


def measure(formula, x, y, declared=None, class_weights=None, **train):
    """Each example's value of `formula`, from the PyTorch forms of its ops."""
    train |= {"loss": formula} | ({"class_weights": class_weights} if class_weights else {})
    inputs = {"x": x.shape[1:], "y": declared or y.shape[1:]}
    objective = compile_document(spec(inputs, *LAYERS, train=train)).objectives[0]
    arrays = {"scores": x, "chances": sigmoid(x), "y": y, "y_weights": class_weights}
    namespace = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "Tensor": torch.Tensor}
    code = SimpleNamespace(require=lambda source: exec(source, namespace))
    known = {value: torch.tensor(arrays[value.name]) for value in objective.graph.inputs}
    for node in objective.graph.nodes:
        operands = [Operand(f"input{n}", value.type) for n, value in enumerate(node.inputs)]
        given = {f"input{n}": known[value] for n, value in enumerate(node.inputs)}
        known[node.outputs[0]] = eval(node.op.torch(code, *operands), namespace, given)
    return known[objective.losses["loss"]].numpy()


def assert_each(found, expected):
    """`expected` is averaged over all but the batch axis."""
    expected = np.reshape(expected, (len(expected), -1)).mean(1)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


def ids(classes, *shape):
    return np.random.default_rng(1).integers(classes, size=shape)


def one_hot(answers, classes):
    return np.moveaxis(np.eye(classes)[answers], -1, 1)


@pytest.mark.parametrize(("declared", "extent"), [(LABEL, ()), (MASK, (2, 3))])
@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("weights", [None, [1.0, 2.0, 0.5, 3.0]])
def test_cross_entropy(declared, extent, smoothing, weights):
    x, y = normal(5, 4, *extent), ids(4, 5, *extent)
    target = one_hot(y, 4) * (1 - smoothing) + smoothing / 4
    target *= np.reshape(weights or 1, (-1, *[1] * len(extent)))
    found = measure("cross_entropy(scores, y)", x, y, declared, weights, label_smoothing=smoothing)
    assert_each(found, -(target * np.log(softmax(x))).sum(1))


def test_cross_entropy_against_probabilities_with_the_classes_last():
    x, y = normal(5, 3, 4), softmax(normal(5, 3, 4, seed=1), 2)
    assert_each(measure("cross_entropy(scores, y)", x, y), -(y * np.log(softmax(x, 2))).sum(2))


def binary_entropy(x, target):
    return -target * np.log(sigmoid(x)) - (1 - target) * np.log(1 - sigmoid(x))


@pytest.mark.parametrize("source", ["scores", "chances"])
def test_bce(source):
    x, y = normal(6, 1), ids(2, 6)
    assert_each(measure(f"bce({source}, y)", x, y, BINARY), binary_entropy(x[:, 0], y))
    found = measure(f"bce({source}, y, label_smoothing=0.2)", x, y, BINARY, [1.0, 3.0])
    assert_each(found, binary_entropy(x[:, 0], np.where(y, 0.9, 0.1)) * np.where(y, 3, 1))
    x, y = normal(6, 1, 2, 3), ids(2, 6, 2, 3)
    assert_each(measure(f"bce({source}, y)", x, y, BINARY_MASK), binary_entropy(x[:, 0], y))
    y = sigmoid(normal(6, 1, 2, 3, seed=1))
    assert_each(measure(f"bce({source}, y)", x, y), binary_entropy(x, y))
    assert_each(measure(f"bce({source}, 1)", x, y), binary_entropy(x, 1))


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("slice(chances, stop=2)", lambda p: p[:, :2]),
        ("concat(chances, chances)", lambda p: p),
        ("maxout(chances, pieces=4)", lambda p: p.max(1)),
        ("mean(chances)", lambda p: p.mean(1)),
        ("min(chances, keep=true)", lambda p: p.min(1)),
        ("chances * max(chances, chances)", np.square),
        ("1 - chances", lambda p: 1 - p),
        ("clamp(chances, low=0.3, high=0.9)", lambda p: p.clip(0.3, 0.9)),
        ("max(chances, 0.4)", lambda p: p.clip(0.4)),
        ("(chances + chances ** 2) / 2", lambda p: (p + p**2) / 2),
        ("0.9 * chances + 0.1", lambda p: 0.9 * p + 0.1),
        ("(tanh(scores / 2) + 1) / 2", lambda p: p),
        ("hardsigmoid(chances)", lambda p: (p + 3) / 6),
        ("chances / (chances - 0.5)", lambda p: sigmoid(p / (p - 0.5))),
        ("chances + chances", lambda p: sigmoid(2 * p)),  # a sum can pass 1, so it counts as logits
    ],
)
def test_probabilities_are_not_taken_for_logits_after_rearranging_or_mixing(formula, function):
    x = normal(5, 4)
    assert_each(measure(f"bce({formula}, 1)", x, x), -np.log(function(sigmoid(x))))


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("mse(scores, {})", np.square),
        ("mae(scores, {})", np.abs),
        (
            "huber(scores, {}, delta=0.5)",
            lambda e: np.where(abs(e) < 0.5, e * e, abs(e) - 0.25) / 2,
        ),
    ],
)
@pytest.mark.parametrize("shape", [[1], [2, 3, 2]])
def test_regression(formula, function, shape):
    x, y = normal(4, *shape), normal(4, *shape, seed=1)
    assert_each(measure(formula.format("y"), x, y), function(x - y))
    assert_each(measure(formula.format(-0.25), x, y), function(x + 0.25))


def soft_dice(chances, target):
    return 1 - (2 * (chances * target).sum((2, 3)) + 1) / ((chances + target).sum((2, 3)) + 1)


def test_dice():
    x, y = normal(3, 4, 2, 3), ids(4, 3, 2, 3)
    assert_each(measure("dice(scores, y)", x, y, MASK), soft_dice(softmax(x), one_hot(y, 4)))
    assert_each(measure("dice(chances, y)", x, y, MASK), soft_dice(sigmoid(x), one_hot(y, 4)))
    x, y = x[:, :1], y % 2
    expected = soft_dice(sigmoid(x), y[:, None])
    assert_each(measure("dice(scores, y)", x, y, BINARY_MASK), expected)
    assert_each(measure("dice(scores, y)", x, y[:, None].astype(np.float32)), expected)


@pytest.mark.parametrize("k", [1, 2, 9])
@pytest.mark.parametrize(("declared", "extent"), [(LABEL, ()), (MASK, (2, 3))])
def test_accuracy(k, declared, extent):
    x, y = normal(20, 4, *extent), ids(4, 20, *extent)
    ahead = (x > np.take_along_axis(x, y[:, None], 1)).sum(1)
    assert_each(measure(f"accuracy(scores, y, k={k})", x, y, declared), ahead < k)


@pytest.mark.parametrize("source", ["scores", "chances"])
def test_accuracy_of_one_unit(source):
    x, y = normal(20, 1), ids(2, 20)
    assert_each(measure(f"accuracy({source}, y)", x, y, BINARY), (x[:, 0] > 0) == y)


NO_CHANNELS = {"type": "tensor", "shape": [4], "axes": ["L"]}


@pytest.mark.parametrize(
    ("formula", "x", "y", "code"),
    [
        ("mse(scores, sum(y))", [1], [1], "shape-mismatch"),  # (N, 1) against (N,)
        ("mse(scores, y)", [3], [1], "shape-mismatch"),
        ("mse(1, y)", [1], [1], "bad-type"),
        ("cross_entropy(softmax(scores), y)", [4], LABEL, "softmax-twice"),
        ("cross_entropy(chances, y)", [4], LABEL, "softmax-twice"),
        ("cross_entropy(scores, y)", [3], LABEL, "shape-mismatch"),
        ("cross_entropy(scores, y)", [1], [1], "too-small"),
        ("cross_entropy(scores, y)", [4], NO_CHANNELS, "bad-axis"),
        ("cross_entropy(scores, transpose(y, order=[1, 0]))", [4, 4], [4, 4], "shape-mismatch"),
        ("cross_entropy(scores, 1)", [4], LABEL, "bad-type"),
        ("bce(scores, y)", [1], LABEL, "bad-type"),
        ("bce(scores, y)", [2], BINARY, "shape-mismatch"),
        ("dice(scores, y)", [4], LABEL, "bad-rank"),
        ("dice(scores, y)", [3, 2, 3], MASK, "shape-mismatch"),
        ("accuracy(scores, y)", [4], [4], "bad-type"),
    ],
)
def test_refusals(formula, x, y, code):
    assert refusal({"x": x, "y": y}, *LAYERS, train={"loss": formula}).code == code
