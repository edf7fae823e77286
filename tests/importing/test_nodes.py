"""Each kind of node, against ONNX Runtime on the original, and the lines that it becomes."""

import numpy as np
import pytest

import netc
from tests.support import relative_error

from .graphs import Graph, imported_alike, layers, results, row_by_row

IMAGE, X = [1, 4, 8, 8], "input"
FIRST, LAST = {"perm": [0, 3, 1, 2]}, {"perm": [0, 2, 3, 1]}


def pool(op, kernel, **options):
    return lambda g: getattr(g, op)(X, kernel_shape=[kernel] * 2, **options)


def resize(**options):
    return lambda g: g.Resize(X, "", np.float32([1, 1, 2, 2]), **options)


def caffe_batch_norm(g):
    y = g.BatchNormalization(X, *(g.weight(4, low=0.1) for _ in range(4)))
    gain, shift = (g.Unsqueeze(g.weight(4), axes=[1, 2]) for _ in range(2))
    return g.Add(g.Mul(y, gain), shift)


def layer_norm_in_pieces(g):
    centred = g.Sub(X, g.ReduceMean(X, axes=[1]))
    deviation = g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[1]), 1e-5))
    return g.Mul(g.Div(centred, deviation), g.weight(4, 1, 1))


def shuffle(g):
    groups = g.Transpose(g.Reshape(X, [1, 2, 2, 8, 8]), perm=[0, 2, 1, 3, 4])
    return g.Conv(g.Reshape(groups, IMAGE), g.weight(2, 4, 1, 1))


