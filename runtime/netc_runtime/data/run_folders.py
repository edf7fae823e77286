"""What netc and train.py both do with a build folder: lock it, and find the run to resume."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import Error
from .provenance import read_provenance

REQUEST, LAST, BEST = "request.json", "last.safetensors", "best.safetensors"
RUN_STATE = "netc.run"  # in the metadata of LAST
_LOCK = ".lock"
# What a killed command leaves. safetensors writes to a `.tmp` file of its own first.
_SCRATCH_FOLDERS = (".partial-*", "runs/.partial-*")
_SCRATCH_FILES = (
    ".*.safetensors.*.partial",
    ".build.json.*.partial",
    "runs/*/.*.partial",
    "runs/*/.tmp??????",
    "runs/*/samples/.*.partial",
)


def _sweep(folder: Path) -> None:
    for pattern in _SCRATCH_FOLDERS:
        for path in folder.glob(pattern):
            shutil.rmtree(path, ignore_errors=True)
    for pattern in _SCRATCH_FILES:
        for path in folder.glob(pattern):
            path.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing there. The system lets go of it when this one ends."""
    import filelock  # inference has no need of it

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.resolve() / _LOCK, timeout=0, is_singleton=True)
    try:
        held = lock.acquire()
    except filelock.Timeout:
        hint = "wait for it to end, or give this command another folder"
        raise Error("busy", f"another run or command is writing to {folder}", hint) from None
    with held:
        if lock.lock_counter == 1:
            _sweep(folder)
        yield


def run_folders(folder: Path) -> list[Path]:
    """In the order of their numbers."""
    found = (path for path in folder.glob("runs/*") if path.name.isdecimal())
    return sorted(found, key=lambda path: int(path.name))


def run_to_resume(folder: Path) -> Path | None:
    """None if the first run was killed before it left a trace, and so has only to start."""
    for run in reversed(run_folders(folder)):
        if (run / LAST).exists() or (run / REQUEST).exists():
            return run
    weights = folder / "weights.safetensors"
    found = read_provenance(weights) if weights.exists() else None
    if found and found.run:  # starting afresh would replace what the user meant to go on with
        message = f"{folder} has no run with a checkpoint to resume"
        raise Error("no-run", message, "train without --resume")
    return None


def read_request(run: Path) -> dict[str, Any]:
    """The `function`, `data` and `epochs` that a run was started with."""
    try:
        request = json.loads((run / REQUEST).read_text(encoding="utf-8"))
        return {key: request[key] for key in ("function", "data", "epochs")}
    except (ValueError, KeyError, TypeError):
        raise Error("no-run", f"{run / REQUEST} is damaged", "train without --resume") from None
