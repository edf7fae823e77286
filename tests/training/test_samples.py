"""Training on images without labels, and the grid of samples that each epoch saves."""

from dataclasses import replace

import numpy as np
import PIL.Image
import pytest
import torch

from netc import kit
from netc_runtime import data
from tests.generative.models import masked, pixel_model
from tests.support import Compiled

from .projects import Project, load_project, same, write_pictures

IMAGE = {"type": "image", "shape": [3, 4, 3]}
NOISE = {"type": "noise", "shape": [2]}


def drawing(**train):
    layers = [
        {"dense": {"name": "out", "from": "z", "units": 36, "dropout": 0.2}},
        "batchnorm",
        {"reshape": {"name": "picture", "shape": [3, 4, 3], "predicts": "image"}},
    ]
    train = {"epochs": 2, "batch": 6, "loss": "mse(picture, image)", **train}
    inputs = {"image": IMAGE | {"mean": 127.5, "std": 127.5}, "z": NOISE}
    return {"name": "Net", "inputs": inputs, "layers": layers, "train": train}


def pixels(**train):
    entries = {"sample": {"generate": "image"}}
    document = pixel_model(masked(6, 3, act="relu"), colours=3, levels=4)
    return document | {"entries": entries, "train": {"epochs": 2, "batch": 6, **train}}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("pictures"))


def grids(project):
    paths = sorted((project.folder / "runs/1/samples").iterdir())
    return {path.name: np.asarray(PIL.Image.open(path)) for path in paths}


@pytest.mark.parametrize("document", [drawing(), pixels()], ids=["noise", "pixels"])
def test_each_epoch_saves_a_grid_which_does_not_change_the_run(tmp_path, pictures, document):
    project = Project(tmp_path, document).train(pictures)
    weights = project.weights()
    assert list(grids(project)) == ["epoch001.png", "epoch002.png"]
    kit.train(replace(load_project(project.folder), samples=None), str(pictures), device="cpu")
    assert not (project.folder / "runs/2/samples").exists()
    assert same(project.weights(), weights)


def test_a_grid_shows_what_the_weights_make_of_fixed_noise(tmp_path, pictures):
    document = drawing(stages=[{}, {}], epochs=1)
    project = Project(tmp_path, document).train(pictures)
    weights = {k: v for k, v in project.weights().items() if v.is_floating_point()}
    noise = np.random.default_rng(0).standard_normal((64, 2), np.float32)
    images = Compiled(document, weights).onnx(noise)[0].transpose(0, 2, 3, 1)
    found = grids(project)
    assert list(found) == ["stage1_epoch001.png", "stage2_epoch001.png"]
    expected = data.grid((images * 127.5 + 127.5).clip(0, 255))
    np.testing.assert_allclose(found["stage2_epoch001.png"], expected, atol=1)


def test_a_pixel_models_loss_is_the_negative_log_likelihood_in_nats(tmp_path, pictures):
    document = pixels(epochs=1, metrics={"each": "cross_entropy(logits, image)"})
    project = Project(tmp_path, document).train(pictures)
    field = data.Image("image", shape=(3, 4, 3))
    images = np.stack([field.decode(path, pictures) for path in pictures.glob("val/*/*.png")])
    logits = Compiled(document, project.weights()).torch(images)[0]
    scores = torch.from_numpy(logits).view(-1, 3, 4, 4, 3).log_softmax(2).numpy()
    chosen = np.take_along_axis(scores, images.transpose(0, 3, 1, 2)[:, :, None] // 64, 2)
    nats = -chosen.sum() / len(images)
    assert project.history[0]["val"] == pytest.approx({"loss": nats, "each": nats / 36}, rel=1e-5)
