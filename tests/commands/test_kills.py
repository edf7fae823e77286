"""Each writing command, killed before each change that it makes to a folder of earlier results."""

import itertools
import os
import shutil
from unittest import mock
from zlib import crc32

import numpy as np
import pytest
from safetensors.numpy import save_file

import netc
import netc_runtime
from netc.api import training
from netc.backends.onnx import saving
from netc.kit.learner import Learner
from netc_runtime import data
from tests.training.projects import POINTS, Project, load_project, points, refusal

from .test_folder import edit

RELU = ["layers.hidden.act=relu"]  # another function, whose weights have the same shapes


def moments(command, home, monkeypatch):
    """Run a command, and copy `home` as a kill before each rename or removal would leave it."""
    copies, numbers, copying = [], itertools.count(), []

    def watched(real):
        def change(path, *others, **options):
            # What happens among scratch files changes nothing that a later command reads.
            if not copying and not all(".partial-" in str(p) for p in (path, *others)):
                copying.append(True)
                copies.append(home.with_name(f"killed{next(numbers)}"))
                shutil.copytree(home, copies[-1], ignore=shutil.ignore_patterns("kit"))
                copying.clear()
            return real(path, *others, **options)

        return change

    with monkeypatch.context() as patched:
        for name in ("replace", "rename", "unlink"):
            patched.setattr(os, name, watched(getattr(os, name)))
        command()
    unique = {tuple(state(copy).items()): copy for copy in copies}
    return list(unique.values())


def state(home):
    files = (path for path in sorted(home.rglob("*")) if path.is_file())
    named = {path.relative_to(home).as_posix(): path for path in files}
    return {k: crc32(path.read_bytes()) for k, path in named.items() if ".partial-" not in k}


def results(folder):
    """Its files, without the runs, the kit and scratch files."""
    left_out = ("runs/", "kit/", ".lock")
    found = state(folder).items()
    return {k: v for k, v in found if not k.startswith(left_out) and not k.endswith(".partial")}


def outputs(path):
    return netc_runtime.load(path, "cpu").run({"x": POINTS.numpy()})["out"]


@pytest.fixture
def project(tmp_path):
    """Its weights are from elsewhere, so no run holds a copy of them or of their spec."""
    arrays = {k: v.numpy() + 1 for k, v in Project(tmp_path / "seeded", points()).initial.items()}
    save_file(arrays, tmp_path / "weights.safetensors")
    return Project(tmp_path / "home", points(), weights=tmp_path / "weights.safetensors")


@pytest.mark.parametrize("external", [False, True])
def test_a_build_happens_whole_or_not_at_all(project, monkeypatch, external):
    if external:
        monkeypatch.setattr(saving, "MOST_INLINE_BYTES", 10)
        netc.export(project.folder)
    before, expected = results(project.folder), outputs(project.folder / "model.onnx")

    def build():
        netc.build(project.spec, project.folder, overrides=RELU, force=True)

    killed, seen = moments(build, project.spec.parent, monkeypatch), []
    after, changed = results(project.folder), outputs(project.folder / "model.onnx")
    for folder in (home / "build" for home in killed):
        found = outputs(folder / "model.onnx")
        assert np.array_equal(found, expected) or np.array_equal(found, changed)
        netc.export(folder)
        seen.append([before, after].index(results(folder)))
        assert not [*folder.glob(".p*")]
    assert len(seen) >= 5 and seen == sorted(seen) and set(seen) == {0, 1}


def test_train_py_does_not_start_in_a_half_replaced_folder(project):
    (project.folder / data.PENDING).mkdir()
    with pytest.raises(data.Error, match="was killed"):
        project.train()
    netc.export(project.folder)
    assert project.train().result["run"] == 1


@pytest.mark.usefixtures("in_process")
def test_training_another_network_keeps_the_old_one_until_the_new_one_is_there(
    project, monkeypatch
):
    def train(home, **options):
        return netc.train(home / "net.yaml", home / "build", overrides=RELU, epochs=1, **options)

    before, home = results(project.folder), project.spec.parent
    killed, seen = moments(lambda: train(home), home, monkeypatch), []
    after = results(project.folder)
    for copy in killed:
        netc.export(copy / "build")
        seen.append([before, after].index(results(copy / "build")))
        assert train(copy, resume=True).run == 1
        assert results(copy / "build")["model.onnx"] == after["model.onnx"]
        assert not [*(copy / "build").rglob(".[pu]*")]
    assert len(seen) >= 12 and seen == sorted(seen) and set(seen) == {0, 1}


@pytest.fixture
def killed_at_the_start(project, monkeypatch):
    """The project's folder after a kill of `netc train --epochs 2`, as train.py imports torch."""

    def copy(folder, arguments):
        shutil.copytree(folder, folder.with_name("killed"))
        raise KeyboardInterrupt

    def kill(overrides):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(training, "_run_script", copy)
            netc.train(project.spec, project.folder, overrides=overrides, epochs=2)
        return project.folder.with_name("killed")

    return kill


