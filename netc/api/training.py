"""`netc train`: build, run the emitted train.py, export and verify."""

import importlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netc.diagnostics import Error, error
from netc.ir.network import Network
from netc.passes import function_hash, inline
from netc.spec import Overrides
from netc_runtime.data import (
    LAST,
    begin_run,
    discard_run,
    is_waiting,
    locked,
    read_request,
    read_run_state,
    run_to_resume,
)

from .compiled import CompiledFolder
from .exporting import export_entries, exportable_weights
from .faults import Location, reporting, require
from .folder import INITIAL, WEIGHTS, Folder, default_folder, file_names
from .project_files import plan_files
from .sizing import compile_sized
from .starting_weights import starting_weights
from .verifying import Verified, verify_entries
from .weight_files import function_of, write_weights


@dataclass(frozen=True)
class Trained:
    folder: Path
    run: int
    kept: dict[str, Any]  # the row of `history` whose weights were exported
    history: list[dict[str, Any]]  # stage, epoch, lr, seconds, and the train and val figures
    verified: list[Verified]  # one for each ONNX file


def _run_script(folder: Path, arguments: list[str]) -> dict[str, Any]:
    command = [sys.executable, str(folder / "train.py"), "--json", *arguments]
    command.append(f"--parent={os.getpid()}")  # this process holds the folder's lock
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            # Verifying needs torch here too, and importing it takes seconds.
            importlib.import_module("netc.kit.probing")
            output, _ = process.communicate()
        except BaseException:  # the run must not outlive its caller
            try:
                process.wait(1)  # Ctrl-C at a terminal has reached it too
            except subprocess.TimeoutExpired:
                process.terminate()  # a job in the background ignores SIGINT
            process.communicate()  # it saves first
            raise
    last = output.strip().rpartition("\n")[2]
    result: dict[str, Any] = json.loads(last) if last.startswith("{") else {}
    if failure := result.get("error"):
        raise error(failure["code"], failure["message"], hint=failure["hint"])
    if process.returncode or not result:
        killed = "; the system may have ended it for lack of memory" * (process.returncode == -9)
        message = f"{folder / 'train.py'} ended with status {process.returncode}{killed}"
        raise error("training", message, hint="--resume goes on from the last checkpoint")
    return result


@dataclass(frozen=True)
class _Resumed:
    run: Path
    function: str | None
    checkpoint: Path | None = None
    # What a run without a checkpoint was given.
    data: str | None = None
    weights: str | None = None


def _resumed(path: Path) -> _Resumed | None:
    if (run := run_to_resume(path)) is None:
        return None
    if (checkpoint := run / LAST).exists():
        read_run_state(run)  # what train.py would refuse is refused before anything is replaced
        return _Resumed(run, function_of(checkpoint), checkpoint)
    request = read_request(run)
    return _Resumed(run, request["function"], data=request["data"], weights=request["weights"])


def _from_anywhere(location: Location | None) -> str | None:
    """A path made absolute. The name of a data set or of a model on a hub stays as it is."""
    if not location:
        return None
    return os.path.abspath(location) if os.path.exists(location) else os.fspath(location)


def _listed(names: str | Sequence[str]) -> str | None:
    return (names if isinstance(names, str) else ",".join(names)) or None


def _check_numbers(epochs: int | None, nproc: int | None, save_every: float | None) -> None:
    for name, count in (("epochs", epochs), ("nproc", nproc)):
        if count is not None and count < 1:
            raise error("bad-option", f"`{name}` must be 1 or more, not {count}")
    if save_every is not None and not 0 <= save_every < math.inf:
        raise error("bad-option", f"`save_every` must be 0 or more seconds, not {save_every}")


