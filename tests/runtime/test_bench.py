import itertools
import json
from types import SimpleNamespace

import onnx
import pytest

import netc
from netc_runtime.benchmarking.profiling import gpu_megabytes, layer_times, nodes_by_name
from tests.commands.test_generating import call
from tests.training.projects import refusal

from . import models, networks
from .networks import Exported
from .test_gpu import MISSING

FOREIGN = """(float[N,?,width] x, int64[N] ids) => (float[N,?,width] y, int64[N] z) {
    [rectify] y = Relu(x)
    z = Neg(ids)
}"""
CONVOLUTIONS = networks.spec(
    {"image": networks.GREY, "kind": networks.KIND},
    [
        {"conv": {"name": "first_conv", "filters": 16, "kernel": 3}},
        "batchnorm",
        "relu",
        "flatten",
        {"dense": {"name": "hidden", "units": 4, "act": "relu"}},
        {"dense": {"name": "out", "units": 2, "predicts": "kind"}},
    ],
)


def kernel(name, op, microseconds, **more):
    arguments = {"op_name": op, "provider": "CPUExecutionProvider", **more}
    return {"cat": "Node", "name": f"{name}_kernel_time", "dur": microseconds, "args": arguments}


@pytest.mark.parametrize(
    ("document", "entry", "layer"),
    [
        (CONVOLUTIONS, None, "first_conv"),
        (networks.CLASSIFIER, None, "windows"),
        (networks.TRANSLATOR, "beam", "context"),
        (networks.TRANSLATOR, "forced", "encoder"),
        (networks.WRITER, "write", "logits"),
        (networks.PAINTER, "sample", "logits"),
        (networks.CONDITIONAL, None, "wish"),
    ],
)
def test_every_kind_of_file(tmp_path, document, entry, layer):
    path = Exported(tmp_path, document, entry).path
    found = netc.bench(path, batch=[3, 1], seconds=0, threads=1, device="cpu")
    assert [timing.batch for timing in found.batches] == [1, 3]
    for timing in found.batches:
        assert {shape[0] for shape in timing.outputs.values()} == {timing.batch}
        shares = {found.name: found.share for found in timing.layers}
        assert layer in shares and sum(shares.values()) == pytest.approx(1)
        assert not [name for name in shares if "/" in name or ":" in name or " " in name]


def test_the_figures_follow_from_the_clock(tmp_path, monkeypatch):
    ticks = itertools.count()  # each reading takes 1/8 s, so each run does
    clock = SimpleNamespace(perf_counter=lambda: next(ticks) / 8)
    monkeypatch.setattr("netc_runtime.benchmarking.time", clock)
    path = models.save(tmp_path / "a.onnx", models.FLATTEN)
    (timing,) = netc.bench(path, batch=4, seconds=3, layers=False, device="cpu").batches
    assert set(timing.latency_ms.values()) == {125} and timing.examples_per_second == 32
    assert timing.runs > 3 and not timing.layers


def test_renamed_nodes_count_once_for_their_layers(tmp_path):
    graph = """(float[N] x) => (float[N] y) {
        a = Conv(x, x)
        b = BatchNormalization(a, x, x, x, x)
        c = Gemm(b, x)
        y = Shape(c)
    }"""
    model = onnx.load(models.save(tmp_path / "a.onnx", graph))
    names = ["conv_1/Conv", "norm/BatchNormalization", "fc/Gemm", "shape:fc/Shape#2"]
    for node, name in zip(model.graph.node, names, strict=True):
        node.name = name
    onnx.save(model, tmp_path / "a.onnx")
    run = [
        kernel("b_nchwc", "Conv", 1000),
        kernel("b_bn_nchwc_token_3", "Conv", 2000),
        kernel("ReorderOutput_token_22", "ReorderOutput", 500),
        kernel("fused fc/Gemm", "FusedGemm", 3000),
        kernel("fc/Gemm/MatMulAddFusion", "Gemm", 1000),
        kernel("shape:fc/Shape#2", "Shape", 500),
        kernel("fc/Loop", "Loop", 4600),
        {"cat": "Session", "name": "model_run"},
    ]
    events = [kernel("b_nchwc", "Conv", 99_000), *run * 3, kernel("b_nchwc", "Conv", 99_000)]
    found = layer_times(events, nodes_by_name(tmp_path / "a.onnx", from_spec=True))
    assert [(layer.name, layer.milliseconds, layer.share) for layer in found] == [
        ("conv_1", 1, 1 / 8),
        ("norm", 2, 2 / 8),
        ("(ReorderOutput)", 0.5, 0.5 / 8),
        ("fc", 4.5, 4.5 / 8),
    ]


def test_gpu_memory_leaves_out_the_hosts():
    host = kernel("a", "Shape", 1, mem_arena_held="9000000")
    gpu = kernel("b", "Conv", 1, mem_arena_held="2000000", provider="CUDAExecutionProvider")
    assert (gpu_megabytes([host, gpu]), gpu_megabytes([host])) == (2, None)


@pytest.mark.gpu
@pytest.mark.skipif(bool(MISSING), reason=f"no GPU: {MISSING}")
def test_on_a_gpu(tmp_path):
    path = Exported(tmp_path, CONVOLUTIONS).path
    (timing,) = netc.bench(path, seconds=0, device="cuda").batches
    assert "first_conv" in [layer.name for layer in timing.layers] and timing.gpu_memory_mb


def test_the_command_on_a_file_that_netc_did_not_write(tmp_path):
    line = ["bench", models.save(tmp_path / "a.onnx", FOREIGN), "--seconds", 0, "--device", "cpu"]
    found = json.loads(call(*line, "--batch", "2,5", "--size", "x.1=3", "--json").stdout)
    assert found["batches"][1]["inputs"] == {"x": [5, 3, 32], "ids": [5]}
    assert {layer["name"] for layer in found["batches"][0]["layers"]} == {"rectify", "(Neg)"}
    text = call(*line, "--size", "width=7").stdout
    assert "x [1, 32, 7]" in text and "p99 ms" in text and "\nrectify" in text
    for wrong in (["--batch", "many"], ["--size", "width"]):
        assert wrong[0] in call(*line, *wrong, status=2).stderr


def test_a_fixed_batch_is_the_default_and_the_only_one(tmp_path):
    path = models.save(tmp_path / "a.onnx", "(float[4,2] x) => (float[4,2] y) { y = Relu(x) }")
    assert netc.bench(path, seconds=0, layers=False).batches[0].batch == 4
    assert "fixed at 4" in refusal(netc.bench, path, batch=1).message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch": 0}, "batch size"),
        ({"seconds": float("nan")}, "`seconds`"),
        ({"sizes": {"widht": 3}}, "did you mean `width`"),
        ({"sizes": {"N": 3}}, "--batch"),
        ({"sizes": {"width": 0}}, "1 or more"),
        ({"max_length": 3}, "`max_length`"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, words):
    found = refusal(netc.bench, models.save(tmp_path / "a.onnx", FOREIGN), **options)
    assert found.code == "bad-option" and words in f"{found.message} {found.hint}"
