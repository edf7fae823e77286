"""Stages, checkpoints, seeds and failures."""

import json
import shutil

import pytest
import torch
import torch.nn.functional as F

import netc
from netc.kit.learner import Learner
from netc_runtime.data import Error

from .projects import (
    CLASSES,
    HIDDEN,
    OUT,
    POINTS,
    Project,
    figures,
    pictures,
    points,
    same,
    write_pictures,
)

NOISY = [HIDDEN, {"batchnorm": {"name": "norm"}}, {"dropout": 0.5}, OUT]
# Training lowers the loss, so by this measure the first epoch is the best one.
FIRST_IS_BEST = {"max": "loss"}


def test_a_seed_reproduces_a_run(tmp_path):
    def run(name, seed):
        return Project(tmp_path / name, points(NOISY, batch=4, seed=seed)).train()

    first = run("first", 1)
    weights = first.weights()
    assert same(weights, run("second", 1).weights())
    assert not same(weights, run("other", 2).weights())
    assert first.train().result["run"] == 2
    assert same(weights, first.weights())


def interrupt(monkeypatch, epoch):
    """Ctrl-C at the end of that epoch of the run, before its checkpoint."""
    real, calls = Learner.evaluate, []

    def evaluate(self, batches):
        calls.append(None)
        if len(calls) == epoch:
            raise KeyboardInterrupt
        return real(self, batches)

    monkeypatch.setattr(Learner, "evaluate", evaluate)


@pytest.mark.parametrize(
    ("settings", "epoch"),
    [
        ({"optimizer": {"type": "sgd", "lr": 0.1, "momentum": 0.9}, "schedule": "one_cycle"}, 3),
        ({"optimizer": "adamw", "schedule": {"type": "plateau", "patience": 0}}, 3),
        ({"optimizer": "rmsprop", "best": FIRST_IS_BEST}, 3),
        ({"stages": [{"freeze": ["hidden"], "best": FIRST_IS_BEST}, {"optimizer": "adam"}]}, 5),
        ({"stages": [{"freeze": ["hidden"]}, {"optimizer": "adadelta"}]}, 7),
    ],
)
def test_resuming_equals_an_unbroken_run(tmp_path, monkeypatch, settings, epoch):
    document = points(NOISY, batch=4, epochs=4, **settings)
    whole, broken = Project(tmp_path / "a", document).train(), Project(tmp_path / "b", document)
    interrupt(monkeypatch, epoch)
    with pytest.raises(KeyboardInterrupt):
        broken.train()
    assert same(broken.weights(), broken.initial)
    broken.train(resume=True)
    assert same(broken.weights(), whole.weights())
    assert figures(broken.history) == figures(whole.history)
    assert broken.result["run"] == 1


def test_resuming_convolutions_with_augmentation_remembers_the_data(tmp_path):
    data = write_pictures(tmp_path / "data")
    document = pictures(augment=["crop", "mirror", "pca_colour"], epochs=3)
    whole = Project(tmp_path / "a", document, data=data).train(data)
    longer = Project(tmp_path / "b", document, data=data).train(data, epochs=1)
    assert same(longer.train(resume=True, epochs=3).weights(), whole.weights())


def test_resuming_needs_a_run_of_the_same_network_and_optimiser(tmp_path):
    project = Project(tmp_path, points()).train()
    shutil.rmtree(project.folder / "runs")
    with pytest.raises(Error, match="no run with a checkpoint"):
        project.train(resume=True)
    project.train()
    with pytest.raises(Error, match="used SGD, and cannot go on with Adam"):
        Project(tmp_path, points(optimizer="adam")).train(resume=True)
    with pytest.raises(Error, match="run 1 trained another network"):
        Project(tmp_path, points([OUT]), force=True).train(resume=True)


def test_classes_keep_their_ids_when_the_spec_lists_them_in_another_order(tmp_path):
    expected = Project(tmp_path / "whole", points(epochs=6)).train().weights()
    first, reordered = Project(tmp_path / "a", points()).train(), points()
    reordered["inputs"]["label"]["classes"].reverse()
    tuned = Project(tmp_path / "b", reordered, weights=first.folder).train()
    torch.testing.assert_close(tuned.weights(), expected)
    assert same(Project(tmp_path / "a", reordered).train(resume=True, epochs=6).weights(), expected)


