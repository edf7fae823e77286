"""Starting a run's processes on this machine, and ending them together."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from .data import Error
from .processes import LOST

_GRACE_SECONDS = 5.0  # for the others to notice that one has ended

type Process = subprocess.Popen[bytes]


def _environment(rank: int, count: int) -> dict[str, str]:
    defaults = {
        "OMP_NUM_THREADS": max(torch.get_num_threads() // count, 1),
        "GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1],  # loopback: no port faces the network
        "TORCH_CPP_LOG_LEVEL": "ERROR",  # or each would warn that it found no unused weight
    }
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    return {name: str(value) for name, value in {**defaults, **os.environ, **place}.items()}


def _wait(processes: Sequence[Process]) -> list[int | None]:
    """Each one's status, or None if it still runs some seconds after another has failed."""
    failed_at = None
    while True:
        statuses = [process.poll() for process in processes]
        failed_at = failed_at or (time.monotonic() if any(statuses) else None)
        if None not in statuses or (failed_at and time.monotonic() > failed_at + _GRACE_SECONDS):
            return statuses
        time.sleep(0.02)


def _report(path: Path) -> dict[str, Any]:
    last = path.read_text(encoding="utf-8").strip().rpartition("\n")[2]
    return dict(json.loads(last)) if last.startswith("{") and last.endswith("}") else {}


def _first_cause(
    statuses: Sequence[int | None], reports: Sequence[dict[str, Any]]
) -> BaseException:
    for report in reports:
        if "error" in report and report["error"]["message"] != LOST:
            return Error(**report["error"])
    hint = "--resume goes on from the last checkpoint"
    for rank, (status, report) in enumerate(zip(statuses, reports, strict=True)):
        if status == 130:
            return KeyboardInterrupt()
        if status and not report:
            killed = "; the system may have ended it for lack of memory" * (status == -9)
            message = f"process {rank} ended with status {status}, so the run stopped{killed}"
            return Error("training", message, hint)
    return Error("training", "the run's processes lost touch with each other", hint)


def launch(command: Sequence[str], count: int) -> dict[str, Any]:
    """Runs train.py's own command `count` times over. Returns the leader's result."""
    processes: list[Process] = []
    with tempfile.TemporaryDirectory(prefix="netc-") as scratch:
        outputs = [Path(scratch, str(rank)) for rank in range(count)]
        worker = [*command, "--json", f"--parent={os.getpid()}", f"--store={scratch}/store"]
        try:
            for rank, path in enumerate(outputs):
                with path.open("wb") as output:
                    environment = _environment(rank, count)
                    processes.append(subprocess.Popen(worker, stdout=output, env=environment))
            statuses = _wait(processes)
        except KeyboardInterrupt:
            for process in processes:
                process.terminate()  # they save first
            _wait(processes)
            raise
        finally:
            for process in processes:
                process.kill()
                process.wait()
        reports = list(map(_report, outputs))
    if statuses != [0] * count:
        raise _first_cause(statuses, reports)
    return reports[0]
