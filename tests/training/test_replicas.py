"""Data-parallel processes, against one process that has the whole batch."""

import os
import shutil
import signal
import sys
from unittest import mock

import pytest
import torch
import torch.distributed.run

from netc.kit import processes
from netc.kit.launcher import launch
from netc.kit.learner import Learner
from netc.kit.options import Options
from netc_runtime.data import Error

from .projects import (
    CRITIC,
    GENERATOR,
    HIDDEN,
    OUT,
    Project,
    dense,
    figures,
    gan,
    history_of,
    pictures,
    points,
    same,
    scattered,
    write_pictures,
)
from .workers import Worker, forking, free_port, start, start_several

NORMED = [HIDDEN, {"batchnorm": {"name": "norm"}}, OUT]
SGD = {"type": "sgd", "lr": 0.05, "momentum": 0.9, "weight_decay": 0.01}
GENTLE = {"lr": 0.01}  # at which training is stable, and so does not magnify rounding


def together(project, count, *arguments):
    return [worker.succeed() for worker in start_several([project.folder] * count, *arguments)]


def assert_alike(found, expected):
    torch.testing.assert_close(found.weights(), expected.weights(), rtol=1e-4, atol=1e-5)
    for row, wanted in zip(history_of(found), expected.history, strict=True):
        for group in ("train", "val"):
            assert row[group] == pytest.approx(wanted[group], rel=1e-4)
        assert row["gradients"] == pytest.approx(wanted["gradients"], rel=2e-3)


def staged():
    """Batches of 7, 7, 7, 7 and 2; validation has 7 and 1. No loss reaches `spare`."""
    layers = [dense("spare", 2, "x"), dense("hidden", 5, "x", act="tanh"), *NORMED[1:]]
    stages = [{"freeze": ["hidden"], "accumulate": 2, "best": {"min": "loss"}}, {"clip": 0.5}]
    document = scattered(layers, 38, 8 / 38, batch=7, epochs=4, optimizer=SGD, stages=stages)
    return document | {"outputs": ["out", "spare"]}


def adversarial():
    document = gan([CRITIC | {"repeat": 2}, GENERATOR], batch=3, epochs=7, optimizer=SGD)
    document["modules"]["critic"].insert(1, {"batchnorm": {"name": "norm"}})
    document["data"]["split"] = {"val": 0.25}
    return document


@forking
@pytest.mark.parametrize(("spec", "count"), [(staged, 3), (adversarial, 2)])
def test_several_processes_reach_the_weights_and_figures_of_one(tmp_path, spec, count):
    project = Project(tmp_path / "several", spec())
    leader, *others = together(project, count)
    assert_alike(project, Project(tmp_path / "one", spec()).train())
    assert f"in {count} processes on cpu" in leader.output
    assert not any("epoch" in other.output for other in others)


@forking
def test_a_checkpoint_goes_from_one_process_to_two_and_back(tmp_path):
    data = write_pictures(tmp_path / "data")
    document = pictures(augment=["crop", "mirror"], batch=5, epochs=5, optimizer=SGD | GENTLE)
    document["layers"].insert(1, {"batchnorm": {"name": "norm"}})
    project = Project(tmp_path / "mixed", document, data=data).train(data, epochs=1)
    together(project, 2, "--resume", "--epochs=4", "--no-cache")
    project.train(resume=True, epochs=5)
    assert_alike(project, Project(tmp_path / "one", document, data=data).train(data))


def signal_the_second_at_its_third_update():
    real = Learner.update

    def update(self, number, *others):
        if self.layout.rank == 1 and number == 2:
            signal.raise_signal(signal.SIGTERM)
        real(self, number, *others)

    Learner.update = update


@forking
def test_a_signal_to_one_process_saves_all_and_they_resume_bit_for_bit(tmp_path):
    document = scattered([*NORMED[:2], {"dropout": 0.3}, OUT], 40, batch=5, optimizer="adam")
    whole, broken = Project(tmp_path / "a", document), Project(tmp_path / "b", document)
    together(whole, 2)
    workers = start_several([broken.folder] * 2, prepare=signal_the_second_at_its_third_update)
    assert [worker.wait() for worker in workers] == [130, 130]
    assert (broken.folder / "runs/1/last.safetensors").exists()
    together(broken, 2, "--resume")
    assert same(broken.weights(), whole.weights())
    assert figures(history_of(broken)) == figures(history_of(whole))


@forking
def test_when_one_process_dies_the_other_says_so(tmp_path):
    project = Project(tmp_path, points(NORMED, epochs=100_000))
    leader, other = start_several([project.folder] * 2)
    leader.wait_for((project.folder / "runs/1/metrics.jsonl").exists)
    other.process.kill()
    assert leader.wait() == 1
    assert processes.LOST in leader.output and "Traceback" not in leader.output


