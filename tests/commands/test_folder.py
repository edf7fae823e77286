"""What a command may replace in a build folder, and what it must leave whole."""

import shutil

import numpy as np
import pytest
import yaml
from safetensors.torch import save_file

import netc
import netc_runtime
from netc.api import building, exporting
from netc.backends.onnx import saving
from netc.diagnostics import error
from netc.kit.learner import Learner
from netc.spec import dump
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

WIDER = ["layers.hidden.units=6"]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, points()).train()
    netc.export(project.folder)
    return project


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def outside_runs(folder):
    return {name: found for name, found in contents(folder).items() if not name.startswith("runs/")}


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def rebuild(project, **options):
    return netc.build(project.spec, project.folder, **options)


def test_building_twice_gives_the_same_bytes(tmp_path):
    project = Project(tmp_path, points())
    first = contents(project.folder)
    assert {"model.py", "train.py", "spec.yaml", "model.onnx", "kit/data/files.py"} < first.keys()
    assert not rebuild(project).trained
    assert contents(project.folder) == first


def test_a_network_with_nothing_to_learn_has_no_train_py(tmp_path):
    Project(tmp_path, points())
    plain = {"inputs": {"x": {"type": "tensor", "shape": [3]}}, "layers": [{"dense": 2}]}
    names = contents(Project(tmp_path, plain).folder)
    assert [name for name in names if name.endswith(".py")] == ["model.py"]


def test_an_edit_stays_until_the_file_needs_replacing_and_then_needs_force(project):
    script = project.folder / "train.py"
    edit(script, "epochs=3", "epochs=99")
    assert "`train.py`" in rebuild(project).remarks[0].message
    before = contents(project.folder)
    assert b"epochs=99" in before["train.py"]
    found = refusal(rebuild, project, overrides=["train.batch=4"])
    assert found.code == "edited-file" and "`train.py`" in found.message
    assert contents(project.folder) == before
    rebuild(project, overrides=["train.batch=4"], force=True)
    assert "epochs=3" in script.read_text() and "batch=4" in script.read_text()


@pytest.mark.parametrize("name", ["model.py", "model.onnx", "weights.safetensors"])
def test_a_file_that_was_there_first_is_the_users(tmp_path, write, name):
    path = write("mine", f"build/{name}")
    assert refusal(Project, tmp_path, points()).code == "edited-file"
    assert contents(path.parent) == {name: b"mine"}


def test_the_spec_itself_is_never_replaced(tmp_path):
    spec = write_spec(points(), tmp_path / "spec.yaml")
    text = spec.read_text()
    netc.build(spec, tmp_path, force=True)
    assert refusal(netc.build, spec, tmp_path, overrides=WIDER, force=True).code == "edited-file"
    assert spec.read_text() == text


@pytest.mark.parametrize("force", [False, True])
def test_a_rebuild_keeps_trained_weights(project, force):
    before = contents(project.folder)
    assert rebuild(project, overrides=["train.seed=5"], force=force).trained
    after = contents(project.folder)
    assert all(after[name] == before[name] for name in ("weights.safetensors", "model.onnx"))
    assert after["initial.safetensors"] != before["initial.safetensors"]


def test_another_function_needs_force_and_the_runs_stay(project):
    runs = contents(project.folder / "runs")
    assert refusal(rebuild, project, overrides=WIDER).code == "changed-function"
    assert not rebuild(project, overrides=WIDER, force=True).trained
    assert len(project.train().weights()["hidden.bias"]) == 6
    assert project.result["run"] == 2
    assert runs.items() < contents(project.folder / "runs").items()


def test_the_only_copy_of_trained_weights_is_not_replaced_by_others(project, tmp_path):
    save_file(project.initial, other := tmp_path / "other.safetensors")
    shutil.rmtree(project.folder / "runs")
    assert refusal(rebuild, project, weights=other).code == "changed-function"
    rebuild(project, weights=other, force=True)
    assert same(project.weights(), project.initial)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("module", [building, exporting])
