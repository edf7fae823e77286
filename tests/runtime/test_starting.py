"""What a command loads before it can start, and what it may send to a terminal."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support import ROOT

from . import models

NEVER = {"torch", "yaml", "sacrebleu", "netc.spec", "netc.ops", "netc.backends"}
SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from netc.commands import main
main()
"""


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", "numpy netc_runtime pydantic"),
        ("run model.onnx x.npy", "onnx netc_runtime.evaluation netc_runtime.benchmarking"),
        ("eval model.onnx --data x.npz", "onnx netc_runtime.benchmarking"),
        ("bench model.onnx --seconds 0 --no-layers", "onnx netc_runtime.evaluation"),
    ],
)
def test_a_command_imports_only_what_it_needs(tmp_path, line, unwanted):
    models.echo(tmp_path)
    np.save(tmp_path / "x.npy", np.eye(3))
    np.savez(tmp_path / "x.npz", x=np.eye(3), kind=np.arange(3))
    runs = line != "--help"
    command = [sys.executable, "-c", SCRIPT, *line.split(), *["--device", "cpu"] * runs]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    loaded = set(done.stderr.splitlines()[-1].split())
    assert loaded & (NEVER | set(unwanted.split())) == set()
    assert ("netc.commands.train" in loaded) != runs


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_results_that_cannot_be_printed():
    with open("/dev/full", "w") as full:
        command = [sys.executable, ROOT / "cli.py", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error[io]: stdout")


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX terminal")
def test_a_terminal_is_sent_no_codes(tmp_path):
    labels = ("\x1b]0;title\x07", "[bold]b[/bold]", "\x9b2J\r")
    model = models.echo(tmp_path, models.data.Class("kind", 3, labels, target=True))
    path = model.path.rename(tmp_path / "\x1b[2J.onnx")
    np.save(tmp_path / "x.npy", np.eye(3))
    command = [sys.executable, ROOT / "cli.py", "run", path, tmp_path / "x.npy"]
    (reader, terminal), shown = os.openpty(), b""
    with subprocess.Popen(command, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with open(reader, "rb", 0) as screen, contextlib.suppress(OSError):  # Linux's end of file
            while chunk := screen.read(4096):
                shown += chunk
    text = shown.decode().replace("\r\n", "\n")
    assert all(line.isprintable() for line in text.split("\n"))
    assert r"\x1b]0;title\x07" in text and "[bold]b[/bold]" in text
