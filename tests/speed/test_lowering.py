"""int8 and fp16 graphs, against float32 and NumPy."""

import numpy as np
import onnx
import onnxruntime
import pytest

from netc.api.comparing import random_inputs
from netc.passes.speed import half, int8
from netc.passes.speed.ranges import Range
from tests.ops import references
from tests.ops.random_graphs import valid_spec
from tests.support import relative_error

from .programs import draft_of, kinds, loaded, lowered, network, run

IMAGE = {"type": "image", "shape": [3, 16, 16], "mean": [120, 110, 100], "std": 60}
PIXELS = np.random.default_rng(0).integers(256, size=(16, 16, 16, 3), dtype=np.uint8)
CLASSIFIER = network(
    IMAGE,
    {"conv": {"filters": 16, "kernel": 3, "pad": 1, "act": "relu"}},
    {"lrn": {"k": 2, "alpha": 1e-3, "over": "sum"}},
    {"maxpool": {"name": "pool", "kernel": 2}},
    {"conv": {"filters": 16, "kernel": 3, "pad": 1, "reads": "own"}},
    {"batchnorm": {"name": "norm"}},
    {"add": {"from": ["pool", "norm"], "act": "relu6"}},
    {"conv": {"filters": 16, "kernel": 3, "groups": 16, "act": "relu"}},
    "flatten",
    {"dense": {"units": 32, "act": "relu", "dropout": 0.5}},
    {"dense": 4},
    towers=2,
)


def rms_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_int8_is_close_and_a_row_does_not_depend_on_its_batch():
    draft = draft_of(CLASSIFIER)
    model = loaded(draft, lowered(draft, int8, x=PIXELS))
    found = model.run({"x": PIXELS})["dense2"]
    assert 0 < rms_error(found, run(draft, draft.plain, x=PIXELS)) < 0.05
    np.testing.assert_array_equal(model.run({"x": PIXELS[3:4]})["dense2"], found[3:4])


@pytest.mark.parametrize(("method", "bound"), [(int8, 0.03), (half, 1e-3)])
def test_a_strided_first_layer_is_close_in_squares(method, bound):
    conv = {"filters": 8, "kernel": 7, "stride": 2, "pad": 3}
    draft = draft_of(network(IMAGE | {"mean": 110}, {"conv": conv}), "cuda")
    program = lowered(draft, method, x=PIXELS)
    assert program.graph.nodes[0].outputs[0].type.shape == (12, 11, 11)
    assert 0 < rms_error(run(draft, program, x=PIXELS), run(draft, draft.plain, x=PIXELS)) < bound


def test_onnx_runtime_computes_every_layer_in_integers(tmp_path):
    draft = draft_of(CLASSIFIER)
    draft.write(lowered(draft, int8, x=PIXELS), tmp_path / "int8.onnx")
    assert {node.domain for node in onnx.load(tmp_path / "int8.onnx").graph.node} == {""}
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 3
    onnxruntime.InferenceSession(tmp_path / "int8.onnx", options, ["CPUExecutionProvider"])
    fused = [node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node]
    assert (fused.count("QLinearConv"), fused.count("QGemm")) == (3, 2)
    assert not {"DequantizeLinear", "Conv", "Gemm", "Mul", "MatMul", "Add"} & set(fused)


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ([64], {"dense": 8}),
        (["T", 64], {"dense": 8}),
        ([64, 3, 3], {"conv": {"filters": 8, "kernel": 3}}),
        ([64, 3, 3], {"conv": {"filters": 64, "kernel": 3, "groups": 64}}),
    ],
)
def test_the_largest_inputs_and_weights_do_not_saturate(shape, layer):
    arrays = draft_of(network(shape, layer)).plain.arrays
    ones = {name: np.ones_like(array) for name, array in arrays.items()}
    draft = draft_of(network(shape, layer), weights=ones)
    x = np.ones([2, *(3 if size == "T" else size for size in shape)], np.float32)
    taps = next(iter(ones.values()))[0].size
    program = lowered(draft, int8, x=x)
    np.testing.assert_allclose(run(draft, program, x=x), taps + 1, rtol=0.01)
    # A processor with VNNI would hide it: the others add two products in 16 bits.
    (weight,) = (a for a in program.arrays.values() if a.dtype == np.int8 and a.ndim > 1)
    depthwise = weight.shape[:2] == (64, 1)
    assert depthwise or 2 * 255 * int(weight.max()) < 2**15