def test_best_keeps_its_epoch_and_patience_ends_the_stage(tmp_path):
    watched = Project(tmp_path / "a", points(epochs=20, best={**FIRST_IS_BEST, "patience": 3}))
    assert len(watched.train().history) == 4
    assert watched.result["kept"]["epoch"] == 1
    assert same(watched.weights(), Project(tmp_path / "b", points(epochs=1)).train().weights())
    lines = (watched.folder / "runs/1/metrics.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == watched.history


def test_best_watches_the_validation_split(tmp_path):
    document = points(epochs=30, best={"min": "loss"}, optimizer={"type": "adam", "lr": 0.1})
    document["data"]["split"] = {"val": 0.4}
    project = Project(tmp_path, document).train()
    assert project.result["kept"] == min(project.history, key=lambda row: row["val"]["loss"])
    assert project.result["kept"] != min(project.history, key=lambda row: row["train"]["loss"])


def test_a_stage_starts_from_the_best_of_the_one_before_which_it_must_beat(tmp_path):
    project = Project(tmp_path, points(best=FIRST_IS_BEST, stages=[{}, {}])).train()
    losses = [row["train"]["loss"] for row in project.history]
    assert losses[3] == pytest.approx(losses[1])
    assert project.result["kept"] == project.history[0]


def with_backbone(**train):
    layers = [{"dense": {"name": "first", "units": 5, "dropout": 0.5}}, *NOISY[1:3]]
    return points(["backbone", OUT], **train) | {"modules": {"backbone": layers}}


def test_freezing_holds_weights_and_statistics_and_stops_dropout(tmp_path):
    project = Project(tmp_path, with_backbone(freeze=["backbone"])).train()
    before, after = project.initial, project.weights()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"out.weight", "out.bias"}
    hidden = F.linear(POINTS, before["backbone.first.weight"], before["backbone.first.bias"])
    out = F.linear(hidden / (1 + 1e-5) ** 0.5, before["out.weight"], before["out.bias"])
    expected = F.cross_entropy(out, CLASSES).item()
    assert project.history[0]["train"]["loss"] == pytest.approx(expected)


def test_a_later_stage_thaws(tmp_path):
    project = Project(tmp_path, with_backbone(stages=[{"freeze": ["backbone"]}, {"epochs": 2}]))
    after = project.train().weights()
    assert after["backbone.norm.num_batches_tracked"] == 2
    assert not torch.equal(after["backbone.first.weight"], project.initial["backbone.first.weight"])


def tied(**train):
    first = {"dense": {"name": "first", "units": 3, "act": "tanh"}}
    second = {"dense": {"name": "second", "units": 3, "act": "tanh", "tie": "first"}}
    return points([first, second, OUT], **train)


def test_tied_weights_stay_one_through_training_resuming_and_export(tmp_path):
    project = Project(tmp_path, tied(optimizer="adam")).train(epochs=1)
    after = project.train(resume=True, epochs=3).weights()
    assert torch.equal(after["first.weight"], after["second.weight"])
    assert not torch.equal(after["first.weight"], project.initial["first.weight"])
    netc.export(project.folder)
    assert netc.verify(project.folder, device="cpu")[0].difference < 1e-5


@pytest.mark.parametrize("setting", [{"freeze": ["second"]}, {"lr_scale": {"second": 0}}])
def test_either_name_of_a_tied_weight_holds_it(tmp_path, setting):
    project = Project(tmp_path, tied(**setting)).train()
    assert torch.equal(project.weights()["first.weight"], project.initial["first.weight"])


def test_a_lone_last_row_joins_the_batch_before(tmp_path):
    project = Project(tmp_path, points(NOISY, rows=9, batch=4, epochs=1)).train()
    assert project.weights()["norm.num_batches_tracked"] == 2


def test_a_batch_that_pytorch_refuses_is_named_with_its_line(tmp_path):
    with pytest.raises(Error, match=r"model.py, line \d+, fails on a batch in which `x` is \[1, 3"):
        Project(tmp_path, points(NOISY, rows=1)).train()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("mean(log(out))", "the loss is nan by update 1 of epoch 1/1"),
        ("mean(sqrt(out - out))", "is not finite after epoch 1/1"),  # 0, with an infinite slope
    ],
)
def test_a_run_that_diverges_leaves_the_trained_weights(tmp_path, loss, message):
    trained = Project(tmp_path, points()).train().weights()
    project = Project(tmp_path, points(loss=loss, epochs=1))
    with pytest.raises(Error, match=message):
        project.train()
    assert same(project.weights(), trained)


def test_bad_data_starts_no_run(tmp_path):
    project = Project(tmp_path, points(class_weights={"z": 2}))
    with pytest.raises(Error, match="names `z`, which `label` does not have"):
        project.train()
    assert not (project.folder / "runs").exists()


def test_a_project_with_its_data_can_move(tmp_path):
    write_pictures(tmp_path / "here/data")
    project = Project(tmp_path / "here", pictures() | {"data": {"source": "data"}})
    project.folder = shutil.move(tmp_path / "here", tmp_path / "there") / "build"
    assert project.train().history[-1]["val"]["top1"] > 0.5
