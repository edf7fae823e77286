"""Recurrent layers against their equations, one row and one place at a time."""

import numpy as np
import pytest

from tests.ops.harness import network, normal, onnx_model, refusal
from tests.ops.references import sigmoid

from .rows import assert_rows, feed, numbers, ragged

SIZE = 3


def cell(kind, from_input, from_state, h, c):
    if kind == "lstm":
        i, f, g, o = np.split(from_input + from_state, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(c), c
    if kind == "gru":
        (xr, xz, xn), (hr, hz, hn) = np.split(from_input, 3), np.split(from_state, 3)
        kept, new = sigmoid(xz + hz), np.tanh(xn + sigmoid(xr + hr) * hn)
        return kept * h + (1 - kept) * new, c
    total = from_input + from_state
    return np.maximum(total, 0) if kind == "relu" else np.tanh(total), c


def one_way(kind, weights, name, x, h, c):
    def product(side, vector):
        bias = weights.get(name.format(f"bias_{side}"), 0)
        return weights[name.format(f"weight_{side}")] @ vector + bias

    outputs = []
    for place in x:
        h, c = cell(kind, product("ih", place), product("hh", h), h, c)
        outputs.append(h)
    return np.array(outputs), h, c


def reference(kind, weights, x, start, layers=1, bidirectional=False, residual=False, bias=True):
    """`start` is h and c, each [layers * directions, SIZE]."""
    ends, starts = [], zip(*start, strict=True)
    for layer in range(layers):
        name, outputs = f"layer.{layer}.{{}}_l0" if residual else f"layer.{{}}_l{layer}", []
        for suffix, way in (("", 1), ("_reverse", -1))[: 1 + bidirectional]:
            y, *end = one_way(kind, weights, name + suffix, x[::way], *next(starts))
            outputs.append(y[::way])
            ends.append(end)
        y = np.concatenate(outputs, 1)
        x = x + y if residual and x.shape == y.shape else y
    h, c = (np.concatenate(states) for states in zip(*ends, strict=True))
    return (x, h, c)[: 2 + (kind == "lstm")]


def recurrent(kind, options, widths=(), x=None):
    op, own = ("rnn", {"nonlinearity": "relu"}) if kind == "relu" else (kind, {})
    states = {f"state{n}": [width] for n, width in enumerate(widths)}
    own |= {"state": list(states)} if states else {}
    return network(
        {"x": x or ragged("T", 4), **states},
        {op: {"name": "layer", "from": "x", "size": SIZE, **own, **options}},
        outputs=["layer", "layer.h", "layer.c"][: 2 + (kind == "lstm")],
    )


CASES = [
    *[(kind, {}, ()) for kind in ("rnn", "relu", "gru", "lstm")],
    *[(kind, {"layers": 2, "bidirectional": True}, (12,)) for kind in ("rnn", "gru", "lstm")],
    ("lstm", {"layers": 2, "bias": False}, (3, 6)),
    ("lstm", {"layers": 3, "residual": True}, (9, 3)),
    ("gru", {"layers": 2, "residual": True, "bidirectional": True}, (6,)),
]


@pytest.mark.parametrize(("kind", "options", "widths"), CASES)
def test_outputs_and_end_states_follow_the_equations(kind, options, widths):
    compiled = recurrent(kind, options, widths)
    count = options.get("layers", 1) * (1 + options.get("bidirectional", False))
    for lengths in ([3, 5, 1], [1], [2, 2]):
        rows = numbers(lengths, 4)
        states = [normal(len(rows), width, seed=n + 7) for n, width in enumerate(widths)]
        results = []
        for n, row in enumerate(rows):
            start = [np.resize(state[n], (count, SIZE)) for state in states]
            start += [np.zeros((count, SIZE))] * (2 - len(start))
            results.append(reference(kind, compiled.weights, row, start, **options))
        given = {f"state{n}": state for n, state in enumerate(states)}
        assert_rows(compiled, feed(compiled, x=rows, **given), results)
    kinds = [node.op_type for node in onnx_model(compiled).proto.graph.node]
    assert kinds.count("RNN" if kind == "relu" else kind.upper()) == options.get("layers", 1)
    assert not {"Loop", "Scan"} & set(kinds)


def test_a_sequence_that_is_not_ragged_needs_no_lengths():
    compiled, x = recurrent("lstm", {"bidirectional": True}, x=["T", 4]), normal(2, 5, 4)
    start = np.zeros((2, 2, SIZE))
    results = [reference("lstm", compiled.weights, row, start, bidirectional=True) for row in x]
    assert_rows(compiled, [x], results)


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm"])
def test_an_empty_row_ends_in_zeros_whatever_its_start(kind):
    compiled = recurrent(kind, {"layers": 2, "bidirectional": True}, (6, 6)[: 1 + (kind == "lstm")])
    for lengths in ([0, 3, 0], [2, 0], [0], [0, 0]):
        state = normal(len(lengths), 6)
        inputs = feed(compiled, x=numbers(lengths, 4), state0=state, state1=state)
        for output in (*compiled.torch(*inputs), *compiled.onnx(*inputs)):
            assert [bool(row.any()) for row in output] == [length > 0 for length in lengths]


def test_another_layer_as_the_state_gives_its_h_and_c():
    layers = [
        {"lstm": {"name": "first", "size": SIZE}},
        {"lstm": {"name": "layer", "from": "x", "size": SIZE, "state": "first"}},
    ]
    compiled, rows = network({"x": ragged("T", 4)}, *layers), numbers([2, 4], 4)
    first = {
        name.replace("first", "layer"): w for name, w in compiled.weights.items() if "first" in name
    }
    results = []
    for row in rows:
        _, h, c = reference("lstm", first, row, np.zeros((2, 1, SIZE)))
        results.append(reference("lstm", compiled.weights, row, (h[None], c[None]))[:1])
    assert_rows(compiled, feed(compiled, x=rows), results)


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        ([4], {}, "needs a sequence [T, C]"),
        (["T", 4], {"residual": True}, "cannot add 4 input features to 3"),
        (["T", 4], {"state": "start", "bidirectional": True}, "a vector of 6"),
    ],
)
def test_what_does_not_fit_is_refused(x, options, words):
    layer = {"gru": {"from": "x", "size": SIZE, **options}}
    assert words in refusal({"x": x, "start": [3]}, layer).message
