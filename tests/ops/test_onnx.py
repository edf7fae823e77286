"""Places where PyTorch and ONNX are known to part ways, with exact values, and the saved file."""

import numpy as np
import onnx
import onnxruntime
import pytest

import netc_runtime
from netc.backends.onnx import save_model, saving

from . import references
from .harness import floats, network, normal, onnx_model, refusal


def test_the_opset_and_the_ir_version_are_fixed():
    proto = onnx_model(network([3], "relu")).proto
    assert [(found.domain, found.version) for found in proto.opset_import] == [("", 21)]
    assert proto.ir_version == 10


def test_a_whole_number_from_a_block_is_written_as_a_float():
    layers = [{op: {"eps": "$n"}} for op in ("batchnorm", "layernorm")] + [{"elu": "$n"}]
    net = network([4], "unit", blocks={"unit": {"params": {"n": 2}, "layers": layers}})
    attributes = [found for node in onnx_model(net).proto.graph.node for found in node.attribute]
    assert [found.f for found in attributes if found.name in ("epsilon", "alpha")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"size": 3, "alpha": 1, "over": "sum"}, [0.16667, 0.13333, 0.21429]),
        ({"size": 3, "alpha": 1}, [0.375, 0.35294, 0.5625]),
        ({"size": 2, "alpha": 2}, [0.5, 0.33333, 0.21429]),
    ],
)
def test_lrn_alpha_and_even_windows(options, expected):
    net = network([3, 1, 1], {"lrn": {"beta": 1, "k": 1, **options}})
    net.assert_gives([floats([1, 2, 3], 1, 3, 1, 1)], floats(expected, 1, 3, 1, 1))


@pytest.mark.parametrize(("op", "pooled"), [("maxpool", 4), ("avgpool", 10 / 9)])
def test_ceil_drops_a_window_that_starts_in_the_padding(op, pooled):
    pool = {op: {"kernel": 3, "stride": 3, "pad": 1, "ceil": True, "expect": [1, 1, 1]}}
    weights = {"dense1.weight": [[2]], "dense1.bias": [1]}
    net = network([1, 2, 2], pool, "flatten", {"dense": 1}, weights=weights)
    net.assert_gives([floats([1, 2, 3, 4], 1, 1, 2, 2)], [[2 * pooled + 1]])


def test_an_average_with_ceil_leaves_the_overhang_out_of_its_divisor():
    net = network([1, 4, 4], {"avgpool": {"kernel": 3, "stride": 2, "ceil": True}})
    net.assert_gives([floats(range(1, 17), 1, 1, 4, 4)], floats([6, 7.5, 12, 13.5], 1, 1, 2, 2))


@pytest.mark.parametrize(("pad", "expected"), [(1, [3, 9]), ("same", [6, 7])])
def test_same_with_a_stride_pads_the_end(pad, expected):
    conv = {"conv": {"filters": 1, "kernel": 3, "stride": 2, "pad": pad, "bias": False}}
    net = network([4, 1], conv, weights={"conv1.weight": [[[1, 1, 1]]]})
    net.assert_gives([floats([1, 2, 3, 4], 1, 4, 1)], floats(expected, 1, 2, 1))


@pytest.mark.parametrize(
    "layer",
    [
        {"conv": {"filters": 1, "kernel": 3}},
        {"conv": {"filters": 1, "kernel": 2, "dilation": 2}},
        {"maxpool": {"kernel": 3, "stride": 2}},
        {"avgpool": {"kernel": 3, "stride": 2, "ceil": True}},
        {"medianpool": 3},
    ],
)
def test_an_input_smaller_than_the_window_is_refused(layer):
    found = refusal([1, 5, 2], layer)
    assert (found.code, found.message) == (
        "too-small",
        "a window of 3 does not fit in 2 along axis W",
    )


def test_a_free_axis_shorter_than_the_window_is_refused_when_it_runs():
    net = network(["T", 1], {"maxpool": {"kernel": 3, "stride": 2}})
    with pytest.raises(netc_runtime.Error, match="3"):
        net.onnx(normal(1, 2, 1))