def test_a_failed_build_or_export_changes_nothing(project, monkeypatch, module, failure):
    def write_half(model, arrays, path):
        path.write_bytes(b"half")
        raise failure

    before = contents(project.folder)
    monkeypatch.setattr("netc.api.onnx_files.save_model", write_half)
    with pytest.raises(netc.Error if isinstance(failure, OSError) else KeyboardInterrupt):
        if module is building:
            rebuild(project, overrides=WIDER, force=True)
        else:
            netc.export(project.folder)
    assert contents(project.folder) == before


def test_training_another_network_on_missing_data_changes_nothing(project, in_process, tmp_path):
    before = contents(project.folder)
    found = refusal(netc.train, project.spec, project.folder, overrides=WIDER, data=tmp_path / "no")
    assert found.code == "no-data"
    assert contents(project.folder) == before


def test_a_failed_run_leaves_nothing_beside_imported_weights(tmp_path, in_process):
    save_file(Project(tmp_path / "a", points()).initial, weights := tmp_path / "w.safetensors")
    layers = [HIDDEN, {"dense": {"name": "out", "units": 3}}]
    inference_only = points(layers) | {"train": None}
    del inference_only["inputs"]["label"]
    folder = Project(tmp_path, inference_only, weights=weights).folder
    before, spec = contents(folder), write_spec(points(), tmp_path / "other.yaml")
    assert (
        refusal(netc.train, spec, folder, overrides=WIDER, data=tmp_path / "no").code == "no-data"
    )
    assert contents(folder) == before


def test_an_interrupted_run_of_another_network_leaves_the_old_one_and_resumes(
    project, in_process, monkeypatch, tmp_path
):
    before, real = outside_runs(project.folder), Learner.evaluate

    def evaluate(self, batches):
        if (project.folder / "runs/2/last.safetensors").exists():
            raise KeyboardInterrupt
        return real(self, batches)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Learner, "evaluate", evaluate)
        netc.train(project.spec, project.folder, overrides=WIDER)
    assert outside_runs(project.folder) == before
    assert refusal(netc.train, project.spec, project.folder, resume=True).code == "changed-function"
    assert netc.train(project.spec, project.folder, overrides=WIDER, resume=True).run == 2
    assert same(
        project.weights(), Project(tmp_path / "b", points(), overrides=WIDER).train().weights()
    )


def test_export_refuses_a_changed_spec(project):
    edit(project.folder / "spec.yaml", "tanh", "relu")
    assert refusal(netc.export, project.folder).code == "changed-function"


def test_export_takes_an_edit_of_model_py_only_if_it_computes_the_same(project):
    source, onnx = project.folder / "model.py", contents(project.folder)["model.onnx"]
    edit(source, "self.hidden(x)", "self.hidden(x * 1)")
    assert netc.export(project.folder)[0].read_bytes() == onnx
    edit(source, "x * 1", "x * 2")
    assert refusal(netc.export, project.folder).code == "edited-model"
    assert contents(project.folder)["model.onnx"] == onnx


def test_weights_trained_in_an_edited_model_do_not_export_once_the_edit_is_undone(project):
    edit(project.folder / "model.py", "self.hidden(x)", "self.hidden(x * 2)")
    project.train()
    assert rebuild(project).models == []
    edit(project.folder / "model.py", "x * 2", "x")
    assert refusal(netc.export, project.folder).code == "edited-model"


def test_verify_names_the_first_layer_that_differs(tmp_path):
    middle = {"dense": {"name": "middle", "units": 4}}
    project = Project(tmp_path, points([HIDDEN, middle, OUT, "softmax"]))
    assert netc.verify(project.folder, device="cpu")[0].layers == 3
    edit(project.folder / "model.py", "self.middle(x)", "self.middle(x).abs()")
    found = refusal(netc.verify, project.folder, device="cpu")
    assert found.code == "mismatch" and "first differ at `middle`" in found.message


def test_verify_finds_an_export_that_is_older_than_the_weights(tmp_path):
    project = Project(tmp_path, points(freeze=["hidden"])).train()
    assert "first differ at `out`" in refusal(netc.verify, project.folder, device="cpu").message


