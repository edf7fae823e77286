"""The ONNX decoders and the kit's sampler against a pixel-by-pixel loop, from the same noise."""

from functools import cache, partial

import numpy as np
import pytest
import torch

from netc.kit import Samples
from netc.kit.samples import decoded
from tests.ops.harness import left_to_defaults, onnx_model
from tests.runtime.test_gpu import MISSING

from .models import MODELS, by_cumulative_share, draw, sampler

ROWS = 3


@cache
def compiled(name, incremental=True):
    return sampler(MODELS[name], incremental=incremental)


def inputs_of(name):
    colours, *size = MODELS[name]["inputs"]["image"]["shape"]
    noise = np.random.default_rng(1).random((ROWS, *size, colours), np.float32)
    labels = {"label": np.arange(ROWS)} if "label" in MODELS[name]["inputs"] else {}
    return {"image_noise": noise, **labels}


def by_hand(name, inputs, noise=None, choose=by_cumulative_share, **options):
    others = [torch.from_numpy(inputs["label"])] if "label" in inputs else []
    noise = inputs["image_noise"] if noise is None else noise
    levels = MODELS[name]["inputs"]["image"]["levels"]
    return draw(compiled(name).model, noise, levels, choose, others, **options)


def assert_draws(model, inputs, pixels, scores):
    found = model.runtime.run(inputs)
    np.testing.assert_array_equal(found["image"], pixels)
    np.testing.assert_allclose(found["image_score"], scores, rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_each_decoder_draws_the_loops_pixels_and_gives_their_log_likelihood(name):
    inputs = inputs_of(name)
    pixels, scores = by_hand(name, inputs)
    assert len(np.unique(pixels, axis=0)) == ROWS
    for incremental in (True, False):
        assert_draws(compiled(name, incremental), inputs, pixels, scores)
        alone = {key: value[1:2] for key, value in inputs.items()}
        assert_draws(compiled(name, incremental), alone, pixels[1:2], scores[1:2])


@pytest.mark.parametrize(
    ("name", "incremental", "reruns"),
    [
        *((name, True, False) for name in ("binary", "colour", "row", "diagonal", "class")),
        ("class by place", True, True),
        ("binary", False, True),
    ],
)
def test_the_whole_network_runs_again_only_where_it_must(name, incremental, reruns):
    graph = onnx_model(compiled(name, incremental)).proto.graph
    (loop,) = (node for node in graph.node if node.op_type == "Loop")
    assert any(node.op_type == "Conv" for node in loop.attribute[0].g.node) == reruns


@pytest.mark.parametrize("incremental", [True, False])
@pytest.mark.parametrize("name", ["colour", "row", "class"])
def test_completing_keeps_the_given_pixels(name, incremental):
    inputs, kept = inputs_of(name), np.array([0, 5, 12])
    prompt = np.random.default_rng(2).integers(256, size=inputs["image_noise"].shape, dtype="uint8")
    pixels, scores = by_hand(name, inputs, prompt=prompt, kept=kept)
    inputs |= {"image_prompt": prompt, "image_prompt_lengths": kept}
    assert_draws(compiled(name, incremental), inputs, pixels, scores)
    width = 256 // MODELS[name]["inputs"]["image"]["levels"]
    np.testing.assert_array_equal(pixels[2] // width, prompt[2] // width)


@pytest.mark.parametrize("incremental", [True, False])
@pytest.mark.parametrize(
    ("temperature", "choose"),
    [(0, lambda scores, _: scores.argmax(1)), (0.3, partial(by_cumulative_share, temperature=0.3))],
)
def test_temperature_changes_the_choice_and_not_the_score(temperature, choose, incremental):
    inputs = inputs_of("grey") | {"temperature": np.array(temperature, np.float32)}
    assert_draws(compiled("grey", incremental), inputs, *by_hand("grey", inputs, choose=choose))


@pytest.mark.parametrize("name", ["binary", "colour", "diagonal", "class"])
def test_the_kits_sampler_draws_the_loops_pixels(name):
    inputs, levels = inputs_of(name), MODELS[name]["inputs"]["image"]["levels"]
    shape, labels = inputs["image_noise"].shape, ["label"] * ("label" in inputs)
    noise = np.random.default_rng(0).gumbel(size=(*shape, levels))
    expected, _ = by_hand(name, inputs, noise, lambda scores, noise: (scores + noise).argmax(1))
    image = torch.full(shape, 77, dtype=torch.uint8)
    arguments = [image, *(torch.from_numpy(inputs[label]) for label in labels)]
    samples = Samples("forward", ["image", *labels], "image", decoded=True)
    with torch.no_grad():
        found = decoded(compiled(name).model, samples, arguments, levels)
    np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.gpu
@pytest.mark.skipif(bool(MISSING), reason=f"no GPU: {MISSING}")
@pytest.mark.parametrize("incremental", [True, False])
@pytest.mark.parametrize("name", ["binary", "binary colour", "row", "diagonal", "class"])
def test_cuda_draws_the_same_pixels(name, incremental):
    inputs = inputs_of(name)
    found = sampler(MODELS[name], "cuda", incremental=incremental).runtime.run(inputs)
    pixels, scores = by_hand(name, inputs)
    np.testing.assert_array_equal(found["image"], pixels)
    np.testing.assert_allclose(found["image_score"], scores, rtol=1e-2)  # TF32 is on


@pytest.mark.parametrize("name", MODELS)
def test_a_decoder_leaves_no_attribute_to_a_default(name):
    assert not left_to_defaults(onnx_model(compiled(name)).proto)
