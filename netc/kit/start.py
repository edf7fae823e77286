"""Where a run starts: at the folder's initial weights, or at the last run's checkpoint."""

from dataclasses import dataclass
from pathlib import Path

from . import data
from .data import INITIAL, WEIGHTS
from .runs import Run, State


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
    written, _ = data.read_manifest(folder)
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
    if (folder / data.PENDING).exists():  # model.py may be another network's than the weights are
        message = f"a command was killed while it replaced the files of {folder}"
        raise data.Error("training", message, f"`netc export {folder}` completes them")
    if (folder / WEIGHTS).exists():  # the run will replace them, so a newer format is refused now
        data.read_provenance(folder / WEIGHTS)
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