TWO = {"strides": [2, 2]}
CASES = {
    "same": (
        17,
        lambda g: g.Conv(X, g.weight(2, 4, 3, 3), auto_pad="SAME_UPPER", **TWO),
        "pad: same",
    ),
    "lower": (17, lambda g: g.Conv(X, g.weight(2, 4, 2, 2), auto_pad="SAME_LOWER"), "pad: causal"),
    "uneven": (
        17,
        lambda g: g.Conv(X, g.weight(2, 4, 3, 3), pads=[2, 0, 1, 1]),
        "[[2, 1], [0, 1]]",
    ),
    "deconv": (
        17,
        lambda g: g.ConvTranspose(X, g.weight(4, 2, 3, 3), pads=[0, 0, 1, 1], **TWO),
        "pad: same",
    ),
    "deconv auto": (
        17,
        lambda g: g.ConvTranspose(X, g.weight(4, 2, 3, 3), auto_pad="SAME_LOWER", **TWO),
        "output_pad: 1",
    ),
    "caffe pool": (9, pool("MaxPool", 3, pads=[0, 0, 1, 1], **TWO), "ceil: true"),
    "pool before": (17, pool("MaxPool", 3, pads=[2, 2, 0, 0], **TWO), "value: -3e+38"),
    "mean inside": (17, pool("AveragePool", 3, pads=[1] * 4), "count_pad: false"),
    "mean with zeros": (17, pool("AveragePool", 3, pads=[1] * 4, count_include_pad=1), "pad: 1}"),
    "mean same": (17, pool("AveragePool", 2, auto_pad="SAME_UPPER"), "pad: same, count_pad: false"),
    "whole pool": (7, pool("AveragePool", 8), "globalavgpool"),
    "nearest": (17, resize(mode="nearest"), "scale: 2"),
    "corners": (
        17,
        resize(mode="linear", coordinate_transformation_mode="align_corners"),
        "corners: true",
    ),
    "sizes": (11, lambda g: g.Resize(X, *[np.float32([])] * 2, [1, 4, 16, 16]), "scale: 2"),
    "old upsample": (7, lambda g: g.Upsample(X, scales=[1.0, 1.0, 2.0, 3.0]), "scale: [2, 3]"),
    "old pad": (9, lambda g: g.Pad(X, pads=[0, 0, 1, 1] * 2, mode="edge"), "mode: replicate"),
    "old clip": (9, lambda g: g.Clip(X, min=0.0, max=6.0), "relu6"),
    "old slice": (9, lambda g: g.Slice(X, starts=[1], ends=[99], axes=[1]), "start: 1}"),
    "scale": (9, caffe_batch_norm, "batchnorm"),
    "affine": (17, lambda g: g.Sub(g.Mul(X, g.weight(4, 1, 1)), g.weight(4, 1, 1)), "affine"),
    "places": (17, lambda g: g.Add(X, g.weight(1, 4, 1, 8)), "axis: [C, W]"),
    "prelu": (17, lambda g: g.PRelu(X, g.weight(4, 1, 1)), "learned_relu"),
    "formula": (17, lambda g: g.Pow(g.Sub(1.5, g.Mul(X, -2.0)), 2.0), "(1.5 - x * -2) ** 2"),
    "gelu": (17, lambda g: g.Mul(g.Mul(X, g.Add(g.Erf(g.Div(X, 2**0.5)), 1.0)), 0.5), "gelu"),
    "layer norm": (17, layer_norm_in_pieces, "layernorm"),
    "instance norm": (
        17,
        lambda g: g.InstanceNormalization(X, g.weight(4), g.weight(4)),
        "groups: 4",
    ),
    "lrn": (9, lambda g: g.LRN(X, size=3, alpha=0.5), "size: 3, alpha: 0.5"),
    "shuffle": (17, shuffle, "transpose"),
    "gemm": (
        17,
        lambda g: g.Gemm(g.Flatten(X), g.weight(256, 3), g.weight(1, 3), alpha=2.0, beta=0.5),
        "units: 3",
    ),
    "unit length": (17, lambda g: g.Div(X, g.Expand(g.ReduceL2(X, axes=[1]), IMAGE)), "how: sum"),
    "pixel shuffle": (
        17,
        lambda g: g.DepthToSpace(g.Concat(X, g.Neg(X), axis=1), blocksize=2),
        "[2, 16, 16]",
    ),
    "by channel": (
        17,
        lambda g: g.DepthToSpace(g.Concat(X, g.Neg(X), axis=1), blocksize=2, mode="CRD"),
        "[2, 16, 16]",
    ),
    "only a softmax": (17, lambda g: g.LogSoftmax(X, axis=1), "log_softmax"),
    "mixed mean": (17, lambda g: g.Mean(X, g.Sigmoid(X)), "x / 2"),
    "length of nothing": (18, lambda g: g.ReduceL2(X, noop_with_empty_axes=1), "abs"),
    "early layer norm": (13, lambda g: g.LayerNormalization(X, g.weight(8)), "layernorm"),
    "mish": (17, lambda g: g.Mul(X, g.Tanh(g.Softplus(X))), "x * tanh(softplus(x))"),
    "one number": (
        17,
        lambda g: g.Squeeze(g.MatMul(g.Flatten(X), g.weight(256, 1)), [1]),
        "reduce",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_node_gives_the_same_results_as_its_layer(name, tmp_path):
    opset, write, expected = CASES[name]
    write(graph := Graph(IMAGE, opset))
    assert expected in " ".join(layers(imported_alike(graph, tmp_path)))


def keras_model():
    """As tf2onnx writes one: channels last, with Transposes round each op that needs them first."""
    g = Graph(["unk__1", 12, 10, 3], 13, "input_1")

    def conv(x, name, *shape, **options):
        kernel = g.weight(*shape, name=f"model/{name}/Conv2D/ReadVariableOp:0")
        y = g.Transpose(g.Conv(g.Transpose(x, **FIRST), kernel, **options), **LAST)
        return g.Add(y, g.weight(shape[0]))

    x = g.Pad(g.Sub(g.Mul("input_1", 2.0), 1.0), [0, 0, 0, 0, 0, 1, 1, 0])
    x = g.Relu(conv(x, "stem", 4, 3, 3, 3, **TWO))
    x = g.Add(x, conv(x, "branch", 4, 4, 3, 3, pads=[1] * 4))
    gate = g.Reshape(g.ReduceMean(x, axes=[1, 2], keepdims=0), [-1, 1, 1, 4])
    x = g.Mul(x, g.Sigmoid(conv(gate, "gate", 4, 4, 1, 1)))
    kernel = g.weight(120, 5, name="model/dense/MatMul/ReadVariableOp:0")
    g.Softmax(g.Add(g.MatMul(g.Reshape(x, [-1, 120]), kernel), g.weight(5)), out="probs")
    return g


def test_the_transposes_of_a_channels_last_model_cancel(tmp_path):
    path = keras_model().save(tmp_path)
    imported = netc.import_model(path, tmp_path / "out", image=True)
    assert layers(imported) == [
        "pad: [[0, 1], [0, 1]]",
        "conv: {name: stem, filters: 4, kernel: 3, stride: 2, act: relu}",
        "conv: {name: branch, filters: 4, kernel: 3, pad: 1}",
        "add: {name: add1, from: [stem, branch]}",
        "globalavgpool: {keep: true}",
        "conv: {name: gate, filters: 4, kernel: 1, act: sigmoid}",
        "multiply: {from: [add1, gate]}",
        "transpose: [H, W, C]",
        "flatten",
        "dense: {name: dense, units: $label.classes, new: true}",
        "softmax: {name: probs, predicts: label}",
    ]
    assert "shape: [3, 12, 10], mean: 127.5, std: 127.5}" in imported.spec.read_text()
    pixels = np.random.default_rng(0).integers(256, size=(3, 12, 10, 3), dtype=np.uint8)
    (expected,) = row_by_row(path, (pixels / 255).astype(np.float32))
    assert relative_error(results(imported, pixels)[0], expected) < 1e-4


def test_a_channels_last_tensor_stays_as_its_callers_give_it(tmp_path):
    imported = imported_alike(keras_model(), tmp_path)
    assert "shape: [12, 10, 3], axes: [H, W, C]" in imported.spec.read_text()


def test_blue_first_and_a_mean_for_each_colour(tmp_path):
    g = Graph([1, 3, 6, 6])
    g.Conv(X, g.weight(2, 3, 3, 3), pads=[1] * 4)
    path, mean = g.save(tmp_path), [120, 110, 100]
    imported = netc.import_model(path, tmp_path / "out", mean=mean, std=1, bgr=True, resize=8)
    pixels = np.random.default_rng(0).integers(256, size=(2, 6, 6, 3), dtype=np.uint8)
    (expected,) = row_by_row(
        path, np.float32(pixels - np.array(mean))[..., ::-1].transpose(0, 3, 1, 2).copy()
    )
    assert relative_error(results(imported, pixels)[0], expected) < 1e-4


def test_free_sizes_stay_free_unless_the_model_depends_on_them(tmp_path):
    g = Graph(["n", 2, "height", "width"])
    y = g.MaxPool(g.Conv(X, g.weight(3, 2, 3, 3)), kernel_shape=[2, 2], ceil_mode=1, **TWO)
    assert "shape: [2, H, W]" in imported_alike(g, tmp_path).spec.read_text()
    g.Conv(y, g.weight(3, 3, 3, 3), auto_pad="SAME_UPPER", **TWO)
    (other := tmp_path / "other").mkdir()
    with pytest.raises(netc.Error, match=r"(?s)is free.*--shape"):
        imported_alike(g, other, size=15)
    assert [path.name for path in other.iterdir()] == ["net.onnx"]
    imported_alike(g, other, size=15, shape=[2, 15, 15])


def test_a_constant_that_follows_a_free_size_fails_the_check(tmp_path):
    g = Graph(["n", 2, "length"])
    halves = g.Mod(g.Div(g.Gather(g.Shape(X), 2), 4), 2)  # 0 at both 64 and 96
    g.Add(X, g.Cast(halves, to=1))
    with pytest.raises(netc.Error, match=r"(?s)mismatch.*--shape"):
        imported_alike(g, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["net.onnx"]


def test_a_class_for_each_pixel_comes_out_first(tmp_path):
    g = Graph([1, 2, 5, 4])
    g.Softmax(g.Transpose(g.Conv(X, g.weight(3, 2, 1, 1)), **LAST))
    path, x = g.save(tmp_path), np.random.default_rng(0).standard_normal((2, 2, 5, 4), np.float32)
    (found,) = results(netc.import_model(path, tmp_path / "out"), x)
    assert relative_error(found, row_by_row(path, x)[0].transpose(0, 3, 1, 2)) < 1e-5


def test_a_formula_can_follow_an_input_named_x(tmp_path):
    g = Graph([1, 4], name="x")
    g.Mul(g.Tanh(g.Mul("x", 2.0)), 3.0)
    assert "formula: expr1 * 3" in layers(imported_alike(g, tmp_path))[-1]


def test_a_shared_weight_stays_shared_and_every_output_keeps_its_name(tmp_path):
    g = Graph([1, 6])
    weight = g.weight(6, 3, name="code.weight")
    code = g.MatMul(X, weight, out="code")
    g.Gemm(g.Relu(code), weight, transB=1, out="copy")
    imported = imported_alike(g, tmp_path, "copy", "code")
    assert "tie: code.T" in " ".join(layers(imported))
    assert "outputs: [copy, code]" in imported.spec.read_text()
    assert imported.parameters == 18


def test_a_bias_is_not_folded_into_a_layer_that_something_else_reads(tmp_path):
    g = Graph(IMAGE)
    y = g.Transpose(g.Conv(X, g.weight(4, 4, 1, 1)), **LAST)
    g.Sub(g.Mul(y, g.weight(4)), y)
    assert any(line.startswith("affine") for line in layers(imported_alike(g, tmp_path)))
