"""specs/alexnet.yaml against the paper's network, written out by hand as two separate towers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support import SPECS, Compiled, relative_error

MEAN = torch.tensor([123.7, 116.8, 103.9]).view(3, 1, 1)


def lrn(a):
    """The paper's formula, a channel at a time."""
    sums = [a[:, max(i - 2, 0) : i + 3].square().sum(1) for i in range(a.shape[1])]
    return a / (2 + 1e-4 * torch.stack(sums, 1)) ** 0.75


def in_each_tower(towers):
    return [lrn(x) for x in towers]


def across_the_towers(towers):
    return lrn(torch.cat(towers, 1)).chunk(2, 1)


def reference(weights, pixels, normalise=in_each_tower):
    """The logits, and the first layer's activations."""

    def conv(name, inputs, **geometry):
        kernels, biases = (weights[f"{name}.{key}"].chunk(2) for key in ("weight", "bias"))
        return [
            F.conv2d(*part, **geometry).relu() for part in zip(inputs, kernels, biases, strict=True)
        ]

    def pool(towers):
        return [F.max_pool2d(x, 3, 2) for x in towers]

    image = (torch.from_numpy(pixels).permute(0, 3, 1, 2) - MEAN) / 58
    first = conv("conv1", [image, image], stride=4, padding=2)
    towers = pool(normalise(conv("conv2", pool(normalise(first)), padding=2)))
    towers = conv("conv3", [torch.cat(towers, 1)] * 2, padding=1)
    towers = pool(conv("conv5", conv("conv4", towers, padding=1), padding=1))
    x = torch.cat([tower.flatten(1) for tower in towers], 1)
    for name in ("fc6", "fc7"):
        x = F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"]).relu()
    return F.linear(x, weights["fc8.weight"], weights["fc8.bias"]), first[0]


@pytest.fixture(scope="module")
def alexnet():
    """With kernels so large that LRN, which hardly touches unit-scale values, does real work."""
    random = np.random.default_rng(1)
    large = {
        "conv1.weight": random.standard_normal((96, 3, 11, 11)) * 3,
        "conv2.weight": random.standard_normal((256, 48, 5, 5)) * 0.08,
    }
    return Compiled(
        SPECS / "alexnet.yaml", large, overrides=["entries.classify.outputs=[fc8, probs]"]
    )


@pytest.fixture(scope="module")
def weights(alexnet):
    return {name: torch.from_numpy(array) for name, array in alexnet.weights.items()}


def test_has_the_papers_parameter_count(alexnet):
    assert sum(parameter.numel() for parameter in alexnet.model.parameters()) == 60_965_224


def test_both_back_ends_match_the_two_tower_reference(alexnet, weights):
    (pixels,) = alexnet.sample(batch=2)
    logits, first = reference(weights, pixels)
    assert first[first > 0].mean() > 40
    alexnet.assert_gives([pixels], logits, logits.softmax(1), tolerance=1e-4)


def test_that_comparison_would_catch_lrn_across_the_towers(alexnet, weights):
    (pixels,) = alexnet.sample(batch=2)
    wrong, _ = reference(weights, pixels, across_the_towers)
    assert relative_error(alexnet.torch(pixels)[0], wrong) > 1e-3
    assert relative_error(alexnet.onnx(pixels)[0], wrong) > 1e-3


def test_gradients_match_the_reference(alexnet, weights):
    (pixels,) = alexnet.sample(batch=1)
    kernels = weights["conv1.weight"].clone().requires_grad_()
    logits, _ = reference(weights | {"conv1.weight": kernels}, pixels)
    (expected,) = torch.autograd.grad(logits[0, 3], kernels)
    found = alexnet.model.training_outputs(torch.from_numpy(pixels))
    (gradient,) = torch.autograd.grad(found[0, 3], alexnet.model.conv1.weight)
    assert relative_error(gradient, expected) < 1e-3


def test_ten_crops_are_one_onnx_file_that_averages_corners_centre_and_mirrors():
    compiled = Compiled(SPECS / "alexnet.yaml", entry="ten_crop", overrides=["classes=10"])
    (pixels,) = compiled.sample(batch=1)
    corners = [(0, 0), (0, 32), (32, 0), (32, 32), (16, 16)]
    crops = np.stack([pixels[0, y : y + 224, x : x + 224] for y, x in corners])
    weights = {name: torch.from_numpy(array) for name, array in compiled.weights.items()}
    logits, _ = reference(weights, np.concatenate([crops, crops[:, :, ::-1]]))
    compiled.assert_gives([pixels], logits.softmax(1).mean(0, keepdim=True))
