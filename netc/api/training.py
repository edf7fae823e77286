"""`netc train`: build, run the emitted train.py, export and verify."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netc.diagnostics import error
from netc.passes import function_hash, inline
from netc.spec import Overrides

from .building import compile_sized, default_folder, write_folder
from .exporting import export
from .faults import Location, reporting, require
from .folder import INITIAL, WEIGHTS
from .verifying import Verified, verify
from .weight_files import provenance_of


@dataclass(frozen=True)
class Trained:
    folder: Path
    run: int
    kept: dict[str, Any]  # the row of `history` whose weights were exported
    history: list[dict[str, Any]]  # stage, epoch, lr, seconds, and the train and val figures
    verified: list[Verified]  # one for each ONNX file


def _run_script(folder: Path, arguments: list[str]) -> dict[str, Any]:
    command = [sys.executable, str(folder / "train.py"), "--json", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output, _ = process.communicate()
        except BaseException:  # the run must not outlive its caller
            try:
                process.wait(1)  # Ctrl-C at a terminal has reached it too
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
            process.wait()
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
    force: bool = False,
) -> Trained:
    """Progress goes to stderr. The folder's earlier results stay until the run has ended well."""
    path = Path(output) if output else default_folder(spec)
    start = path / (INITIAL if (path / INITIAL).exists() else WEIGHTS)
    if resume and not any(path.glob("runs/*/last.safetensors")):
        raise error(
            "no-run",
            f"{path} has no run with a checkpoint to resume",
            hint="train without --resume",
        )
    network = compile_sized(spec, overrides, data, start if resume else None, download=True)
    if not network.stages:
        hint = "write `train.loss`, or put `predicts: INPUT` on the last layer"
        raise error("missing-key", f"{spec} does not say what to learn", hint=hint)
    if not (data or resume or network.data["location"] or network.data["rows"]):
        raise error("no-data", f"{spec} names no data", hint="pass --data PATH")
    if resume and getattr(provenance_of(start), "function", "") != function_hash(
        inline(network.graph)
    ):
        hint = "give the same spec and --set as before, or train without --resume"
        raise error("changed-function", f"{path} was training another network", hint=hint)
    require("torch", "training", "train")
    built = write_folder(network, spec, path, weights, force, "resume" if resume else "train")
    for remark in built.remarks:
        print(remark, file=sys.stderr)
    options = {"data": data and os.fspath(data), "epochs": epochs, "device": device}
    arguments = [f"--{key}={value}" for key, value in options.items() if value is not None]
    result = _run_script(path, arguments + ["--resume"] * resume)
    export(path)
    verified = verify(path, device="cpu" if device == "cpu" else "auto")
    return Trained(path, result["run"], result["kept"], result["history"], verified)