def test_a_transposed_convolution_is_not_shifted():
    options = {"filters": 1, "kernel": 3, "stride": 2, "pad": 1, "output_pad": 1, "bias": False}
    net = network([2, 1], {"deconv": options}, weights={"deconv1.weight": [[[1, 2, 3]]]})
    net.assert_gives([floats([1, 2], 1, 2, 1)], floats([2, 5, 4, 6], 1, 4, 1))


def test_resize_is_by_half_pixels_and_nearest_only_by_whole_factors():
    net = network([2, 1], {"upsample": {"mode": "linear"}})
    net.assert_gives([floats([0, 4], 1, 2, 1)], floats([0, 1, 3, 4], 1, 4, 1))
    assert "whole factors" in refusal([2, 1], {"upsample": {"size": 3}}).message


@pytest.mark.parametrize("channels", [1, 16])
@pytest.mark.parametrize("amount", [1, 4])
@pytest.mark.parametrize(
    ("op", "summarise", "filler"), [("maxpool", np.max, -np.inf), ("avgpool", np.mean, 0)]
)
@pytest.mark.parametrize(("pad", "ceil"), [(0, False), (0, True), (1, True)])
def test_a_zero_border_is_not_merged_into_a_pool(
    channels, amount, op, summarise, filler, pad, ceil
):
    pool = {op: {"kernel": 3, "stride": 2, "pad": pad, "ceil": ceil}}
    net, x = network([channels, 4, 4], {"pad": amount}, pool), -np.abs(normal(1, channels, 4, 4))
    bordered = np.pad(x, [(0, 0), (0, 0), (amount, amount), (amount, amount)])
    expected = references.pool(bordered, summarise, 3, 2, [(pad, pad)] * 2, filler, ceil)
    net.assert_gives([x], expected)


def test_a_border_between_two_transposes():
    x = normal(2, 4, 3)
    network(["T", 3], {"pad": 1}, "relu").assert_gives([x], np.pad(x, [(0,), (1,), (0,)]).clip(0))


def test_noise_is_an_input_and_no_node_draws_its_own():
    """ONNX's seeded random ops would repeat in each session."""
    noise = {"type": "noise", "shape": [3]}
    net = network({"z": noise}, {"corrupt": {"std": 1}}, "dropout", {"rbm": 2})
    graph = onnx_model(net).proto.graph
    assert [found.name for found in graph.input] == ["z"]
    assert {node.op_type for node in graph.node} == {"Gemm", "Sigmoid", "Identity"}


@pytest.mark.parametrize("bad", [-1, 9])
def test_a_token_outside_the_vocabulary_neither_wraps_nor_passes(bad):
    net = network({"x": {"type": "text", "vocab": 9}}, {"embed": 2})
    with pytest.raises(netc_runtime.Error, match=f"the id {bad}; ids run from 0 to 8"):
        net.onnx(np.array([[4, bad]]), np.array([2]))


def run_file(path, x):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": x})[0]


def test_the_saved_file_holds_each_weight_once_under_its_own_name(tmp_path):
    net, path = (
        network([40], {"dense": 40}, {"dense": {"units": 40, "tie": "dense1"}}),
        tmp_path / "m.onnx",
    )
    save_model(onnx_model(net), net.weights, path)
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}
    assert stored.keys() == {"dense1.weight", "dense1.bias", "dense2.bias"}
    assert all(np.array_equal(array, net.weights[name]) for name, array in stored.items())


def test_a_large_model_keeps_its_weights_beside_it(tmp_path, monkeypatch):
    net, x = network([40], {"dense": 30}, {"dense": 2}), normal(2, 40)
    model, folder = onnx_model(net), tmp_path / "first"
    folder.mkdir()

    def save(weights):
        save_model(model, weights, folder / "m.onnx")
        return {path.name: path.stat().st_size for path in folder.iterdir()}

    monkeypatch.setattr(saving, "MOST_INLINE_BYTES", 100)
    other = save({name: -array for name, array in net.weights.items()})
    files = save(net.weights)
    assert save(net.weights) == files
    assert len(files) == 2
    assert files.keys() & other.keys() == {"m.onnx"}
    folder = folder.rename(tmp_path / "moved")
    np.testing.assert_allclose(run_file(folder / "m.onnx", x), net.torch(x)[0], atol=1e-5)
    monkeypatch.undo()
    assert save(net.weights).keys() == {"m.onnx"}
