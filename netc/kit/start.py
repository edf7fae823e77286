"""Where a run starts: at the folder's initial weights, or at the last run's checkpoint."""

import json
from dataclasses import dataclass
from pathlib import Path

from . import data
from .runs import INITIAL, WEIGHTS, Run, State


@dataclass(frozen=True)
class Start:
    weights: Path
    provenance: data.Provenance  # of those weights
    edited_model: str | None  # the hash of model.py, if it is no longer what netc wrote
    state: State
    run: Run | None = None  # the one to go on with

    @property
    def from_checkpoint(self) -> bool:
        return self.run is not None and self.weights == self.run.last


def edited_model(folder: Path) -> str | None:
    try:
        written = json.loads((folder / "build.json").read_text(encoding="utf-8"))["model"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        written = None  # without the record, model.py counts as the user's
    found = data.code_hash((folder / "model.py").read_bytes())
    return None if found == written else found


def _provenance(path: Path) -> data.Provenance:
    if not path.exists() or (found := data.read_provenance(path)) is None:
        hint = "run `netc build` again; its --weights option brings in other weights"
        raise data.Error("bad-weights", f"{path} is missing, or netc did not write it", hint)
    return found


def _another_network(run: Run) -> data.Error:
    message = f"run {run.number} trained another network than the one that is here now"
    return data.Error("changed-function", message, "train without --resume, to start a new run")


def find_start(folder: Path, resume: bool) -> Start:
    initial = folder / (INITIAL if (folder / INITIAL).exists() else WEIGHTS)
    provenance, edited = _provenance(initial), edited_model(folder)
    if not resume or (found := data.run_to_resume(folder)) is None:
        return Start(initial, provenance, edited, State())
    run = Run(found)
    if not run.last.exists():
        request = data.read_request(found)
        if request["function"] != provenance.function:
            raise _another_network(run)
        state = State(data=request["data"], epochs=request["epochs"])
        return Start(initial, provenance, edited, state, run)
    saved = _provenance(run.last)
    if (saved.function, saved.edited_model) != (provenance.function, edited):
        raise _another_network(run)
    return Start(run.last, saved, edited, run.read_state(), run)
