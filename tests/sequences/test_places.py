"""The ops that move, pick or mark places, and causal convolution, against NumPy."""

import numpy as np
import pytest

from netc_runtime.data.text import START
from tests.ops.harness import network, normal, refusal

from .rows import TEXT, assert_rows, feed, numbers, ragged, tokens

LENGTHS = [3, 6, 1, 0]


def assert_each_row(layers, rule, declared=None):
    compiled = network({"x": declared or ragged("T", 5)}, *layers)
    rows = tokens(LENGTHS) if declared is TEXT else numbers(LENGTHS, 5)
    results = [[rule(row, compiled.weights)] for row in rows]
    assert_rows(compiled, feed(compiled, x=rows), results)


def test_shift_puts_the_start_token_first_and_embed_looks_tokens_up():
    layers = ["shift", {"embed": {"name": "table", "size": 3}}]
    assert_each_row(layers, lambda ids, w: w["table.weight"][[START, *ids][:-1]], TEXT)


def test_reverse_turns_only_a_rows_own_places():
    assert_each_row(["reverse"], lambda x, _: x[::-1])
    assert_each_row(["reverse", "one_hot"], lambda ids, _: np.eye(TEXT["vocab"])[ids[::-1]], TEXT)


def test_last_is_a_rows_own_or_zeros():
    assert_each_row(["last"], lambda x, _: x[-1] if len(x) else np.zeros(5))


def test_spread_repeats_a_vector_at_each_place():
    inputs = {"x": [3], "text": TEXT}
    compiled = network(inputs, {"spread": {"from": "x", "over": "text"}})
    x = normal(len(LENGTHS), 3)
    results = [[np.tile(vector, (length, 1))] for vector, length in zip(x, LENGTHS, strict=True)]
    assert_rows(compiled, feed(compiled, x=x, text=tokens(LENGTHS)), results)


def test_learned_positions():
    layers = [{"positions": {"name": "places", "length": 6}}]
    assert_each_row(layers, lambda x, w: x + w["places.weight"][: len(x)])
    assert "6 positions for 7 places" in refusal([7, 5], *layers).message


def test_sinusoids_are_those_of_the_transformer_paper():
    def rule(x, _):
        y = x.copy()
        for place, feature in np.ndindex(x.shape):
            wave = np.cos if feature % 2 else np.sin
            y[place, feature] += wave(place / 10000 ** (feature // 2 * 2 / 5))
        return y

    assert_each_row(["positions"], rule)


@pytest.mark.parametrize(("kernel", "dilation", "stride"), [(3, 1, 1), (2, 3, 1), (3, 2, 2)])
def test_a_causal_convolution_reads_its_own_place_and_earlier_ones(kernel, dilation, stride):
    def rule(x, weights):
        y = np.tile(weights["conv.bias"], (len(x), 1))
        for place, tap in np.ndindex(len(x), kernel):
            if (source := place - dilation * (kernel - 1 - tap)) >= 0:
                y[place] += weights["conv.weight"][:, :, tap] @ x[source]
        return y[::stride]

    geometry = {"kernel": kernel, "dilation": dilation, "stride": stride, "pad": "causal"}
    assert_each_row([{"conv": {"name": "conv", "filters": 2, **geometry}}], rule)
