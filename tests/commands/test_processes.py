"""Whole processes, as a user starts them."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys

import pytest

import netc
from tests.support import ROOT, SPECS
from tests.training.projects import Project, pictures, points, same, write_pictures

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and signals")


def without(blocked, script, *arguments):
    """A command that runs a script where importing any of `blocked` fails."""
    code = f"""
import os, runpy, sys
sys.modules.update(dict.fromkeys({blocked!r}))
del sys.argv[0]
sys.path[0] = os.path.dirname(sys.argv[0])
runpy.run_path(sys.argv[0], run_name="__main__")
"""
    return [sys.executable, "-c", code, str(script), *map(str, arguments)]


def cli(*arguments, blocked=(), status=0):
    command = without(blocked, ROOT / "cli.py", *arguments)
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def test_xor_trains_exports_and_runs(tmp_path):
    trained = json.loads(cli("train", SPECS / "xor.yaml", "-o", tmp_path, "--json").stdout)
    assert trained["kept"]["train"]["top1"] == 1
    assert trained["verified"][0]["difference"] < 1e-4
    netc.export(tmp_path)
    lines = cli("run", tmp_path / "model.onnx", SPECS / "xor.csv", blocked=["torch"]).stdout
    rows = [[int(float(cell)) for cell in line.split(",")[:3]] for line in lines.splitlines()[1:]]
    assert len(rows) == 4 and all(a ^ b == answer for a, b, answer in rows)


def test_check_needs_no_numpy_onnx_or_torch():
    heavy = ["numpy", "onnx", "onnxruntime", "torch"]
    assert "60,965,224" in cli("check", SPECS / "alexnet.yaml", blocked=heavy).stdout


def test_build_and_export_need_no_torch_and_train_says_that_it_does(tmp_path):
    spec, blocked = SPECS / "xor.yaml", ["torch"]
    assert "9 parameters" in cli("build", spec, "-o", tmp_path, blocked=blocked).stdout
    assert "model.onnx" in cli("export", tmp_path, blocked=blocked).stdout
    assert "needs torch" in cli("train", spec, "-o", tmp_path, blocked=blocked, status=1).stderr


@posix_only
def test_the_project_trains_without_netc_and_shows_a_bar_on_a_terminal(tmp_path):
    data = write_pictures(tmp_path / "data")
    project = Project(tmp_path, pictures(batch=2, augment=["crop", "mirror"]), data=data)
    blocked = ["netc", "netc_runtime", "onnx", "onnxruntime", "pydantic", "yaml"]
    command = without(blocked, project.folder / "train.py", "--data", data)
    reader, terminal = os.openpty()
    shown, environment = b"", os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=environment) as process:
        os.close(terminal)
        with open(reader, "rb", 0) as screen, contextlib.suppress(OSError):  # Linux's end of file
            while chunk := screen.read(4096):
                shown += chunk
    assert process.returncode == 0, shown
    assert b"9/9" in shown and b"kept epoch 2 of run 1" in shown
    netc.export(project.folder)
    last = json.loads((project.folder / "runs/1/metrics.jsonl").read_text().splitlines()[-1])
    measured = netc.evaluate(project.folder / "model.onnx", data).outputs["out"].metrics
    assert measured["top1"] == last["val"]["top1"] > 0.5


def test_an_error_in_the_run_reaches_the_caller(tmp_path):
    project = Project(tmp_path, points(loss="mean(log(out))"))
    with pytest.raises(netc.Error, match=r"error\[diverged\]: the loss is nan"):
        netc.train(project.spec, project.folder)


@posix_only
def test_ending_netc_train_ends_the_run_and_leaves_the_results(tmp_path):
    project = Project(tmp_path, points()).train()
    weights = project.weights()
    arguments = ["train", project.spec, "-o", project.folder, "--epochs", 100_000]
    command = without([], ROOT / "cli.py", *arguments)
    in_background = functools.partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=in_background
    ) as process:
        assert any(line.startswith("epoch") for line in process.stderr)
        process.terminate()
        rest = process.stderr.read()  # it ends only when the run has ended too
    assert process.returncode == 128 + signal.SIGTERM
    assert "--resume" in rest and "Traceback" not in rest
    assert same(project.weights(), weights)
    assert project.train(resume=True, epochs=1).result["run"] == 2
