"""Sequence layers train under autocast to bfloat16."""

import numpy as np
import pytest
import torch

from tests.ops.harness import network

from .rows import feed, gradients, numbers, ragged

START = {"state": "start"}
LAYERS = [
    {"rnn": {"size": 4, **START}},
    {"gru": {"size": 2, "layers": 2, "bidirectional": True, **START}},
    {"lstm": 4},
    {"lstm": {"size": 2, "bidirectional": True, **START}},
    {"lstm": {"size": 4, "layers": 2, "residual": True, **START}},
    {"attention": {"memory": "x", "score": "general"}},
    {"attention": {"memory": "x", "score": "additive"}},
    {"multihead": 2},
    {"multihead": {"heads": 2, "causal": True}},
    {"maxpool": {"kernel": 3, "stride": 1, "pad": 1}},
    {"log_softmax": "T"},
]


def assert_trains_in_bf16(layer, device):
    compiled = network(
        {"x": ragged("T", 4)},
        "globalavgpool",
        {"dense": {"name": "start", "units": 4}},
        {"dense": {"from": "x", "units": 4}},
        "positions",
        layer,
        {"dense": {"name": "out", "units": 4}},
        outputs=["out", "start"],
    )
    for lengths in ([3, 3], [4, 0, 2]):  # recurrent layers pack only rows of unequal lengths
        inputs = feed(compiled, x=numbers(lengths, 4))
        compiled.model.cpu()
        exact = {name: gradient.copy() for name, gradient in gradients(compiled, inputs).items()}
        compiled.model.to(device)
        scale = max(np.abs(gradient).max() for gradient in exact.values())
        for name, gradient in gradients(compiled, inputs, bf16=True).items():
            assert np.abs(gradient - exact[name]).max() < 0.1 * scale, name


@pytest.mark.parametrize(
    "layer", [{"attention": {"memory": "x"}}, {"softmax": "T"}, "globalmaxpool"]
)
def test_masks_fit_in_float16_and_give_an_empty_row_no_nan(layer):
    compiled = network({"x": ragged("T", 4)}, layer)
    batch, lengths = feed(compiled, x=numbers([3, 0, 2], 4))
    half = compiled.model(torch.tensor(batch).half(), torch.tensor(lengths))
    np.testing.assert_allclose(half, compiled.torch(batch, lengths)[0], atol=1e-2)


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_gradients_are_near_those_of_float32(layer):
    assert_trains_in_bf16(layer, "cpu")