@pytest.mark.usefixtures("in_process")
def test_a_run_that_never_started_is_the_one_to_resume(project, killed_at_the_start):
    project.train()
    trained = netc.train(project.spec, killed_at_the_start([]), resume=True)
    assert (trained.run, len(trained.history)) == (2, 2)


@pytest.mark.usefixtures("in_process")
def test_a_run_without_a_checkpoint_starts_again_from_its_weights(project, monkeypatch, tmp_path):
    def train(folder, **options):
        return netc.train(project.spec, folder, overrides=RELU, **options).history[0]["train"]

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Learner, "update", mock.Mock(side_effect=KeyboardInterrupt))
        train(project.folder, weights=tmp_path / "weights.safetensors")
    expected = train(tmp_path / "whole", weights=tmp_path / "weights.safetensors")
    assert train(project.folder, resume=True) == expected


def test_train_py_goes_on_with_a_changed_network_after_a_kill(killed_at_the_start):
    folder = killed_at_the_start(RELU)
    assert netc.kit.train(load_project(folder), resume=True, device="cpu")["run"] == 1
    netc.export(folder)
    assert "relu" in (folder / "spec.yaml").read_text() and not (folder / ".undo").exists()


def test_an_edit_after_a_kill_is_not_undone(killed_at_the_start):
    folder = killed_at_the_start([*RELU, "train.batch=4"])
    edit(folder / "train.py", "batch=4", "batch=5")
    netc.export(folder)
    assert "batch=5" in (folder / "train.py").read_text()
    assert "tanh" in (folder / "spec.yaml").read_text()


def test_a_build_does_not_replace_what_a_run_left_after_it_had_looked(tmp_path, monkeypatch):
    project, real = Project(tmp_path, points()), netc.api.building.plan_files

    def plan_files(*arguments):
        project.train()
        return real(*arguments)

    monkeypatch.setattr(netc.api.building, "plan_files", plan_files)
    assert refusal(netc.build, project.spec, project.folder).code == "busy"
    assert data.read_provenance(project.folder / "weights.safetensors").run == 1


@pytest.mark.parametrize(
    ("options", "name"),
    [({}, "model.onnx"), ({"target": "cpu"}, "model.cpu.onnx"), ({"format": "triton"}, "triton")],
)
def test_an_export_is_the_earlier_one_or_the_new_one(project, monkeypatch, options, name):
    def export(folder=project.folder):
        netc.export(folder, **options)

    def exported(folder):
        found = results(folder).items()
        return {k: v for k, v in found if k.startswith(name) and ".partial" not in k}

    export()
    before = exported(project.folder)
    project.train()
    killed = moments(export, project.spec.parent, monkeypatch)
    after = exported(project.folder)
    assert killed and before != after
    for folder in (home / "build" for home in killed):
        if not exported(folder):  # between the two renames of a folder, which a failure undoes too
            with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
                patched.setattr(netc.api.exporting, "write_form", lambda *_: 1 / 0)
                export(folder)
            assert exported(folder) == before
        assert exported(folder) in (before, after)
        export(folder)
        assert exported(folder) == after


@pytest.mark.usefixtures("in_process")
def test_checkpoints_and_whatever_replaces_a_file_reach_the_disk_before_their_rename(
    project, monkeypatch
):
    flushed, checked, real = set(), set(), os.replace

    def replace(source, target):
        if os.path.isfile(target) or (target.parent.name == "1" and "safetensors" in target.name):
            assert os.stat(source).st_ino in flushed, target
            flushed.remove(os.stat(source).st_ino)
            checked.add(target.name)
        real(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", replace)
    netc.train(project.spec, project.folder, overrides=RELU)
    weights = {f"{name}.safetensors" for name in ("last", "best", "weights")}
    assert checked > {*weights, "model.onnx", "spec.yaml", "build.json"}


@pytest.mark.parametrize("name", ["xor.yaml", "schema.json", "out.csv", "out.npz"])
def test_a_single_file_is_never_seen_half_written(project, monkeypatch, name):
    home = project.spec.parent
    (rows := home / "rows.jsonl").write_text('{"x": [1, 2, 3]}\n')
    path = home / name
    if path.suffix != ".yaml":  # `new` replaces nothing
        path.write_text("earlier")
    earlier = state(home).get(name)
    commands = {
        ".yaml": lambda: netc.new("xor", path),
        ".json": lambda: netc.schema(path),
    }
    run = commands.get(path.suffix, lambda: netc.run(project.built.models[0], rows, output=path))
    found = [state(copy).get(name) for copy in moments(run, home, monkeypatch)]
    assert earlier in found and set(found) <= {earlier, state(home)[name]}
