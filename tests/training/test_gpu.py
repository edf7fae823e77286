"""Training on a real CUDA device."""

import pytest
import torch

import netc
from netc_runtime.data import Error

from .projects import (
    CRITIC,
    GENERATOR,
    HIDDEN,
    OUT,
    Project,
    changed,
    gan,
    pictures,
    points,
    write_pictures,
)
from .test_replicas import staged
from .test_samples import drawing, grids, pixels

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device"),
]


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "rmsprop", "adadelta"])
def test_a_resumed_cuda_run_equals_an_unbroken_one_on_the_cpu(tmp_path, optimizer):
    document = points(optimizer=optimizer, class_weights="balanced", clip=1, batch=4)
    expected = Project(tmp_path / "cpu", document).train().weights()
    project = Project(tmp_path / "cuda", document).train(device="cuda", epochs=1)
    project.train(device="cuda", epochs=3, resume=True)
    torch.testing.assert_close(project.weights(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_images_train_on_cuda_by_default_and_export(tmp_path, capsys, precision):
    data = write_pictures(tmp_path / "data")
    document = pictures(augment=["crop", "mirror", "pca_colour"], epochs=6, precision=precision)
    project = Project(tmp_path, document, data=data).train(data, device="auto")
    assert f"on cuda in {precision}" in capsys.readouterr().err
    assert project.history[-1]["val"]["top1"] == 1
    netc.export(project.folder)
    assert netc.verify(project.folder)[0].difference < 1e-4


def test_resumed_steps_on_cuda_equal_an_unbroken_run(tmp_path):
    steps = [CRITIC | {"repeat": 2, "optimizer": "rmsprop"}, GENERATOR]
    document = gan(steps, optimizer="adam", epochs=3, batch=4)
    whole = Project(tmp_path / "whole", document).train(device="cuda")
    assert changed(whole) == whole.initial.keys()
    project = Project(tmp_path / "broken", document).train(device="cuda", epochs=1)
    project.train(device="cuda", epochs=3, resume=True)
    torch.testing.assert_close(project.weights(), whole.weights(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("spec", [drawing, pixels])
def test_images_are_learned_and_drawn_on_cuda(tmp_path, spec, precision):
    document = spec(precision=precision, optimizer={"type": "adam", "lr": 0.02}, epochs=4)
    project = Project(tmp_path, document).train(write_pictures(tmp_path / "data"), device="cuda")
    assert project.history[-1]["train"]["loss"] < project.history[0]["train"]["loss"]
    assert len(grids(project)) == 4


def test_the_first_bad_layer_is_named_on_cuda(tmp_path):
    layers = [HIDDEN, {"expr": {"name": "logged", "formula": "log(hidden)"}}, OUT]
    with pytest.raises(Error, match=r"by update 1 of epoch 1/3; .* `log` after `hidden`"):
        Project(tmp_path, points(layers, batch=4)).train(device="cuda")


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_a_bad_row_is_traced_to_the_same_update_as_on_the_cpu(tmp_path, optimizer):
    layers = [{"expr": {"name": "logged", "formula": "log(x)"}}, HIDDEN, OUT]
    document, messages = points(layers, batch=1, optimizer=optimizer), set()
    for number, row in enumerate(document["data"]["rows"]):
        row["x"] = [number - 0.5, 1, 1]
    for device in ("cpu", "cuda"):
        with pytest.raises(Error, match="the one with `log`") as caught:
            Project(tmp_path, document).train(device=device)
        messages.add(caught.value.message)
    assert len(messages) == 1


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_reach_the_weights_of_the_cpu(tmp_path):
    project = Project(tmp_path / "cuda", staged())
    netc.train(project.spec, project.folder, device="cuda", nproc=2)
    expected = Project(tmp_path / "cpu", staged()).train().weights()
    torch.testing.assert_close(project.weights(), expected, rtol=1e-3, atol=1e-4)