@pytest.mark.parametrize(
    ("alpha", "size", "integers", "table"),
    [(1e-6, 5, True, False), (1e-4, 5, True, True), (1e-4, 4, True, True), (1, 5, False, False)],
)
def test_lrn_in_integers_keeps_to_its_towers(alpha, size, integers, table):
    identity = {"conv1.weight": np.eye(8, dtype="f")[..., None, None]}
    lrn = {"size": size, "k": 2, "alpha": alpha, "over": "sum"}
    conv = {"conv": {"filters": 8, "kernel": 1, "bias": False, "act": "relu"}}
    draft = draft_of(network([8, 6, 6], conv, {"lrn": lrn}, towers=2), weights=identity)
    x = np.random.default_rng(0).uniform(0, 100, (4, 8, 6, 6)).astype(np.float32)
    program = lowered(draft, int8, x=x)
    assert ("Int8Lrn" in kinds(program)) == integers
    written = {node.op_type for node in draft.model(program.graph).proto.graph.node}
    assert ("GatherElements" in written) == table
    expected = references.by_parts(lambda part: references.lrn(part, size, alpha, 0.75, 2), x, 2)
    assert rms_error(run(draft, program, x=x), expected) < 0.01
    assert not table or rms_error(references.lrn(x, size, alpha, 0.75, 2), expected) > 0.03


def test_a_grid_gives_up_an_outlier_and_holds_zero():
    seen = Range(None)
    numbers = np.random.default_rng(0).standard_normal(1_000_000)
    for batch in np.split(np.append(numbers[1:], 80), 40):
        seen.add(batch)
    assert 10 < seen.grid.highest < 79 and 0 < seen.grid.zero < 255
    assert seen.largest == 80


def test_fp16_is_close_and_half_the_size():
    draft = draft_of(CLASSIFIER)
    program = lowered(draft, half, x=PIXELS)
    assert kinds(program).count("Cast") == 1
    assert {program.arrays[name].dtype.name for name in draft.model(program.graph).weights} == {
        "float16"
    }
    assert 0 < rms_error(run(draft, program, x=PIXELS), run(draft, draft.plain, x=PIXELS)) < 5e-3


def in_true_fp16(draft, program, tmp_path, x):
    """ONNX Runtime's CPU kernels compute in float32, and so would hide an overflow."""
    from onnx.reference import ReferenceEvaluator

    draft.write(program, tmp_path / "half.onnx")
    return ReferenceEvaluator(onnx.load(tmp_path / "half.onnx")).run(None, {"x": x})[0]


def test_lrn_in_fp16_survives_300_squared(tmp_path):
    identity = {"conv1.weight": np.eye(4, dtype="f")[..., None, None]}
    conv = {"conv": {"filters": 4, "kernel": 1, "bias": False}}
    draft = draft_of(network([4, 2, 2], conv, {"lrn": {"over": "sum"}}), weights=identity)
    x = np.full((1, 4, 2, 2), 300, np.float32)
    program = lowered(draft, half, x=x)
    assert "HalfLrn" in kinds(program)
    expected = references.lrn(x, 5, 1e-4, 0.75, 1)
    assert relative_error(in_true_fp16(draft, program, tmp_path, x), expected) < 5e-3


def test_a_layer_that_would_overflow_stays_in_float32(tmp_path):
    large = {
        "dense1.weight": np.full((4, 4), 1e4, "f"),
        "dense2.weight": np.eye(4, dtype="f") / 1e5,
    }
    draft = draft_of(network([4], {"dense": 4}, {"dense": 4}, {"dense": 2}), weights=large)
    x = np.full((1, 4), 3, np.float32)
    program = lowered(draft, half, x=x)
    assert kinds(program) == ["Dense", "Dense", "Cast", "Dense", "Cast"]
    expected = run(draft, draft.plain, x=x)
    assert relative_error(in_true_fp16(draft, program, tmp_path, x), expected) < 5e-3


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize(("method", "tolerance"), [(int8, 0.15), (half, 0.02)])
def test_a_random_graph_stays_close(seed, method, tolerance):
    draft = draft_of(valid_spec(2000 + seed))
    inputs = random_inputs(draft.plain.graph, draft.contract)
    expected = loaded(draft, draft.plain).run(inputs)
    for name, found in loaded(draft, lowered(draft, method, **inputs)).run(inputs).items():
        assert relative_error(found, expected[name]) < tolerance
