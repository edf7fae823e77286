"""What the benchmarks share: timing side by side, and printing a table."""

import compileall
import importlib.util
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for the peers too
HERE = Path(__file__).resolve().parent
SPECS = HERE.parent / "specs"
NETC = [sys.executable, "-m", "netc"]


@dataclass(frozen=True)
class Process:
    seconds: float
    megabytes: float  # the peak resident size
    output: str


def run_process(command: Sequence[object], **environment: object) -> Process:
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=errors, env=variables
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - began, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()}")
        unit = 1 if sys.platform == "darwin" else 1024
        return Process(seconds, usage.ru_maxrss * unit / 1e6, output.read())


def alternate(
    work: Mapping[str, Callable[[], object]], rounds: int, calls: int, warm_up: bool = True
) -> dict[str, float]:
    """Each one's median seconds. They take turns, so that a slow spell falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(rounds):
        for name, function in work.items():
            time.sleep(0.2)  # until the last one's threads have stopped spinning
            if warm_up:
                function()
            for _ in range(calls):
                began = time.perf_counter()
                function()
                times[name].append(time.perf_counter() - began)
    return {name: statistics.median(found) for name, found in times.items()}


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def compile_netc() -> None:
    """As pip does on installing, and has done for the peers."""
    for package in ("netc", "runtime"):
        compileall.compile_dir(HERE.parent / package, quiet=1)


def print_machine() -> None:
    threads = os.environ.get("OMP_NUM_THREADS")
    limit = f" (OMP_NUM_THREADS={threads})" if threads else ""
    print(
        f"{platform.platform()}, {os.cpu_count()} cores{limit},",
        f"Python {platform.python_version()}, torch {version('torch')}\n",
    )


def print_columns(*columns: str) -> None:
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_heading(*columns: str) -> None:
    print_machine()
    print_columns(*columns)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def print_ratio(work: str, ours: float, peer: str, theirs: float, remark: str = "") -> None:
    print_row(work, shown(ours), peer, shown(theirs), f"{theirs / ours:.2f}x", remark)


def print_ratio_heading() -> None:
    print_heading("Work", "netc", "Peer", "Peer's time", "Ratio", "")
