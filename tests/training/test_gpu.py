"""Training on a real CUDA device."""

import pytest
import torch

import netc

from .projects import Project, pictures, points, write_pictures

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
