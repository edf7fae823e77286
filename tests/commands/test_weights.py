"""`--weights`, and modules that bring their own."""

import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import netc
import netc_runtime
from tests.training.projects import (
    HIDDEN,
    OUT,
    POINTS,
    Project,
    pictures,
    points,
    refusal,
    same,
    write_pictures,
    write_spec,
)


class Reference(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.hidden, self.out = nn.Linear(3, 5), nn.Linear(5, classes)

    def forward(self, x):
        return self.out(self.hidden(x).tanh())


def predictions(folder):
    (found,) = netc_runtime.load(folder / "model.onnx", "cpu").run({"x": POINTS.numpy()}).values()
    return torch.from_numpy(found)


SAVERS = {
    "plain.safetensors": save_file,
    "bf16.safetensors": lambda state, to: save_file(
        {k: v.bfloat16() for k, v in state.items()}, to
    ),
    "plain.pt": torch.save,
    "bf16.pth": lambda state, to: torch.save({k: v.bfloat16() for k, v in state.items()}, to),
    "wrapped.pth.tar": lambda state, to: torch.save({"epoch": 3, "state_dict": state}, to),
    "parallel.pt": lambda state, to: torch.save({f"module.{k}": v for k, v in state.items()}, to),
}


@pytest.mark.parametrize("name", SAVERS)
def test_weights_from_pytorch(tmp_path, name):
    model = Reference().bfloat16().float()
    SAVERS[name](model.state_dict(), tmp_path / name)
    project = Project(tmp_path, points(), weights=tmp_path / name)
    torch.testing.assert_close(predictions(project.folder), model(POINTS))
    assert project.built.trained
    assert "4 of 4 tensors come from" in project.built.remarks[0].message


def test_every_mismatch_is_listed(tmp_path):
    state = dict(Reference(classes=7).state_dict(), spare=torch.zeros(1))
    state["hidden.weight"][0, 0] = torch.nan
    del state["hidden.bias"]
    save_file(state, tmp_path / "w.safetensors")
    found = refusal(Project, tmp_path, points(), weights=tmp_path / "w.safetensors")
    assert found.code == "weights-mismatch"
    assert sorted(found.label.splitlines()) == [
        "hidden.bias: missing from the file",
        "hidden.weight: holds values that are not finite",
        "out.bias: [7] in the file, [3] in the spec",
        "out.weight: [7, 5] in the file, [3, 5] in the spec",
        "spare: in the file, and not in the spec",
    ]
    assert not (tmp_path / "build").exists()


@pytest.mark.parametrize("classes", [3, 7])
def test_a_new_layer_starts_afresh(tmp_path, classes):
    state = Reference(classes).state_dict()
    save_file(state, tmp_path / "w.safetensors")
    document = points([HIDDEN, {"dense": {**OUT["dense"], "new": True}}])
    project = Project(tmp_path, document, weights=tmp_path / "w.safetensors")
    seeded = Project(tmp_path / "seeded", points()).initial
    assert torch.equal(project.initial["hidden.weight"], state["hidden.weight"])
    assert torch.equal(project.initial["out.weight"], seeded["out.weight"])
    assert not project.built.trained
    assert project.built.remarks[-1].message == "these layers start afresh: `out`"


def test_a_tied_weight_may_be_stored_under_either_name(tmp_path):
    first = {"dense": {"name": "first", "units": 3, "bias": False}}
    second = {"dense": {**OUT["dense"], "bias": False, "tie": "first"}}
    weight, path = torch.rand(3, 3), tmp_path / "w.safetensors"
    save_file({"out.weight": weight}, path)
    project = Project(tmp_path, points([first, second]), weights=path)
    torch.testing.assert_close(predictions(project.folder), POINTS @ weight.T @ weight.T)
    save_file({"out.weight": weight, "first.weight": -weight}, path)
    assert "tied to" in refusal(Project, tmp_path, points([first, second]), weights=path).label


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"hidden.weight": Marker()}, tmp_path / "w.pt")
    assert refusal(Project, tmp_path, points(), weights=tmp_path / "w.pt").code == "bad-weights"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["plain.safetensors", "plain.pt"])
@pytest.mark.parametrize("length", [0, 100, -20])
def test_a_truncated_file_is_refused(tmp_path, name, length):
    path = tmp_path / name
    SAVERS[name](Reference().state_dict(), path)
    path.write_bytes(path.read_bytes()[:length])
    found = refusal(Project, tmp_path, points(), weights=path)
    assert found.code == "bad-weights" and name in found.message


