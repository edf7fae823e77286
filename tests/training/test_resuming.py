"""Runs that are killed, interrupted or refused a write, and what they leave on disk."""

import functools
import itertools
import os
import random
import signal
import threading
from unittest import mock

import pytest
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import netc
from netc.kit.learner import Learner
from netc.kit.runs import Run
from netc.kit.updater import Updater
from netc_runtime.data import Error

from .projects import (
    HIDDEN,
    OUT,
    Project,
    figures,
    history_of,
    points,
    refusal,
    same,
    scattered,
)
from .workers import forking, start

NOISY = [HIDDEN, {"batchnorm": {"name": "norm"}}, {"dropout": 0.3}, OUT]


def two_stages(**train):
    stages = [{"freeze": ["hidden"], "accumulate": 2}, {"schedule": "one_cycle"}]
    settings = {"batch": 4, "optimizer": {"type": "adam", "lr": 0.05}, "best": {"min": "loss"}}
    return scattered(NOISY, 60, stages=stages, **settings | train)


def points_in(folder, tag):
    files = sorted(folder.glob("runs/1/events.out.tfevents.*"))
    events = [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]
    return [(e.step, v.simple_value) for e in events for v in e.summary.value if v.tag == tag]


def assert_same_run(broken, whole):
    assert same(broken.weights(), whole.weights())
    for name in ("runs/1/last.safetensors", "runs/1/best.safetensors", "initial.safetensors"):
        assert same(broken.weights(name), whole.weights(name))
    assert figures(history_of(broken)) == figures(whole.history)
    losses = [(n, pytest.approx(row["val"]["loss"])) for n, row in enumerate(whole.history, 1)]
    assert points_in(broken.folder, "val/loss") == losses
    assert [path.name for path in (broken.folder / "runs").iterdir()] == ["1"]
    hidden = [path.name for path in broken.folder.rglob(".*")]
    assert hidden in ([], [".lock"])


def die_after(updates, seconds):
    """The kill comes from a timer, so it falls anywhere: in a pass, or in a checkpoint."""
    real, calls = Learner.update, itertools.count(1)

    def update(*arguments):
        if next(calls) == updates:
            threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGKILL]).start()
        real(*arguments)

    Learner.update = update


@forking
def test_twenty_kills_at_random_moments_change_no_bit(tmp_path):
    document, chance = two_stages(epochs=20), random.Random(0)
    whole, broken = Project(tmp_path / "a", document).train(), Project(tmp_path / "b", document)
    for _ in range(20):
        dying = functools.partial(die_after, chance.randint(1, 12), chance.uniform(0, 0.004))
        worker = start(broken.folder, "--resume", "--save-every=0", prepare=dying)
        assert worker.wait() == -signal.SIGKILL, worker.output
    assert 2 < len(history_of(broken)) < len(whole.history)
    assert_same_run(broken.train(resume=True), whole)


def test_large_checkpoints_are_spaced_and_the_figures_are_not(tmp_path, monkeypatch):
    document, saved, real = scattered(NOISY, 10, batch=4, epochs=5), [], Run.save_last
    whole, broken = Project(tmp_path / "a", document).train(), Project(tmp_path / "b", document)

    def save_last(run, tensors, provenance, state):
        saved.append(len(state.history))
        if len(state.history) == 5:
            raise Killed
        real(run, tensors, provenance, state)

    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr("netc.kit.training._BYTES_A_SECOND", 1)
        patched.setattr(Run, "save_last", save_last)
        broken.train()
    assert saved == [1, 5]
    assert len((broken.folder / "runs/1/metrics.jsonl").read_text().splitlines()) == 4
    assert_same_run(broken.train(resume=True), whole)


class Killed(BaseException):
    pass


def test_a_kill_before_any_one_rename_loses_nothing(tmp_path, monkeypatch):
    """That covers the run's creation, the gap between `last` and `best`, and publishing."""
    document, real = scattered(NOISY, 10, batch=4, epochs=2, best={"min": "loss"}), os.replace
    whole, renames = Project(tmp_path / "whole", document), []
    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", lambda *paths: (renames.append(None), real(*paths)))
        whole.train()

    def replace(source, target):
        if next(allowed, None) is None:
            os.link(source, f"{source}.partial")  # a kill leaves the scratch file
            raise Killed
        real(source, target)

    assert len(renames) >= 8
    for count in range(len(renames)):
        broken, allowed = Project(tmp_path / str(count), document), iter(range(count))
        with monkeypatch.context() as patched, pytest.raises(Killed):
            patched.setattr(os, "replace", replace)
            broken.train()
        assert_same_run(broken.train(resume=True), whole)


