"""A row's result never depends on its batch or on its padding. NETC_STACKS=2000 tries more."""

import os

import numpy as np
import pytest
import torch

from tests.ops.harness import network, refusal
from tests.support import Compiled

from .rows import TEXT, assert_rows, feed, gradients, numbers, padded, ragged, tokens
from .stacks import LAYERS, stack


def alone(compiled, width=1, **inputs):
    """For each row, its outputs from a batch of its own."""
    count = len(next(iter(inputs.values())))
    rows = ({name: given[n : n + 1] for name, given in inputs.items()} for n in range(count))
    return [[y[0] for y in compiled.torch(*feed(compiled, width, False, **row))] for row in rows]


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETC_STACKS", len(LAYERS)))))
def test_a_row_of_a_padded_batch_is_as_it_is_alone(seed):
    compiled = Compiled(stack(seed))
    (least,) = compiled.sizes().values()
    rows = numbers([least + 1, least + 6, least, least + 4, least - 1, least // 2, 0], 4, seed=seed)
    results = alone(compiled, least, x=rows)
    assert all(np.isfinite(y).all() for (y,) in results)
    assert_rows(compiled, feed(compiled, x=rows), results)
    assert_rows(compiled, feed(compiled, least, x=rows[-1:]), results[-1:])

    tight = gradients(compiled, feed(compiled, junk=False, x=rows))
    loose = gradients(compiled, feed(compiled, least + 9, x=rows))
    scale = max(np.abs(gradient).max() for gradient in tight.values())
    for name, gradient in tight.items():
        assert np.abs(loose[name] - gradient).max() <= 2e-3 * scale, name


CAUSAL = {"multihead": {"heads": 2, "causal": True}}


@pytest.mark.parametrize(
    ("first", "options"),
    [
        (CAUSAL, {}),
        (CAUSAL, {"scale": "standard"}),
        ({"gru": {"size": 4, "repeat": 2}}, {}),
        ({"map": {"axis": "T", "layers": [{"dense": 4}]}}, {}),
        ({"tanh": {"when": False}}, {}),
        ("unit", {}),
    ],
    ids=str,
)
def test_padding_that_is_not_finite_reaches_no_result_and_no_gradient(first, options):
    blocks = {"unit": [{"dense": 4}]}
    compiled = network({"x": ragged("T", 4) | options}, first, CAUSAL, blocks=blocks)
    rows = numbers([2, 5, 1], 4)
    batch, lengths = padded(rows)
    batch[0, 2:], batch[2, 1:] = np.nan, np.inf
    assert_rows(compiled, [batch, lengths], alone(compiled, x=rows))
    assert all(np.isfinite(found).all() for found in gradients(compiled, [batch, lengths]).values())


@pytest.mark.parametrize(
    ("shape", "axes"), [(["T", 3], (0,)), (["T", 3, 2], (0, 2))], ids=["sequence", "frames"]
)
def test_batchnorm_trains_on_the_rows_own_places(shape, axes):
    layers = [{"batchnorm": {"name": "norm", "momentum": 1}}]
    if len(shape) == 3:
        layers = [{"map": {"axis": "T", "layers": layers}}]
    compiled, rows = network({"x": ragged(*shape)}, *layers), numbers([2, 0, 5], *shape[1:])
    batch, lengths = padded(rows)
    y = compiled.model.train()(torch.tensor(batch), torch.tensor(lengths)).detach().numpy()
    state = {name.split(".")[-1]: w.numpy() for name, w in compiled.model.state_dict().items()}
    places = np.concatenate(rows)
    np.testing.assert_allclose(state["running_mean"], places.mean(axes), atol=1e-5)
    np.testing.assert_allclose(state["running_var"], places.var(axes, ddof=1), atol=1e-5)
    own = np.concatenate([row[:length] for row, length in zip(y, lengths, strict=True)])
    np.testing.assert_allclose(own.mean(axes), state["bias"], atol=1e-5)


@pytest.mark.parametrize("how", ["mean", "sum", "max", "min"])
def test_a_reduction_is_numpys_and_0_for_an_empty_row(how):
    compiled = network({"x": ragged("T", 3)}, {"reduce": {"axis": "T", "how": how}})
    rows = numbers([4, 0, 1], 3)
    results = [[getattr(row, how)(0) if len(row) else np.zeros(3)] for row in rows]
    assert_rows(compiled, feed(compiled, x=rows), results)


def test_a_module_follows_the_lengths_of_each_text_that_it_is_called_on():
    encoder = [
        {"embed": 4},
        {"conv": {"filters": 4, "kernel": 3, "stride": 2, "pad": 1}},
        {"lstm": {"size": 2, "bidirectional": True}},
    ]
    compiled = network(
        {"a": TEXT, "b": TEXT},
        {"encoder": {"name": "left", "from": "a"}},
        {"encoder": {"name": "right", "from": "b"}},
        {"attention": {"name": "aligned", "from": "left", "memory": "right"}},
        {"last": {"name": "end", "from": "right"}},
        modules={"encoder": {"layers": encoder}},
        outputs=["aligned", "aligned.weights", "end"],
    )
    texts = {"a": tokens([5, 1, 0, 3]), "b": tokens([2, 7, 3, 0], seed=1)}
    assert_rows(compiled, feed(compiled, **texts), alone(compiled, **texts))


def test_lengths_below_a_window_round_down_on_both_back_ends():
    compiled = network(
        {"x": ragged("T", 2)},
        {"conv": {"filters": 2, "kernel": 5, "stride": 2}},
        {"deconv": {"filters": 2, "kernel": 7, "stride": 2}},
        {"reduce": {"axis": "T", "how": "sum"}},
    )
    rows = numbers(range(7), 2)
    assert_rows(compiled, feed(compiled, x=rows), alone(compiled, 5, x=rows))


@pytest.mark.parametrize(
    ("layer", "code"),
    [
        ({"groupnorm": 2}, "ragged"),
        ({"avgpool": {"kernel": 3, "stride": 2, "ceil": True}}, "ragged"),
        ({"upsample": {"mode": "linear"}}, "ragged"),
        ({"pad": {"amount": 1, "mode": "replicate"}}, "ragged"),
        ({"concat": {"from": ["x", "x"], "axis": "T"}}, "ragged"),
        ({"pad": {"amount": 1, "mode": "reflect"}}, "free-axis"),
        ("flatten", "free-axis"),
        ({"reshape": [-1]}, "free-axis"),
        ({"crop": 2}, "free-axis"),
        ({"split": {"parts": 2, "axis": "T"}}, "free-axis"),
        ({"slice": {"axis": "T", "start": -2}}, "free-axis"),
        ({"conv": {"filters": 2, "kernel": 3, "stride": 2, "pad": "same"}}, "free-axis"),
    ],
)
def test_an_op_that_would_read_the_padding_is_refused(layer, code):
    diagnostic = refusal({"x": ragged("T", 4)}, layer)
    assert diagnostic.code == code
    assert " T" in diagnostic.message
    assert diagnostic.hint
