"""Masked convolutions and pixel LSTMs against NumPy loops, and what each logit can see."""

import itertools

import numpy as np
import pytest
import torch

from netc.kit.hardware import place
from tests.ops.harness import network, normal, refusal
from tests.ops.references import sigmoid
from tests.support import Compiled

from .models import masked, pixel_model


def masked_convolution(x, weight, bias, mask, colours, colour_of, dilation=1):
    """One image [C, H, W]. `colour_of` gives an output channel's colour."""
    result = np.zeros((len(weight), *x.shape[1:])) + bias[:, None, None]
    for (out, source, i, j), tap in np.ndenumerate(weight):
        down, right = dilation * (np.array([i, j]) - np.array(weight.shape[2:]) // 2)
        order = (down, right, source // (len(x) // colours)), (0, 0, colour_of(out))
        if order[0] < order[1] or (mask == "B" and order[0] == order[1]):
            for row, column in np.ndindex(x.shape[1:]):
                if row + down >= 0 and 0 <= column + right < x.shape[2]:
                    result[out, row, column] += tap * x[source, row + down, column + right]
    return result


@pytest.mark.parametrize(("mask", "taps"), [("A", 4), ("B", 5)])
def test_a_3x3_mask_keeps_its_first_taps(mask, taps):
    weights = {"conv.weight": 2.0 ** np.arange(9).reshape(1, 1, 3, 3), "conv.bias": [0]}
    compiled = network([1, 3, 3], masked(1, 3, mask, name="conv"), weights=weights)
    ones = np.ones((1, 1, 3, 3), np.float32)
    assert compiled.torch(ones)[0][0, 0, 1, 1] == compiled.onnx(ones)[0][0, 0, 1, 1] == 2**taps - 1


@pytest.mark.parametrize(
    ("mask", "colours", "kernel", "dilation"),
    [("A", 1, 5, 1), ("A", 3, 3, 1), ("B", 3, 3, 1), ("B", 1, 3, 2), ("A", 3, 5, 3)],
)
def test_masked_convolution(mask, colours, kernel, dilation):
    layer = masked(6, kernel, mask, name="conv", colours=colours, dilation=dilation)
    compiled, x = network([3, 4, 5], layer), normal(1, 3, 4, 5)
    weights = [compiled.weights[f"conv.{key}"] for key in ("weight", "bias")]
    expected = masked_convolution(
        x[0], *weights, mask, colours, lambda out: out * colours // 6, dilation
    )
    compiled.assert_gives([x], expected[None])


def cell(gates, c):
    i, f, g, o = np.split(gates, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def lstm_over_pixels(gates, state, neighbours, carried):
    """Each pixel reads the outputs at the offsets `neighbours`, and the cell at `carried`."""
    zeros, h, c = np.zeros(len(gates) // 4), {}, {}
    result = np.zeros((len(zeros), *gates.shape[1:]))
    for y, x in np.ndindex(gates.shape[1:]):
        near = np.concatenate([h.get((y + down, x + right), zeros) for down, right in neighbours])
        before = c.get((y + carried[0], x + carried[1]), zeros)
        h[y, x], c[y, x] = cell(gates[:, y, x] + state @ near, before)
        result[:, y, x] = h[y, x]
    return result


def lstm_and_gates(op, shape, colours, **options):
    compiled = network(shape, {op: {"name": "lstm", "size": 3, "colours": colours, **options}})
    x, weights = (
        normal(1, *shape),
        [compiled.weights[f"lstm.gates.{k}"] for k in ("weight", "bias")],
    )
    mask = options.get("mask", "B")
    gates = masked_convolution(x[0], *weights, mask, colours, lambda out: out % colours)
    return compiled, x, gates


@pytest.mark.parametrize(
    ("shape", "colours", "kernel", "mask"),
    [([2, 3, 4], 1, 3, "B"), ([3, 3, 2], 3, 5, "A"), ([1, 3, 1], 1, 5, "B")],
)
def test_row_lstm(shape, colours, kernel, mask):
    compiled, x, gates = lstm_and_gates("row_lstm", shape, colours, kernel=kernel, mask=mask)
    above = [(-1, right - kernel // 2) for right in range(kernel)]
    expected = lstm_over_pixels(gates, compiled.weights["lstm.state.weight"], above, (-1, 0))
    compiled.assert_gives([x], expected[None])


@pytest.mark.parametrize(
    ("shape", "colours"), [([2, 3, 4], 1), ([3, 4, 2], 3), ([1, 1, 3], 1), ([1, 3, 1], 1)]
)
def test_diagonal_lstm(shape, colours):
    def from_corner(gates, side):
        state = compiled.weights[f"lstm.{side}.weight"]
        return lstm_over_pixels(gates, state, [(-1, 0), (0, -1)], (0, -1))

    compiled, x, gates = lstm_and_gates("diagonal_lstm", shape, colours)
    expected = from_corner(gates[:12], "left")
    expected[:, 1:] += from_corner(gates[12:, :, ::-1], "right")[:, :-1, ::-1]
    compiled.assert_gives([x], expected[None])


def moved(run, colours):
    """[changed, moved]: for each colour of each of 3x4 pixels, whose logits it moves."""
    count = 12 * colours
    images = np.tile(np.random.default_rng(0).integers(256, size=count), (count + 1, 1))
    images[np.arange(count), np.arange(count)] ^= 128
    logits = run(images.astype(np.uint8).reshape(-1, 3, 4, colours))
    logits = np.moveaxis(logits, 1, 3).reshape(count + 1, count, -1)
    return np.abs(logits[:-1] - logits[-1]).max(2) > 1e-6


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize(
    ("middle", "reaches"),
    [
        ([], lambda down, right: down <= 1 and abs(right) <= 1),
        ([masked(6, 3)], lambda down, right: -2 <= right <= min(down, 2)),
        ([masked(6, 3, dilation=2)], lambda *offset: offset in ((0, -1), (0, -3), (2, -1))),
        ([{"row_lstm": 6}], lambda down, right: -2 <= right <= down),
        ([{"diagonal_lstm": 6}], lambda down, right: down != 1 or right <= 1),
    ],
    ids=["one layer", "two layers", "dilated", "row", "diagonal"],
)
def test_a_pixel_moves_only_later_logits(middle, reaches, colours):
    def in_training(images):
        model = place(compiled.model, torch.device("cpu")).train()
        return model(torch.from_numpy(images)).detach().numpy()

    compiled = Compiled(pixel_model(*middle, colours=colours, levels=4, size=(3, 4)))
    places = list(np.ndindex(3, 4, colours))
    for run in (lambda x: compiled.torch(x)[0], lambda x: compiled.onnx(x)[0], in_training):
        found = moved(run, colours)
        assert not np.tril(found).any()
        for (a, source), (b, reader) in itertools.combinations(enumerate(places), 2):
            assert found[a, b] or not reaches(reader[0] - source[0], source[1] - reader[1])


def test_a_diagonal_lstm_sees_every_earlier_pixel_of_its_input():
    compiled = network({"image": {"type": "image", "shape": [1, 3, 4]}}, {"diagonal_lstm": 4})
    for run in (compiled.torch, compiled.onnx):
        found = moved(lambda x, run=run: run(x)[0], 1)
        np.testing.assert_array_equal(found, np.triu(np.ones((12, 12), bool)))


@pytest.mark.parametrize(
    ("shape", "layer", "code"),
    [
        ([1, 4, 4], masked(2, 4), "bad-option"),
        ([1, 4, 4], masked(2, 1, "A"), "too-small"),
        ([1, 4, 4], {"diagonal_lstm": {"size": 2, "mask": "A"}}, "too-small"),
        ([3, 4, 4], masked(4, 3, colours=3), "bad-groups"),
        ([4], {"row_lstm": 2}, "bad-rank"),
    ],
)
def test_refusals(shape, layer, code):
    assert refusal(shape, layer).code == code
