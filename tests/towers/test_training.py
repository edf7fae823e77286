"""Whole runs in tower processes, against one process."""

import json
import os
import shutil
import subprocess
import sys
import types

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.torch import load_file

import netc
from netc import kit
from netc.kit import exchange
from netc.kit.towers import check_towers
from netc_runtime import data
from tests.training.projects import load_project, write_pictures, write_spec

from .groups import forked
from .specs import ALEXNET, GAN, MIXED, spec

FOUR_STEPS = {"batch": 4, "examples": 16, "augment": ["mirror"]}  # in each epoch


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return str(write_pictures(tmp_path_factory.mktemp("images")))


def built(home, document):
    netc.build(write_spec(document, home / "net.yaml"), home / "build")
    return home / "build"


def project(folder):
    """What the folder's train.py declares, over the installed kit."""
    tower = types.ModuleType("tower")
    with pytest.MonkeyPatch.context() as patch:
        for name, module in {"tower": tower, "kit.exchange": exchange}.items():
            patch.setitem(sys.modules, name, module)
        if (path := folder / "tower.py").exists():
            exec(compile(path.read_bytes(), path, "exec"), vars(tower))
        return load_project(folder)


def alone(folder, images, **options):
    return kit.train(project(folder), images, device="cpu", cache=False, **options)


def in_towers(folder, images, **options):
    def job(rank, store):
        os.environ.update(RANK=str(rank), WORLD_SIZE="2")
        given = {"towers": ["cpu", "cpu"], "store": store, "cache": False, **options}
        try:
            return kit.train(project(folder), images, **given)
        except data.Error as error:
            return str(error)

    return forked(2, job)[0]


def checkpoint(folder):
    (path,) = folder.glob("runs/*/last.safetensors")
    return load_file(path)


def assert_same_run(folder, reference, tolerance=2e-5):
    found, expected = checkpoint(folder), checkpoint(reference)
    assert any(name.startswith("optimizer/") for name in expected)
    torch.testing.assert_close(found, expected, rtol=tolerance * 10, atol=tolerance)


@pytest.mark.parametrize("text", [ALEXNET, MIXED], ids=["alexnet", "mixed"])
def test_twenty_steps_reach_the_same_weights_in_one_process_and_in_towers(text, images, tmp_path):
    one = built(tmp_path, spec(text, **FOUR_STEPS))
    two = shutil.copytree(one, tmp_path / "two")
    initial = load_file(one / "weights.safetensors")
    expected, found = alone(one, images, epochs=5), in_towers(two, images, epochs=5)
    assert_same_run(two, one)
    final = checkpoint(one)
    assert (
        torch.tensor([(final[name] - x).abs().max() for name, x in initial.items()]).median() > 1e-3
    )
    for key in ("train", "val", "gradients"):
        assert found["kept"][key] == pytest.approx(expected["kept"][key], rel=2e-3)


def test_a_run_goes_on_in_towers_from_one_process_and_back(images, tmp_path):
    one = built(tmp_path, spec(MIXED, batch=4, examples=8))
    turns = shutil.copytree(one, tmp_path / "turns")
    alone(one, images, epochs=3)
    alone(turns, images, epochs=1)
    in_towers(turns, images, epochs=2, resume=True)
    alone(turns, images, epochs=3, resume=True)
    assert_same_run(turns, one)


def test_stages_that_freeze_layers_and_go_back_to_the_best(images, tmp_path):
    stages = [
        {"freeze": ["stem", "wired"], "best": {"min": "loss"}},
        {"optimizer": {"type": "rmsprop", "lr": 1e-4, "eps": 1e-3}, "lr_scale": {"crossed": 0.5}},
    ]
    one = built(tmp_path, spec(MIXED, epochs=1, stages=stages, **FOUR_STEPS))
    two = shutil.copytree(one, tmp_path / "two")
    alone(one, images)
    in_towers(two, images)
    assert_same_run(two, one)


def test_a_gan_takes_its_steps_and_draws_its_samples(images, tmp_path):
    one = built(tmp_path, spec(GAN, epochs=1, **FOUR_STEPS))
    two = shutil.copytree(one, tmp_path / "two")
    alone(one, images)
    in_towers(two, images)
    assert_same_run(two, one)
    first, second = (PIL.Image.open(next(f.glob("runs/*/samples/*.png"))) for f in (one, two))
    assert np.abs(np.asarray(first, int) - np.asarray(second, int)).max() <= 1


def test_a_run_that_diverges_stops_in_every_tower_and_says_so(images, tmp_path):
    document = spec(ALEXNET, optimizer={"type": "sgd", "lr": 1e12}, **FOUR_STEPS)
    assert "the first bad layer is" in in_towers(built(tmp_path, document), images)


def test_what_cannot_train_in_towers_is_refused(tmp_path):
    def refusal(folder, count=2, edited=False):
        with pytest.raises(data.Error) as caught:
            check_towers(project(folder), ["cpu"] * count, edited)
        return str(caught.value)

    folder = built(tmp_path, spec(ALEXNET))
    assert "has 2 towers, and --towers names 1 device" in refusal(folder, 1)
    assert "names 3 devices" in refusal(folder, 3)
    assert "model.py is edited" in refusal(folder, edited=True)
    path = folder / "tower.py"
    path.write_text(path.read_text() + "# A comment is no edit.\n")
    assert check_towers(project(folder), ["cpu"] * 2, False).count == 2
    path.write_text(path.read_text().replace("F.relu", "F.gelu"))
    assert "tower.py is edited" in refusal(folder)
    document = spec(ALEXNET) | {"towers": 1}
    assert "this has none" in refusal(built(tmp_path, document))
    assert not path.read_text().count("F.relu")  # the edited file is the user's, and stays


@pytest.mark.gpu
def test_two_gpus_reach_the_weights_of_one_process(images, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    one = built(tmp_path, spec(MIXED, epochs=5, **FOUR_STEPS))
    two = shutil.copytree(one, tmp_path / "two")
    alone(one, images)
    command = [sys.executable, two / "train.py", "--data", images, "--towers", "cuda:0,cuda:1"]
    subprocess.run(command, check=True, env=os.environ | {"NVIDIA_TF32_OVERRIDE": "0"})
    assert_same_run(two, one, tolerance=1e-3)


def test_check_gives_the_towers_as_json(tmp_path):
    path = write_spec(spec(ALEXNET), tmp_path / "net.yaml")
    command = [sys.executable, "-m", "netc", "check", path, "--json"]
    towers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["towers"]
    size = 4 * 4 * 8 * 5 * 5  # bytes, batch, and what conv3 reads
    assert towers["crossings"][0] == {"layer": "conv3", "forward": size, "backward": size}
    assert towers["memory"][1]["optimizer"] == towers["memory"][1]["weights"]
