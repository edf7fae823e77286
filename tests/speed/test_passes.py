"""Each pass that keeps float32, against NumPy or against the graph without it."""

import numpy as np
import pytest

from netc.api.comparing import random_inputs
from netc.passes.speed import TARGETS, apply, folding
from netc.passes.speed.sparse import skip_zeros
from netc.passes.speed.squares import in_squares
from netc.passes.speed.tables import tabulate_embeddings
from netc.passes.speed.winograd import as_winograd, matrices, winograd
from tests.ops import references
from tests.ops.random_graphs import valid_spec
from tests.sequences.stacks import stack
from tests.support import SPECS, relative_error

from .programs import draft_of, kinds, loaded, network, run

IMAGE = {"type": "image", "shape": [3, 9, 8], "mean": [120, 110, 90], "std": [50, 60, 70]}
PIXELS = np.random.default_rng(0).integers(256, size=(3, 9, 8, 3), dtype=np.uint8)


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


@pytest.mark.parametrize(("tile", "taps"), [(2, 3), (4, 3), (5, 3), (4, 5)])
def test_winograds_matrices_correlate(tile, taps):
    a, g, b = matrices(tile, taps)
    x, w = normal(tile + taps - 1).astype(float), normal(taps).astype(float)
    np.testing.assert_allclose(a @ (g @ w * (b @ x)), np.correlate(x, w), atol=1e-12)


@pytest.mark.parametrize("seed", range(16))
def test_winograd_equals_a_convolution_in_loops(seed):
    random = np.random.default_rng(seed)
    taps, *tiles = [(3, 2), (3, 4), (5, 4), (3, 4, 5), (3, 2, 4)][seed % 5]
    groups, pads = int(random.choice([1, 2])), random.integers(taps, size=2).tolist()
    size = random.integers(taps, 30, size=2).tolist()
    options = {"filters": 6, "kernel": taps, "pad": pads, "groups": groups, "bias": seed % 4 > 0}
    draft = draft_of(network([4, *size], {"conv": options}))
    program = draft.plain.rewritten(lambda node: [as_winograd(draft.plain, node, *tiles)])
    model, arrays = loaded(draft, program), draft.plain.arrays
    bias = arrays.get("conv1.bias", np.zeros(6))
    for batch in (1, 5):
        x = normal(batch, 4, *size)
        expected = references.conv(
            x, arrays["conv1.weight"], bias, pads=[(p, p) for p in pads], groups=groups
        )
        assert relative_error(model.run({"x": x})["conv1"], expected) < 2e-5


@pytest.mark.parametrize(
    ("shape", "options", "used"),
    [
        ([128, 28, 28], {}, True),
        ([3, 28, 28], {}, False),
        ([128, 28, 28], {"stride": 2}, False),
        ([128, 28, 28], {"dilation": 2}, False),
        ([128, 28, 28], {"groups": 128}, False),
        ([128, 28, 28], {"kernel": [3, 5]}, False),
        ([128, "H", 28], {}, False),
    ],
)
def test_winograd_is_used_only_where_it_applies_and_pays(shape, options, used):
    draft = draft_of(network(shape, {"conv": {"filters": 128, "kernel": 3, **options}}))
    assert kinds(winograd(draft.plain)) == ["WinogradConv" if used else "Conv"]


@pytest.mark.parametrize("in_use", [0, 1, 7, 9, 40, 100])
@pytest.mark.parametrize("batch", [1, 3])
def test_skipping_zeros_gives_the_dense_product(in_use, batch):
    draft = draft_of(network([100], "relu", {"dense": 5}))
    program, arrays = skip_zeros(draft.plain, least_bytes=0), draft.plain.arrays
    assert kinds(program) == ["Relu", "SparseDense"]
    x = -np.ones((batch, 100), np.float32)
    columns = np.random.default_rng(0).permutation(100)[:in_use]
    x[:, columns] = normal(batch, in_use) + (batch == 1) * 9
    expected = x.clip(0) @ arrays["dense1.weight"].T + arrays["dense1.bias"]
    assert relative_error(run(draft, program, x=x), expected) < 1e-5


def test_zeros_are_not_skipped_where_inputs_can_cancel():
    draft = draft_of(network([100], "tanh", {"dense": 5}))
    assert "SparseDense" not in kinds(skip_zeros(draft.plain, least_bytes=0))


@pytest.mark.parametrize(
    "options", [{}, {"pad": 2}, {"pad": "causal", "dilation": 2}, {"stride": 2, "pad": 1}]
)
def test_a_table_of_tokens_equals_each_rows_own_convolution(options):
    conv = {"conv": {"filters": 4, "kernel": 3, **options}}
    draft = draft_of(network({"type": "text", "vocab": 11}, {"embed": 5}, conv, "globalavgpool"))
    program = tabulate_embeddings(draft.plain)
    assert "TabledConv" in kinds(program) and "Embed" not in kinds(program)
    ids, lengths = np.random.default_rng(0).integers(11, size=(3, 9)), np.array([9, 5, 3])
    found = run(draft, program, x=ids, x_lengths=lengths)
    for row, length in enumerate(lengths):
        own = run(draft, draft.plain, x=ids[row : row + 1, :length], x_lengths=length[None])
        assert relative_error(found[row], own[0]) < 1e-5