def _prepare(
    network: Network,
    spec: Location,
    folder: Folder,
    weights: Location | None,
    resume: bool,
    force: bool,
) -> None:
    """Write the project, and leave trained weights and their ONNX files until the run has ended."""
    files, path = plan_files(network, spec, folder, force), folder.path
    function, trained = function_hash(inline(network.graph)), folder.trained_weights(force)
    name = INITIAL if trained else WEIGHTS
    present = path / (name if (path / name).exists() else WEIGHTS)
    in_place = resume and function_of(present) == function
    start = None if in_place else starting_weights(network, weights, for_training=True)
    removed = files.unused if trained else [*files.unused, INITIAL]
    if not trained and not force and function_of(path / WEIGHTS) not in (None, function):
        removed += file_names(network)  # they hold the seeded weights of another network
    undoable = trained is not None and trained.function != function
    with folder.updating(files.model_hash, removed, undoable) as staging:
        files.write(staging)
        if start:
            write_weights(staging / name, start.arrays, start.provenance)
    for remark in (*network.remarks, *files.remarks, *(start.notes if start else ())):
        print(remark, file=sys.stderr)


def _new_run(folder: Path, arguments: list[str], request: dict[str, Any]) -> dict[str, Any]:
    """The run is numbered at once, so that --resume finds it after a kill in torch's import."""
    run = begin_run(folder, request | {"waiting": True})
    try:
        return _run_script(folder, arguments)
    except Error:
        if is_waiting(run):
            discard_run(run)
        raise


@reporting
def train(
    spec: Location,
    output: Location | None = None,
    *,
    data: Location | None = None,
    epochs: int | None = None,
    weights: Location | None = None,
    resume: bool = False,
    overrides: Overrides = (),
    device: str = "auto",
    nproc: int | None = None,
    towers: str | Sequence[str] = (),
    cache: bool = True,
    save_every: float | None = None,
    without: str | Sequence[str] = (),
    compile: bool = False,
    force: bool = False,
) -> Trained:
    """Progress goes to stderr. The folder's earlier results stay until the run has ended well."""
    _check_numbers(epochs, nproc, save_every)
    path = Path(output) if output else default_folder(spec)
    folder = Folder(path)
    resumed = _resumed(path) if resume else None
    checkpoint = resumed.checkpoint if resumed else None
    if resumed:
        data, weights = data or resumed.data, weights or resumed.weights
    # A new run is sized by its data, and takes only vocabularies from its starting weights.
    start = checkpoint or weights
    network = compile_sized(spec, overrides, data, checkpoint, download=True, start=start)
    if not network.stages:
        hint = "write `train.loss`, or put `predicts: INPUT` on the last layer"
        raise error("missing-key", f"{spec} does not say what to learn", hint=hint)
    if not (data or checkpoint or network.data["location"] or network.data["rows"]):
        raise error("no-data", f"{spec} names no data", hint="pass --data PATH")
    function = function_hash(inline(network.graph))
    if resumed and resumed.function != function:
        hint = "give the same spec and --set as before, or train without --resume"
        raise error("changed-function", f"{resumed.run} trained another network", hint=hint)
    require("torch", "training", "train")
    require("tensorboard", "training", "train")
    options = {
        "data": data and os.fspath(data),
        "epochs": epochs,
        "device": device,
        "nproc": nproc,
        "towers": _listed(towers),
        "without": _listed(without),
        "save-every": save_every,
    }
    arguments = [f"--{key}={value}" for key, value in options.items() if value is not None]
    arguments += ["--no-cache"] * (not cache) + ["--compile"] * compile
    given = {"data": _from_anywhere(data), "weights": _from_anywhere(weights)}
    request = {"function": function, "epochs": epochs, **given}
    with locked(path):
        try:
            _prepare(network, spec, folder, weights, resumed is not None, force)
            if resumed:
                result = _run_script(path, [*arguments, "--resume"])
            else:
                result = _new_run(path, arguments, request)
        finally:
            folder.settle()
        compiled = CompiledFolder.read(path)
        export_entries(compiled, exportable_weights(compiled), file_names(compiled.network))
        verified = verify_entries(compiled, "cpu" if device == "cpu" else "auto")
    return Trained(path, result["run"], result["kept"], result["history"], verified)