@forking
def test_a_bad_row_in_one_share_is_traced_by_all(tmp_path):
    layers = [{"expr": {"name": "logged", "formula": "log(x)"}}, *NORMED]
    document = points(layers)
    for number, row in enumerate(document["data"]["rows"]):
        row["x"] = [number - 0.5, 1, 1]
    for worker in start_several([Project(tmp_path, document).folder] * 2):
        assert worker.wait() == 1
        assert (
            "by update 1 of epoch 1/3; the first bad layer is the one with `log`" in worker.output
        )


@forking
def test_machines_with_other_data_are_refused(tmp_path):
    folders = [Project(tmp_path / str(rows), points(rows=rows)).folder for rows in (12, 11)]
    for worker in start_several(folders):
        assert worker.wait() == 1
        assert "processes 0 and 1 differ in the number of rows" in worker.output


def node(folder, rank, port):
    sys.path.insert(0, str(folder))
    meeting = ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    forked = ["--start-method=fork", "--run-path", str(folder / "train.py")]
    arguments = ["--device=cpu", "--resume", "--epochs=4"]
    torch.distributed.run.main(["--nnodes=2", f"--node-rank={rank}", *meeting, *forked, *arguments])


@forking
def test_two_torchrun_nodes_without_a_shared_disk_resume_a_run(tmp_path):
    document = scattered(NORMED, 40, batch=7, epochs=4, optimizer=SGD, best={"min": "loss"})
    first, port = Project(tmp_path / "first", document), free_port()
    second = shutil.copytree(first.folder, tmp_path / "second")
    first.train(epochs=1)
    nodes = [
        Worker(tmp_path, node, folder, n, port) for n, folder in enumerate([first.folder, second])
    ]
    for one in nodes:
        one.succeed()
    assert_alike(first, Project(tmp_path / "one", document).train())
    assert not (second / "runs").exists()


@forking
def test_nproc_starts_the_processes(tmp_path):
    project = Project(tmp_path / "two", points(batch=5))
    assert "in 2 processes" in start(project.folder, "--nproc=2").succeed().output
    assert_alike(project, Project(tmp_path / "one", points(batch=5)).train())


@forking
@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("os.kill(os.getpid(), 9)", "process 1 ended with status -9"),
        ('print(\'{"error": {"code": "io", "message": "its own"}}\'); exit(1)', "its own"),
    ],
)
def test_the_launcher_names_the_cause_and_ends_the_others(monkeypatch, second, message):
    monkeypatch.setattr("netc.kit.launcher._GRACE_SECONDS", 0)
    script = f"import os, time\nif os.environ['RANK'] == '1': {second}\ntime.sleep(600)"
    with pytest.raises(Error, match=message):
        launch([sys.executable, "-c", script], 2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (Options(nproc=2), ["cuda:0", "cuda:1"]),
        (Options(nproc=3, device="cpu"), ["cpu"] * 3),
        (Options(towers=["cuda:1", "cuda:0"]), ["cuda:1", "cuda:0"]),
        (Options(nproc=3), "3 processes need a GPU each, and `auto` gives 2"),
        (Options(nproc=2, device="cuda:1"), "`cuda:1` gives 1"),
        (Options(towers=["cuda:0", "cuda:2"]), "no `cuda:2`: PyTorch finds 2 GPUs"),
        (Options(towers=["cuda:0", "cuda"]), "cannot train on cuda:0,cuda"),
        (Options(towers=["cuda:0", "cpu"]), "cannot train on cuda:0,cpu"),
        (Options(towers=["cpu", "gpu"]), "there is no device `gpu`"),
        (Options(towers=["cpu", "cpu"], device="cuda"), "contradicts"),
        (Options(towers=["cpu", "cpu"], nproc=2), "takes no --nproc"),
    ],
)
def test_devices_on_a_machine_with_two_gpus(options, expected):
    with mock.patch.multiple(torch.cuda, is_available=lambda: True, device_count=lambda: 2):
        if isinstance(expected, list):
            assert list(map(str, processes.devices(options, processes.wanted(options)))) == expected
        else:
            with pytest.raises(Error, match=expected):
                processes.devices(options, processes.wanted(options))


def test_a_count_that_contradicts_torchrun_is_refused(tmp_path):
    project = Project(tmp_path, points())
    refused = pytest.raises(Error, match="ask for 3 processes, and 2 were started")
    with mock.patch.dict(os.environ, WORLD_SIZE="2"), refused:
        project.train(nproc=3)
