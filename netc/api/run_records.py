"""Reading what a build folder holds of a run, without PyTorch."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from netc.diagnostics import error
from netc.ir.network import Network
from netc.reporting import Outcome, Run, Status
from netc.spec import compile_spec
from netc_runtime import data

from .folder import SPEC, WEIGHTS, Folder, stored_provenance
from .variants import Record


def _state(run: Path) -> dict[str, Any]:
    """The checkpoint's history, of which metrics.jsonl is a copy; or that, if it alone is left."""
    if (run / data.LAST).exists():
        return data.read_run_state(run)
    try:
        lines = (run / "metrics.jsonl").read_text(encoding="utf-8").splitlines()
        return {"history": list(map(json.loads, lines))}
    except ValueError as failure:
        raise error("no-run", f"the history of {run} is damaged: {failure}") from None


def _has_history(run: Path) -> bool:
    return (run / data.LAST).exists() or (run / "metrics.jsonl").exists()


def _is_complete(network: Network, state: dict[str, Any]) -> bool:
    rows = [row for row in state["history"] if row["stage"] == len(network.stages)]
    if state.get("underway") or not rows:
        return False
    settings = network.stages[-1].settings
    best = settings["best"][1] if "best" in settings else {}
    return data.stage_is_over(rows, state.get("epochs") or settings["epochs"], best)


def _numbers(path: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path.stem)]


def _read(folder: Path, path: Path) -> Run:
    network, state, number = compile_spec(path / SPEC), _state(path), int(path.name)
    history: Sequence[Any] = state["history"]
    complete, best = _is_complete(network, state), state.get("best")
    held = stored_provenance(folder).run
    if complete and held == number:
        weights = folder / WEIGHTS
    else:
        has_best = best is not None and (path / data.BEST).exists()
        weights = path / (data.BEST if has_best else data.LAST)
    notes = [] if complete else ["This run has not finished. The page shows its checkpoint."]
    if held and held != number:
        notes.append(f"The folder's own weights and ONNX files are those of run {held}.")
    kept = history[-1 if best is None else best] if history else None
    return Run(
        Outcome(folder, "finished" if complete else "unfinished", number, kept),
        network,
        weights if weights.exists() else None,
        history,
        state.get("data"),
        state.get("epochs"),
        sorted(path.glob("samples/*.png"), key=_numbers),
        notes,
    )


def _without_run(folder: Path) -> Run:
    network = compile_spec(Folder.existing(folder).path / SPEC)
    begun = [run for run in data.run_folders(folder)[-1:] if not _has_history(run)]
    request = data.read_request(begun[0]) if begun and (begun[0] / data.REQUEST).exists() else {}
    trained = stored_provenance(folder).trained
    notes = [] if trained else ["The weights are untrained, so what they give means nothing."]
    outcome = (
        Outcome(folder, "unfinished", int(begun[0].name)) if request else Outcome(folder, "no run")
    )
    location, epochs = request.get("data"), request.get("epochs")
    return Run(outcome, network, folder / WEIGHTS, data=location, epochs=epochs, notes=notes)


def _latest(folder: Path) -> Run:
    Folder.existing(folder)
    if runs := list(filter(_has_history, data.run_folders(folder))):
        run = _read(folder, runs[-1])
        same = (folder / SPEC).read_bytes() == (runs[-1] / SPEC).read_bytes()
        # Otherwise a build has replaced the run's weights since.
        if stored_provenance(folder).run or (same and run.outcome.status == "unfinished"):
            return run
    return _without_run(folder)


def read_run(path: Path) -> Run:
    """`path` is a build folder, which stands for its last run, or one of its `runs/<n>`."""
    if path.parent.name == "runs" and path.name.isdecimal() and path.is_dir():
        return _read(Folder.existing(path.parent.parent).path, path)
    record = Record.read(path)
    if record is None or not record.is_current(path) or (record.ended and not record.error):
        return _latest(path)
    run = Run(Outcome(path, "unfinished"))
    if record.progress[:1] != record.began_after:  # the variant has a run of its own
        last = data.run_folders(path)[-1]
        if _has_history(last):
            run = _read(path, last)
        else:
            request = data.read_request(last)
            outcome = Outcome(path, "unfinished", int(last.name))
            network = compile_spec(last / SPEC)
            run = Run(outcome, network, data=request["data"], epochs=request["epochs"])
    if not record.error:
        return run
    status: Status = "diverged" if record.code == "diverged" else "failed"
    failed = replace(run.outcome, status=status, error=record.error)
    return replace(run, outcome=failed)
