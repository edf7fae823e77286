"""What netc and train.py both do with a build folder: lock it, and read and write its records."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import Error
from .files import replacing, write_text
from .provenance import parse_versioned, read_metadata, read_provenance

WEIGHTS, INITIAL = "weights.safetensors", "initial.safetensors"
SPEC, MANIFEST = "spec.yaml", "build.json"
PENDING = ".pending"  # an update that a killed command did not finish
REQUEST, LAST, BEST = "request.json", "last.safetensors", "best.safetensors"
RUN_STATE = "netc.run"  # in the metadata of LAST
_FORMAT = 1  # of MANIFEST, REQUEST and RUN_STATE
LOCK, PARTIAL = ".lock", ".partial-"  # a folder whose name starts so goes with the lock
# What a killed command leaves. safetensors writes to a `.tmp` file of its own first.
_SCRATCH_FOLDERS = (f"{PARTIAL}*", f"runs/{PARTIAL}*")
_SCRATCH_FILES = (
    ".*.safetensors.*.partial",
    ".tmp??????",
    "runs/*/.*.partial",
    "runs/*/.tmp??????",
    "runs/*/samples/.*.partial",
)


def _sweep(folder: Path) -> None:
    for pattern in _SCRATCH_FOLDERS:
        for path in folder.glob(pattern):
            shutil.rmtree(path, ignore_errors=True)
    for pattern in _SCRATCH_FILES:
        for path in filter(Path.is_file, folder.glob(pattern)):
            path.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps other processes from writing there. The system lets go of it when this one ends."""
    import filelock  # inference has no need of it

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder.resolve() / LOCK, timeout=0, is_singleton=True)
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
    weights = folder / WEIGHTS
    found = read_provenance(weights) if weights.exists() else None
    if found and found.run:  # starting afresh would replace what the user meant to go on with
        message = f"{folder} has no run with a checkpoint to resume"
        raise Error("no-run", message, "train without --resume")
    return None


def _dump(record: dict[str, Any], **options: Any) -> str:
    return json.dumps({"format": _FORMAT, **record}, **options)


def read_manifest(folder: Path) -> tuple[str, dict[str, list[str]]]:
    """The `code_hash` of model.py and each file's hashes, as netc wrote them."""
    try:
        manifest = parse_versioned((folder / MANIFEST).read_bytes(), _FORMAT, folder / MANIFEST)
        return manifest["model"], {name: list(found) for name, found in manifest["files"].items()}
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return "", {}  # without a record, every file that is there counts as the user's


def write_manifest(folder: Path, model: str, files: dict[str, list[str]]) -> None:
    write_text(folder / MANIFEST, _dump({"model": model, "files": files}, indent=1) + "\n")


def read_request(run: Path) -> dict[str, Any]:
    """The `function`, `data`, `epochs` and `weights` that a run was given; if it is `waiting`."""
    try:
        request = parse_versioned((run / REQUEST).read_bytes(), _FORMAT, run / REQUEST)
        given = {key: request[key] for key in ("function", "data", "epochs")}
        return given | {key: request.get(key) for key in ("weights", "waiting")}
    except (ValueError, KeyError):
        raise Error("no-run", f"{run / REQUEST} is damaged", "train without --resume") from None


def is_waiting(run: Path) -> bool:
    """Whether `netc train` has made this folder, and no train.py has taken it over."""
    try:
        return not (run / LAST).exists() and bool(read_request(run)["waiting"])
    except (OSError, Error):
        return False


def begin_run(folder: Path, request: dict[str, Any]) -> Path:
    """A new run's folder. `request` is what --resume needs until there is a checkpoint."""
    last = next(reversed(run_folders(folder)), None)
    if last and is_waiting(last):
        run = scratch = last
        request = {"weights": read_request(last)["weights"], **request}  # only netc knows them
    else:
        run = folder / "runs" / str(int(last.name) + 1 if last else 1)
        scratch = run.with_name(PARTIAL + run.name)
    if (folder / SPEC).exists():  # so that its weights outlive a change of the spec
        with replacing(scratch / SPEC, durable=True) as copy:
            shutil.copyfile(folder / SPEC, copy)
    write_text(scratch / REQUEST, _dump(request) + "\n")
    return scratch.rename(run)


def discard_run(run: Path) -> None:
    """Of one that could not begin: it must not take a number, nor be what --resume finds."""
    shutil.rmtree(run.rename(run.with_name(PARTIAL + run.name)))
    if not any(run.parent.iterdir()):
        run.parent.rmdir()


def read_run_state(run: Path) -> dict[str, Any]:
    """How far the run had come at its last checkpoint."""
    try:
        return parse_versioned(read_metadata(run / LAST)[RUN_STATE], _FORMAT, run / LAST)
    except (ValueError, KeyError) as error:
        raise Error("no-run", f"the history of {run} is damaged: {error}") from None


def run_state_metadata(state: dict[str, Any]) -> dict[str, str]:
    return {RUN_STATE: _dump(state, default=vars)}
