"""Every spec in specs/."""

import numpy as np
import pytest
import torch
import torchvision

import netc
from netc.passes import function_hash, inline, weights_of
from tests.support import SPECS, Compiled, compile_document

ALL = sorted(SPECS.glob("*.yaml"))
COUNTS = {
    "alexnet": 60_965_224,
    "alexnet_paper": 60_965_224,
    "alexnet_caffe": 60_965_224,
    "alexnet_torchvision": 61_100_840,
    "alexnet_keras": 50_844_008,
    "alexnet_sixth": 60_965_224 + 256 * 256 * 9 + 256,
    "mnist_cnn": 3_274_634,
    "ensemble": 3 * 3_274_634,
    "resnet18": 11_689_512,
    "resnet50": 25_557_032,
    "vgg": 138_357_544,
    "mobilenet_v2": 3_504_872,
    "xor": 9,
}


@pytest.mark.parametrize("spec", ALL, ids=lambda path: path.stem)
def test_checks_without_a_warning_and_says_what_it_is(spec):
    assert [r for r in netc.check(spec).remarks if r.severity != "note"] == []
    assert spec.read_text().startswith("# ")


@pytest.mark.parametrize(("name", "count"), COUNTS.items())
def test_parameter_count(name, count):
    assert netc.check(SPECS / f"{name}.yaml").parameters == count


def test_alexnets_layers_have_the_papers_shapes_and_counts():
    rows = {row.name: row for row in netc.check(SPECS / "alexnet.yaml").layers if row.parameters}
    assert {name: (row.shape, row.parameters) for name, row in rows.items()} == {
        "conv1": ([96, 55, 55], 34_944),
        "conv2": ([256, 27, 27], 307_456),
        "conv3": ([384, 13, 13], 885_120),
        "conv4": ([384, 13, 13], 663_936),
        "conv5": ([256, 13, 13], 442_624),
        "fc6": ([4096], 37_752_832),
        "fc7": ([4096], 16_781_312),
        "fc8": ([1000], 4_097_000),
    }


def test_alexnet_with_every_layer_reading_both_towers():
    overrides = [f"layers.conv{n}.reads=all" for n in (2, 4, 5)]
    assert netc.check(SPECS / "alexnet.yaml", overrides=overrides).parameters == 62_378_344


def test_the_papers_recipe():
    network = compile_document(SPECS / "alexnet_paper.yaml")
    starts = {name: weight.start for name, weight in weights_of(inline(network.graph)).items()}
    assert {(s.kind, s.scale) for name, s in starts.items() if name.endswith("weight")} == {
        ("normal", 0.01)
    }
    biases = {name.split(".")[0]: s.scale for name, s in starts.items() if name.endswith("bias")}
    assert [name for name, value in biases.items() if value == 1] == [
        "conv2",
        "conv4",
        "conv5",
        "fc6",
        "fc7",
    ]
    assert set(biases.values()) == {0, 1}
    settings = network.stages[0].settings
    assert settings["batch"] == 128
    assert settings["optimizer"] == ("SGD", {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4})
    assert settings["schedule"][0] == "Plateau"


def test_windows_that_do_not_tile_are_noted():
    rows = {row.name: row for row in netc.check(SPECS / "alexnet_keras.yaml").layers}
    assert rows["conv1"].remark == rows["maxpool1"].remark == "drops 1 row and 1 column"
    assert rows["conv2"].remark == ""


def test_resnet18_is_short_and_has_one_block_class():
    assert len((SPECS / "resnet18.yaml").read_text().splitlines()) < 40
    compiled = Compiled(SPECS / "resnet18.yaml")
    kinds = {type(module) for module in compiled.model.modules()}
    own = {kind.__name__ for kind in kinds if not kind.__module__.startswith("torch")}
    assert own == {"ResNet18", "Basic", "ScalePixels"}


@pytest.mark.parametrize(
    ("name", "build", "size", "same_names"),
    [
        ("alexnet_torchvision", torchvision.models.alexnet, 224, True),
        ("resnet18", torchvision.models.resnet18, 64, True),
        ("resnet50", torchvision.models.resnet50, 64, True),
        ("mobilenet_v2", torchvision.models.mobilenet_v2, 64, False),
    ],
)
def test_matches_torchvision(name, build, size, same_names):
    compiled = Compiled(
        SPECS / f"{name}.yaml", overrides=[f"inputs.image.shape=[3, {size}, {size}]"]
    )
    with torch.device("meta"):
        theirs = build().eval()
    names = list(compiled.weights) if same_names else list(theirs.state_dict())
    state = dict(zip(names, map(torch.from_numpy, compiled.weights.values()), strict=True))
    theirs.load_state_dict(state, assign=True)
    (pixels,) = compiled.sample(batch=2)
    scaled = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        expected = theirs(torch.from_numpy(scaled.astype(np.float32)).permute(0, 3, 1, 2))
    compiled.assert_gives([pixels], expected)


def test_vgg_convolutions_match_torchvision():
    small = ["inputs.image.shape=[3, 32, 32]", "layers.fc6.units=8", "layers.fc7.units=8"]
    compiled = Compiled(SPECS / "vgg.yaml", overrides=[*small, "outputs=[maxpool5]"])
    with torch.device("meta"):
        theirs = torchvision.models.vgg16().features
    state = dict(
        zip(theirs.state_dict(), map(torch.from_numpy, compiled.weights.values()), strict=False)
    )
    theirs.load_state_dict(state, assign=True)
    (pixels,) = compiled.sample()
    with torch.no_grad():
        expected = theirs(compiled.model.image_scale(torch.from_numpy(pixels)))
    compiled.assert_gives([pixels], expected)


@pytest.mark.parametrize("name", ["mnist_cnn", "unet", "regression", "ensemble", "finetune", "xor"])
def test_back_ends_agree(name):
    from_data = {
        "regression": ["inputs.features.shape=[3]", "inputs.district.classes=4"],
        "finetune": ["inputs.label.classes=3"],
    }
    Compiled(SPECS / f"{name}.yaml", overrides=from_data.get(name, ())).assert_agree()


def test_the_hash_that_stored_weights_carry_never_changes():
    """If this fails, every user's trained weights would be refused: mend the code, not the test."""
    hashes = {
        name: function_hash(inline(compile_document(SPECS / f"{name}.yaml").graph))
        for name in ("alexnet", "resnet18", "unet", "regression", "xor")
    }
    assert hashes == {
        "alexnet": "6a74e0cfb52cb426",
        "resnet18": "6167741ffd9c879e",
        "unet": "e2ed287bd6429f50",
        "regression": "b0167770f475ef3d",
        "xor": "5398133db2c728cb",
    }


@pytest.mark.parametrize(
    ("name", "stored"),
    {
        "text_cnn": "b37b46d46f099fd0",
        "gnmt": "78395744dbbe5f5f",
        "gpt": "9cba9dfe054ec5ee",
        "frames": "2bb92dd4b79df2f2",
        "dbn": "354faae6db9543b8",
        "vae": "5818ae57e42f4196",
        "pixelrnn": "cbef4d7f81748104",
    }.items(),
)
def test_nor_does_that_of_a_sequence_or_generative_network(name, stored):
    assert function_hash(inline(compile_document(SPECS / f"{name}.yaml").graph)) == stored
