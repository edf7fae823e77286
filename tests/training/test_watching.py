"""What is read of a run as it goes: its losses, its sums and its gradients' sizes."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from netc.kit import Measures, losses
from netc.kit.tally import Tally, figures
from netc_runtime.data import Error

from .projects import CLASSES, HIDDEN, OUT, POINTS, Project, gan, points, same


def read_late(monkeypatch):
    """As on a GPU."""
    monkeypatch.setattr(losses, "can_read_late", lambda *_: True)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_loss_that_is_read_late_gives_the_same_error(tmp_path, monkeypatch, optimizer):
    layers = [{"expr": {"name": "logged", "formula": "log(x)"}}, HIDDEN, OUT]
    document = points(layers, batch=1, optimizer=optimizer)
    for number, row in enumerate(document["data"]["rows"]):
        row["x"] = [number - 0.5, 1, 1]

    def message():
        with pytest.raises(Error, match="the first bad layer is the one with `log`") as caught:
            Project(tmp_path, document).train()
        return caught.value.message

    at_once = message()
    assert "update 12 " not in at_once  # so later updates were made before it was read
    read_late(monkeypatch)
    assert message() == at_once


def test_reading_late_changes_no_weight(tmp_path, monkeypatch):
    document = gan(batch=2, optimizer="adam")
    expected = Project(tmp_path / "a", document).train().weights()
    read_late(monkeypatch)
    assert same(Project(tmp_path / "b", document).train().weights(), expected)


def test_spoiled_weights_are_never_saved_inside_an_epoch(tmp_path):
    project = Project(tmp_path, points(loss="mean(sqrt(out - out))", batch=4))
    with pytest.raises(Error, match="is not finite after update 1 of epoch 1/3"):
        project.train(save_every=0)
    assert not (project.folder / "runs/1/last.safetensors").exists()


def test_a_tally_does_not_depend_on_when_it_is_read():
    random = np.random.default_rng(0)
    values = torch.tensor(random.standard_normal(600) * 10 ** random.uniform(-9, 9, 600)).float()
    unread, carried = Tally(), Tally()
    for batch in values.split(3):
        for tally in (unread, carried):
            tally.add(Measures({"loss": batch}, {"positive": batch > 0}))
        if random.random() < 0.2:
            carried = Tally([carried.sums()])
    expected = {"loss": values.double().mean().item(), "positive": (values > 0).sum().item() / 600}
    assert figures([unread]) == figures([carried]) == pytest.approx(expected)


def test_a_row_has_each_layers_gradient_before_clipping(tmp_path):
    project = Project(tmp_path, points(clip=0.01)).train()
    w = {name: value.requires_grad_() for name, value in project.initial.items()}
    hidden = F.linear(POINTS, w["hidden.weight"], w["hidden.bias"]).tanh()
    F.cross_entropy(F.linear(hidden, w["out.weight"], w["out.bias"]), CLASSES).backward()
    expected = {
        layer: torch.cat([w[f"{layer}.weight"].grad.flatten(), w[f"{layer}.bias"].grad])
        .norm()
        .item()
        for layer in ("hidden", "out")
    }
    assert project.history[0]["gradients"] == pytest.approx(expected, rel=1e-3)
