"""`netc train`: build, run the emitted train.py, export and verify."""

import importlib
import json
import math
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netc.diagnostics import error
from netc.ir.network import Network
from netc.passes import function_hash, inline
from netc.spec import Overrides
from netc_runtime.data import LAST, locked, read_request, run_to_resume

from .exporting import export
from .faults import Location, reporting, require
from .folder import INITIAL, WEIGHTS, Folder, default_folder
from .project_files import plan_files
from .sizing import compile_sized
from .starting_weights import starting_weights
from .verifying import Verified, verify
from .weight_files import provenance_of, write_weights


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


def _function_of(weights: Path) -> str | None:
    found = provenance_of(weights) if weights.exists() else None
    return found.function if found else None


@dataclass(frozen=True)
class _Resumed:
    run: Path
    function: str | None
    checkpoint: Path | None = None
    data: str | None = None  # what a run without a checkpoint was given


def _resumed(path: Path) -> _Resumed | None:
    if (run := run_to_resume(path)) is None:
        return None
    if (checkpoint := run / LAST).exists():
        return _Resumed(run, _function_of(checkpoint), checkpoint)
    request = read_request(run)
    return _Resumed(run, request["function"], data=request["data"])


def _listed(names: str | Sequence[str]) -> str | None:
    return (names if isinstance(names, str) else ",".join(names)) or None


def _check_numbers(epochs: int | None, nproc: int | None, save_every: float | None) -> None:
    for name, count in (("epochs", epochs), ("nproc", nproc)):
        if count is not None and count < 1:
            raise error("bad-option", f"`{name}` must be 1 or more, not {count}")
    if save_every is not None and not 0 <= save_every < math.inf:
        raise error("bad-option", f"`save_every` must be 0 or more seconds, not {save_every}")


@contextmanager
def _undone_on_failure(folder: Folder, function: str, force: bool) -> Iterator[None]:
    """A failed run of another network must not part the folder's weights from their sources."""
    old = folder.trained_weights(force)
    if old is None or old.function == function:
        yield
        return
    with folder.snapshot() as restore:
        try:
            yield
        except BaseException:
            if _function_of(folder.path / WEIGHTS) == old.function:
                restore()
            raise


def _prepare(
    network: Network,
    spec: Location,
    folder: Folder,
    weights: Location | None,
    resume: bool,
    force: bool,
) -> None:
    """Write the project, and leave trained weights and ONNX files until the run has new ones."""
    files, path = plan_files(network, spec, folder, force), folder.path
    name = INITIAL if folder.trained_weights(force) else WEIGHTS
    present = path / (name if (path / name).exists() else WEIGHTS)
    in_place = resume and _function_of(present) == function_hash(inline(network.graph))
    start = None if in_place else starting_weights(network, weights, for_training=True)
    with folder.updating(files.model_hash) as staging:
        files.write(staging)
        if start:
            write_weights(staging / name, start.arrays, start.provenance)
    if name == WEIGHTS:
        (path / INITIAL).unlink(missing_ok=True)
    folder.remove_others(files.texts)
    for remark in (*network.remarks, *files.remarks, *(start.notes if start else ())):
        print(remark, file=sys.stderr)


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
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", device):
        hint = "give auto, cpu, cuda or cuda:N"
        raise error("bad-option", f"there is no device `{device}`", hint=hint)
    path = Path(output) if output else default_folder(spec)
    resumed = _resumed(path) if resume else None
    checkpoint, data = (resumed.checkpoint, data or resumed.data) if resumed else (None, data)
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
    arguments += ["--resume"] * resume + ["--no-cache"] * (not cache) + ["--compile"] * compile
    with locked(path):
        folder = Folder(path)
        with _undone_on_failure(folder, function, force):
            _prepare(network, spec, folder, weights, resumed is not None, force)
            result = _run_script(path, arguments)
        export(path)
        verified = verify(path, device="cpu" if device == "cpu" else "auto")
    return Trained(path, result["run"], result["kept"], result["history"], verified)
