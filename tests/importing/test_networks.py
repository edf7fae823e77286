"""Whole networks: PyTorch's, the Caffe-era graphs of the onnx package, and netc's own."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from torch import nn
from torchvision import models
from torchvision.models.efficientnet import MBConvConfig
from torchvision.models.googlenet import Inception

import netc
from tests.ops.random_graphs import valid_spec
from tests.support import SPECS, Compiled, relative_error

from .graphs import Graph, layers, results
from .lrn_exports import OPTIONS
from .roundtrip import exported, round_trip

HERE = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the TorchScript exporter


@pytest.mark.parametrize(
    "form", ["dynamo_fixed", "dynamo_free", "torchscript_fixed", "torchscript_free"]
)
def test_pytorchs_pieces_become_one_lrn(form, tmp_path):
    imported = netc.import_model(HERE / f"lrn_{form}.onnx", tmp_path / "out")
    (line,) = layers(imported)
    assert line.startswith("lrn: ")
    assert line.endswith("alpha: 0.3, k: 2}")
    x = 20 * torch.randn(3, 8, 5, 4, generator=torch.Generator().manual_seed(0))
    expected = nn.functional.local_response_norm(x, **OPTIONS)
    assert relative_error(results(imported, x.numpy())[0], expected) < 1e-5


def pooled(width, *parts):
    return nn.Sequential(*parts, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 5))


SMALL = {
    "resnet": lambda: pooled(8, nn.Conv2d(3, 8, 3), models.resnet.Bottleneck(8, 2)),
    "googlenet": lambda: pooled(16, nn.MaxPool2d(3, 2, ceil_mode=True), Inception(3, *[4] * 6)),
    "densenet": lambda: models.DenseNet(4, (2, 1), 8, num_classes=5),
    "mobilenet": lambda: models.MobileNetV2(5, 0.25, [[2, 32, 2, 2]]),
    "efficientnet": lambda: models.EfficientNet(
        [MBConvConfig(2, 3, 2, 8, 8, 2)], 0.2, num_classes=5
    ),
}


@pytest.mark.parametrize("name", SMALL)
@torch.no_grad()
def test_torchvisions_blocks(name, tmp_path):
    torch.manual_seed(0)
    model, x = SMALL[name](), torch.randn(8, 3, 32, 32) * torch.rand(8, 3, 1, 1) * 3
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
            module.weight.uniform_(0.5, 1.5)
            module.bias.normal_(0, 0.3)
    model(x)
    torch.onnx.export(model.eval(), (x[:1],), tmp_path / "net.onnx", dynamo=False)
    imported, expected = netc.import_model(tmp_path / "net.onnx", tmp_path / "out"), model(x)
    assert relative_error(expected[1], expected[0]) > 0.01
    assert relative_error(results(imported, x.numpy())[0], expected) < 1e-4
    assert not any(line.startswith(("relu", "silu", "reshape")) for line in layers(imported))
    assert "predicts: label" in layers(imported)[-1]


def test_a_caffe_era_graph_keeps_its_layers_names(tmp_path):
    path = Path(onnx.__file__).parent / "backend/test/data/light/light_squeezenet.onnx"
    found = layers(netc.import_model(path, tmp_path / "out"))
    assert "concat: {from: [fire9_expand1x1, fire9_expand3x3], dropout: 0.5}" in found
    assert found[-2:] == ["globalavgpool", "softmax: {name: softmaxout_1, predicts: label}"]


NARROW_ALEXNET = [
    *(f"layers.conv{n}.filters=12" for n in range(1, 6)),
    *("layers.fc6.units=8", "layers.fc7.units=8", "layers.conv1.expect=null", "classes=5"),
    *("inputs.image.shape=[3, 67, 67]", "entries=null", "defaults.lrn.alpha=0.5"),
]


def test_alexnet_comes_back_with_its_towers(tmp_path):
    imported = round_trip(exported(SPECS / "alexnet.yaml", tmp_path, NARROW_ALEXNET), tmp_path)
    assert "towers: 2" in imported.spec.read_text()
    assert "resize: 256" in imported.spec.read_text()
    assert layers(imported)[:4] == [
        "conv: {name: conv1, filters: 12, kernel: 11, stride: 4, pad: 2}",
        "lrn: {alpha: 0.5, k: 2, over: sum}",
        "maxpool: {kernel: 3, stride: 2}",
        "conv: {name: conv2, filters: 12, kernel: 5, pad: 2, reads: own}",
    ]


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("xor", []),
        ("regression", ["inputs.features.shape=[3]"]),
        ("vae", ["width=8"]),
        ("gan", ["width=4"]),
        ("binary_codes", []),
        ("unet", ["size=16", "width=2"]),
        ("text_cnn", ["size=6", "filters=4", "inputs.text.vocab=30"]),
    ],
)
def test_our_specs_survive_export_and_import(name, overrides, tmp_path):
    round_trip(exported(SPECS / f"{name}.yaml", tmp_path, overrides), tmp_path)


def test_a_random_graph_is_imported_rightly_or_refused(tmp_path):
    codes = []
    for seed in range(6):
        (folder := tmp_path / str(seed)).mkdir()
        try:
            round_trip(exported(valid_spec(seed), folder), folder)
        except netc.Error as failure:
            codes.append(failure.diagnostics[0].code)
    assert set(codes) <= {"unsupported-op"}
    assert len(codes) < 4


def test_an_import_keeps_its_head_for_its_own_classes_and_drops_it_for_others(tmp_path):
    g = Graph([1, 3, 8, 8])
    y = g.Relu(g.Conv("input", g.weight(4, 3, 3, 3, name="stem.weight")))
    g.Gemm(g.Flatten(g.GlobalAveragePool(y)), g.weight(4, 3, name="head.weight"))
    imported = netc.import_model(g.save(tmp_path), tmp_path / "out", image=True, labels=[*"abc"])
    before = load_file(imported.folder / "weights.safetensors")
    Compiled(imported.spec, before).assert_agree()
    for label in ("dark", "light"):
        (folder := tmp_path / "photos" / label).mkdir(parents=True)
        for index in range(6):
            Image.new("RGB", (9, 9), (index, 0, 0)).save(folder / f"{index}.png")
    for data, classes in ((None, 3), (tmp_path / "photos", 2)):
        built = netc.build(
            imported.spec, tmp_path / str(classes), weights=imported.folder, data=data
        )
        after = load_file(built.folder / "weights.safetensors")
        assert np.array_equal(after["stem.weight"], before["stem.weight"])
        assert len(after["head.weight"]) == classes
        assert np.array_equal(after["head.weight"], before["head.weight"]) == (classes == 3)
