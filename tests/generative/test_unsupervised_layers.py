"""`corrupt`, `detach`, `binarise` and `rbm`, as layers."""

import numpy as np
import pytest
import torch

from tests.ops.harness import network, normal, refusal
from tests.ops.references import sigmoid


def in_training(compiled, *inputs):
    torch.manual_seed(0)
    return compiled.model.train()(*inputs)


def test_corrupt_acts_only_in_training_and_rescales_nothing():
    x = np.full((200, 50), 2, np.float32)
    zeroing, noisy = network([50], {"corrupt": 0.3}), network([50], {"corrupt": {"std": 0.5}})
    for compiled in (zeroing, noisy):
        compiled.assert_gives([x], x)
    zeroed, moved = (in_training(compiled, torch.from_numpy(x)) for compiled in (zeroing, noisy))
    assert zeroed.unique().tolist() == [0, 2]
    assert (zeroed == 0).float().mean() == pytest.approx(0.3, abs=0.02)
    assert (moved.mean(), moved.std()) == pytest.approx((2, 0.5), abs=0.02)


def test_corrupt_makes_words_unknown_and_spares_the_special_tokens():
    compiled = network({"x": {"type": "text", "vocab": 6}}, {"corrupt": 0.5}, "counts")
    counts = in_training(compiled, torch.arange(6).repeat(400)[None])[0]
    assert counts[[0, 2, 3]].tolist() == [0, 400, 400]
    assert counts[[1, 4, 5]].tolist() == pytest.approx([800, 200, 200], abs=40)


def gradient(*layers):
    compiled, x = network([5], *layers), torch.from_numpy(normal(4, 5)).requires_grad_()
    y = in_training(compiled, x)
    return compiled, y.detach().numpy(), torch.autograd.grad(y.sum(), x)[0].numpy()


def test_binarise_gives_bits_with_a_sigmoids_gradient():
    x, (compiled, bits, slope) = normal(4, 5), gradient("binarise")
    np.testing.assert_array_equal(bits, x > 0)
    np.testing.assert_allclose(slope, sigmoid(x) * sigmoid(-x), rtol=1e-5)
    x[0, 0] = 0
    compiled.assert_gives([x], x > 0)


def test_detach_stops_the_gradient():
    held = {"detach": {"name": "held"}}
    x, (compiled, _, slope) = (
        normal(4, 5),
        gradient(held, {"expr": {"formula": "held * x", "from": "x"}}),
    )
    np.testing.assert_allclose(slope, x)
    compiled.assert_gives([x], x * x)


@pytest.mark.parametrize("k", [1, 3])
def test_outside_training_an_rbm_passes_probabilities_back_and_forth(k):
    def free_energy(v):
        return -v @ a - np.log1p(np.exp(v @ w.T + b)).sum(1)

    layer, ports = (
        {"name": "rbm", "units": 3, "k": k},
        ["rbm", "rbm.reconstruction", "rbm.divergence"],
    )
    compiled = network([5], {"rbm": layer}, outputs=ports)
    w, b, a = (compiled.weights[f"rbm.{name}"] for name in ("weight", "bias", "visible_bias"))
    visible = x = sigmoid(normal(4, 5))
    for _ in range(k):
        visible = sigmoid(sigmoid(visible @ w.T + b) @ w + a)
    compiled.assert_gives([x], sigmoid(x @ w.T + b), visible, free_energy(x) - free_energy(visible))


@pytest.mark.parametrize(
    ("declared", "layer", "code"),
    [
        ([4], "corrupt", "missing-key"),
        ({"type": "text", "vocab": 6}, {"corrupt": {"std": 1}}, "bad-option"),
        ([1, 4, 4], {"rbm": 3}, "bad-rank"),
    ],
)
def test_refusals(declared, layer, code):
    assert refusal({"x": declared}, layer).code == code