def test_a_type_that_numpy_cannot_hold_is_refused(tmp_path):
    state = {k: v.to(torch.float8_e4m3fn) for k, v in Reference().state_dict().items()}
    save_file(state, path := tmp_path / "w.safetensors")
    assert refusal(Project, tmp_path, points(), weights=path).code == "bad-weights"


def test_weights_of_another_function_can_be_trained_on_but_not_built(tmp_path, in_process):
    first = Project(tmp_path / "a", points()).train()
    relu = points([{"dense": {**HIDDEN["dense"], "act": "relu"}}, OUT], lr_scale={"hidden": 0})
    assert refusal(Project, tmp_path, relu, weights=first.folder).code == "changed-function"
    netc.train(tmp_path / "net.yaml", tmp_path / "b", weights=first.folder)
    found = load_file(tmp_path / "b/weights.safetensors")
    assert torch.equal(found["hidden.weight"], first.weights()["hidden.weight"])


def test_a_checkpoint_rebuilds_with_its_own_spec(tmp_path):
    project = Project(tmp_path, points(optimizer="adam")).train()
    run = project.folder / "runs/1"
    built = netc.build(run / "spec.yaml", tmp_path / "again", weights=run / "last.safetensors")
    assert same(load_file(built.folder / "weights.safetensors"), project.weights())


def test_fine_tuning_takes_its_classes_from_the_specs_data(tmp_path, in_process):
    data = write_pictures(tmp_path / "three")
    base = Project(tmp_path / "base", pictures(), data=data).train(data)
    document = pictures() | {"data": {"source": str(write_pictures(tmp_path / "two", "xy"))}}
    document["layers"][-1]["dense"]["new"] = True
    netc.train(write_spec(document, tmp_path / "tune.yaml"), tmp_path / "b", weights=base.folder)
    label = netc_runtime.load(tmp_path / "b/model.onnx", "cpu").contract.field_named("label")
    assert (label.count, label.labels) == (2, ("x", "y"))


def test_a_module_brings_its_weights_and_a_frozen_one_keeps_them(tmp_path):
    state = Reference().state_dict()
    save_file(state, tmp_path / "w.safetensors")
    write_spec(points(), tmp_path / "base.yaml")
    module = {"spec": "base.yaml", "weights": "w.safetensors", "outputs": ["hidden"]}
    document = points(["base", OUT], freeze=["base"]) | {"modules": {"base": module}}
    project = Project(tmp_path, document)
    assert "`base` takes 2 tensors from" in project.built.remarks[0].message
    assert not project.built.trained
    found = project.train().weights()
    assert found.keys() == {"base.hidden.weight", "base.hidden.bias", "out.weight", "out.bias"}
    assert torch.equal(found["base.hidden.weight"], state["hidden.weight"])
    (tmp_path / "w.safetensors").unlink()
    netc.export(project.folder)
    assert netc.verify(project.folder, device="cpu")[0].difference < 1e-5


def ensemble(tmp_path, second_classes):
    members = []
    for seed, classes in enumerate((["a", "b", "c"], second_classes)):
        document = points([HIDDEN, OUT, "softmax"], seed=seed)
        document["inputs"]["label"]["classes"] = classes
        members.append(Project(tmp_path / f"m{seed}", document).train().folder)
        netc.export(members[-1])
    return members, {
        "inputs": {"x": {"like": "one.x"}, "label": {"like": "one.label"}},
        "modules": {"one": {"build": "m0/build"}, "two": {"build": "m1/build"}},
        "layers": [
            {"one": {"name": "first", "from": "x"}},
            {"two": {"name": "second", "from": "x"}},
            {"average": {"name": "mean", "from": ["first", "second"], "predicts": "label"}},
        ],
    }


def test_an_ensemble_is_one_onnx_file(tmp_path):
    members, document = ensemble(tmp_path, ["a", "b", "c"])
    project = Project(tmp_path, document)
    assert project.built.trained and project.built.models == [project.folder / "model.onnx"]
    expected = (predictions(members[0]) + predictions(members[1])) / 2
    torch.testing.assert_close(predictions(project.folder), expected)
    found = netc_runtime.load(project.built.models[0], "cpu").predict(POINTS.numpy())
    np.testing.assert_allclose(found.probabilities(), expected, atol=1e-6)


def test_members_with_different_classes_are_refused(tmp_path):
    _, document = ensemble(tmp_path, ["c", "b", "a"])
    assert refusal(Project, tmp_path, document).code == "label-mismatch"