def signal_in(monkeypatch, owner, method, call, number=signal.SIGTERM):
    """Returns a list that grows with each call of the method."""
    real, calls = getattr(owner, method), []

    def signalling(*arguments):
        calls.append(None)
        if len(calls) == call:
            signal.raise_signal(number)
        return real(*arguments)

    monkeypatch.setattr(owner, method, signalling)
    return calls


@pytest.mark.parametrize(("method", "call"), [("update", 3), ("update", 14), ("evaluate", 3)])
def test_a_signal_saves_first_and_no_update_is_made_twice(tmp_path, monkeypatch, method, call):
    whole, broken = (Project(tmp_path / name, two_stages(epochs=2)) for name in "ab")
    whole.train()
    updates = signal_in(monkeypatch, Updater, "descend", None)
    signal_in(monkeypatch, Learner, method, call)
    with pytest.raises(KeyboardInterrupt):
        broken.train()
    assert_same_run(broken.train(resume=True), whole)
    assert len(updates) == 2 * 6 + 2 * 12


def test_a_run_without_a_checkpoint_is_resumed_with_its_options(tmp_path, monkeypatch):
    project = Project(tmp_path, points()).train()
    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(Learner, "update", mock.Mock(side_effect=Killed))
        project.train(epochs=5)
    project.train(resume=True)
    assert (project.result["run"], len(project.history)) == (2, 5)


def test_an_epoch_goes_on_with_smaller_batches_after_memory_ran_out(tmp_path, monkeypatch):
    whole = Project(tmp_path / "whole", points(batch=4)).train()
    signal_in(monkeypatch, Learner, "update", 4)
    with pytest.raises(KeyboardInterrupt):
        Project(tmp_path, points(batch=4)).train()
    resumed = Project(tmp_path, points(batch=2, accumulate=2)).train(resume=True)
    torch.testing.assert_close(resumed.weights(), whole.weights())
    assert resumed.history[1]["train"] == pytest.approx(whole.history[1]["train"])


def allow_only_small_files():
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))


def ask_for_too_much_memory():
    Updater.descend = lambda *_: torch.empty(1 << 60, dtype=torch.uint8)


@forking
@pytest.mark.parametrize(
    ("prepare", "words"),
    [
        (allow_only_small_files, "error[io]: cannot write"),
        (ask_for_too_much_memory, "error[training]: training ran out of memory"),
    ],
)
def test_a_lack_of_room_is_named_and_costs_no_checkpoint(tmp_path, prepare, words):
    whole, broken = (
        Project(tmp_path / name, scattered(NOISY, 20, optimizer="adam")) for name in "ab"
    )
    broken.train(epochs=1)
    worker = start(broken.folder, "--resume", "--epochs=3", prepare=prepare)
    assert worker.wait() == 1
    assert words in worker.output and "Traceback" not in worker.output
    assert_same_run(broken.train(resume=True, epochs=3), whole.train())


@forking
def test_a_folder_is_locked_until_its_run_is_killed(tmp_path):
    project = Project(tmp_path, points())
    worker = start(project.folder, "--epochs=1000000")
    try:
        worker.wait_for((project.folder / "runs/1/request.json").exists)
        source = (project.folder / "train.py").read_text()
        changed = {"overrides": ["train.batch=5"]}
        assert refusal(netc.train, project.spec, project.folder, **changed).code == "busy"
        assert refusal(netc.build, project.spec, project.folder, **changed).code == "busy"
        assert refusal(netc.export, project.folder).code == "busy"
        with pytest.raises(Error, match="another run or command is writing"):
            project.train()
        assert (project.folder / "train.py").read_text() == source
    finally:
        worker.process.kill()
        worker.wait()
    assert project.train().result["run"] == 2


@forking
def test_a_run_ends_when_the_command_that_holds_its_lock_is_gone(tmp_path):
    project = Project(tmp_path, points())
    assert start(project.folder, "--epochs=1000000", f"--parent={2**22 + 1}").wait() == 1
    assert same(project.weights(), project.initial)