def test_each_entry_exports_under_its_own_name(tmp_path):
    entries = {"classify": {"outputs": ["out"]}, "features": {"outputs": ["hidden"]}}
    project = Project(tmp_path, points() | {"entries": entries}).train()
    folder, first = project.folder, contents(project.folder)["model.onnx"]
    assert netc.export(folder, folder, entry="features") == [folder / "features.onnx"]
    assert contents(folder)["model.onnx"] == first
    (copy,) = netc.export(folder, tmp_path / "out/f.onnx", entry="features")
    assert netc.verify(folder, copy, device="cpu")[0].difference < 1e-5
    assert rebuild(project).models == [folder / "model.onnx", folder / "features.onnx"]
    assert refusal(netc.export, folder, entry="feature").code == "unknown-name"
    assert refusal(netc.export, folder, folder / "model.py").code == "bad-option"


def test_external_data_is_the_same_twice_and_loads_after_a_move(project, monkeypatch, tmp_path):
    def outputs(folder):
        return netc_runtime.load(folder / "model.onnx", "cpu").run({"x": POINTS.numpy()})["out"]

    expected = outputs(project.folder)
    monkeypatch.setattr(saving, "MOST_INLINE_BYTES", 10)
    netc.export(project.folder)
    first = contents(project.folder)
    netc.export(project.folder)
    assert contents(project.folder) == first
    moved = shutil.copytree(project.folder, tmp_path / "moved")
    old = [*project.folder.glob("*.data")]
    rebuild(project, overrides=WIDER, force=True)
    assert len(old) == len([*project.folder.glob("*.data")]) == 1 and not old[0].exists()
    np.testing.assert_array_equal(outputs(moved), expected)
    assert netc.verify(moved, device="cpu")[0].layers == 2


def test_a_cpu_export_with_external_data_verifies_after_a_move(project, monkeypatch, tmp_path):
    monkeypatch.setattr(saving, "MOST_INLINE_BYTES", 10)
    (tmp_path / "out").mkdir()
    for _ in range(2):
        netc.export(project.folder, tmp_path / "out", target="cpu")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert sorted(path.suffix for path in moved.iterdir()) == [".data", ".onnx"]
    assert netc.verify(project.folder, moved / "model.cpu.onnx", device="cpu")[0].layers == 2


def test_a_run_that_cannot_start_takes_no_number(project, monkeypatch):
    def refuse(folder, arguments):
        raise error("device", "there is no device `tpu`")

    before = contents(project.folder)
    monkeypatch.setattr("netc.api.training._run_script", refuse)
    assert refusal(netc.train, project.spec, project.folder).code == "device"
    assert contents(project.folder) == before


def test_a_run_that_left_no_checkpoint_starts_again_on_its_data(tmp_path, in_process, monkeypatch):
    data, spec = write_pictures(tmp_path / "data"), write_spec(pictures(), tmp_path / "net.yaml")

    def evaluate(self, batches):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Learner, "evaluate", evaluate)
        netc.train(spec, tmp_path / "build", data=data, epochs=3, resume=True)
    trained = netc.train(spec, tmp_path / "build", resume=True)
    assert (trained.run, len(trained.history)) == (1, 3)
    shutil.rmtree(tmp_path / "build/runs")
    assert refusal(netc.train, spec, tmp_path / "build", data=data, resume=True).code == "no-run"


def test_verify_says_to_build_again_if_an_earlier_netc_gave_model_py_one_output(tmp_path):
    inputs = {name: {"type": "tensor", "shape": [1]} for name in "xyz"}
    layers = [{"dense": {"name": f"{n}_out", "from": "x", "units": 1, "predicts": n}} for n in "yz"]
    spec, folder = tmp_path / "net.yaml", tmp_path / "build"
    spec.write_text(dump({"inputs": inputs, "layers": layers, "outputs": ["z_out"]}))
    netc.build(spec, folder)
    for path in (spec, folder / "spec.yaml"):  # as 0.3.0 read it without `outputs`
        values = yaml.safe_load(path.read_text())
        del values["outputs"]
        path.write_text(dump(values))
    netc.export(folder)
    assert "`netc build` again" in refusal(netc.verify, folder, device="cpu").hint
    netc.build(spec, folder, force=True)  # only because spec.yaml was edited above
    assert netc.verify(folder, device="cpu")[0].difference < 1e-5


def test_a_users_folder_that_is_named_like_a_scratch_file_stays(project):
    (own := project.folder / ".tmp_notes").mkdir()
    netc.export(project.folder)
    assert own.is_dir()