@pytest.mark.parametrize("pad", [0, 1])
def test_folded_scaling_still_pads_with_the_mean(pad):
    draft = draft_of(network(IMAGE, {"conv": {"filters": 4, "kernel": 3, "pad": pad}}))
    program, arrays = folding.fold_scaling(draft.plain), draft.plain.arrays
    written = [node.op_type for node in draft.model(program.graph).proto.graph.node]
    assert "Mul" not in written and ("Sub" in written) == bool(pad)
    scaled = ((PIXELS - IMAGE["mean"]) / IMAGE["std"]).transpose(0, 3, 1, 2)
    weights = arrays["conv1.weight"], arrays["conv1.bias"]
    expected = references.conv(scaled, *weights, pads=[(pad, pad)] * 2)
    assert relative_error(run(draft, program, x=PIXELS), expected) < 1e-5


@pytest.mark.parametrize("seed", range(12))
def test_a_convolution_in_squares_equals_one_in_loops(seed):
    random = np.random.default_rng(seed)
    kernel, stride = [(11, 4), (7, 2), (4, 2), (4, 4), ([6, 3], 3), (2, 2)][seed % 6]
    size, pads = random.integers(11, 24, size=2).tolist(), random.integers(4, size=2).tolist()
    options = {"filters": 4, "kernel": kernel, "stride": stride, "pad": pads, "bias": seed > 2}
    draft = draft_of(network(IMAGE | {"shape": [3, *size]}, {"conv": options}))
    program, arrays = in_squares(draft.simplified()), draft.plain.arrays
    assert kinds(program) == ["Squares", "Conv"]
    pixels = random.integers(256, size=(2, *size, 3), dtype=np.uint8)
    scaled = ((pixels - IMAGE["mean"]) / IMAGE["std"]).transpose(0, 3, 1, 2)
    weights = arrays["conv1.weight"], arrays.get("conv1.bias", np.zeros(4))
    expected = references.conv(scaled, *weights, stride, pads=[(p, p) for p in pads])
    assert relative_error(run(draft, program, x=pixels), expected) < 1e-5


@pytest.mark.parametrize("options", [{"stride": 1}, {"kernel": 3}, {"dilation": 2}, {"groups": 3}])
def test_squares_are_not_used_where_they_would_add_work(options):
    conv = {"filters": 3, "kernel": 4, "stride": 2, **options}
    assert "Squares" not in kinds(in_squares(draft_of(network(IMAGE, {"conv": conv})).simplified()))


def test_a_shared_convolution_is_folded_with_each_of_its_norms():
    layers = [
        *({"shared": {"from": "x"}}, {"batchnorm": {"name": "a"}}),
        *({"shared": {"from": "x"}}, {"batchnorm": {"name": "b"}}),
        {"shared": {"name": "read_twice", "from": "x"}},
        {"batchnorm": {"name": "c"}},
        {"concat": {"from": ["a", "b", "c", "read_twice"]}},
    ]
    shared = [{"conv": {"filters": 2, "kernel": 1, "bias": False}}]
    draft = draft_of(network([3, 4, 4], *layers, modules={"shared": shared}))
    program, x = folding.fold_batchnorm(draft.plain), normal(2, 3, 4, 4)
    assert kinds(program).count("BatchNorm") == 1
    assert relative_error(run(draft, program, x=x), run(draft, draft.plain, x=x)) < 1e-5


def test_relu_moves_after_the_pool():
    draft = draft_of(network([2, 5, 5], "relu", {"maxpool": {"kernel": 3, "pad": 1}}))
    program, x = folding.relu_after_pool(draft.plain), normal(2, 2, 5, 5) - 1
    assert kinds(program) == ["MaxPool", "Relu"]
    np.testing.assert_array_equal(run(draft, program, x=x), run(draft, draft.plain, x=x))


def assert_targets_agree(document):
    draft = draft_of(document)
    inputs = random_inputs(draft.plain.graph, draft.contract)
    expected = loaded(draft, draft.plain).run(inputs)
    for name in ("cpu", "cuda"):
        program = apply([*TARGETS[name].simplify, *TARGETS[name].specialise], draft.plain)
        for key, found in loaded(draft, program).run(inputs).items():
            assert relative_error(found, expected[key]) < 1e-4


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graph_is_the_same_for_every_target(seed):
    assert_targets_agree(valid_spec(1000 + seed))


@pytest.mark.parametrize("seed", range(10))
def test_a_random_ragged_stack_is_the_same_for_every_target(seed):
    assert_targets_agree(stack(seed))


def test_resnet_is_the_same_for_every_target():
    assert_targets_agree(SPECS / "resnet18.yaml")
