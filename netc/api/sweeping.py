"""`netc train --sweep`: a folder for each variant, and a page that compares them."""

import hashlib
import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from netc.diagnostics import Error, error
from netc.passes import function_hash, inline
from netc.reporting import Outcome
from netc.spec import Overrides
from netc.spec.loading import load
from netc_runtime.data import locked

from .faults import Location, reporting
from .folder import WEIGHTS, default_folder
from .reports import PAGE, check_page, report
from .sizing import compile_sized
from .training import train
from .variants import Record, Sweeps, as_texts, combinations, folder_name, progress
from .weight_files import function_of

# Every variant would fail in the same way, or another command is at work.
_FATAL = ("busy", "missing-package")


@dataclass(frozen=True)
class Variant:
    settings: dict[str, str]  # as YAML
    outcome: Outcome
    skipped: bool  # an earlier command had finished it


@dataclass(frozen=True)
class Swept:
    page: Path
    variants: list[Variant]


def _overrides(spec: Path, fixed: list[str], settings: Mapping[str, str]) -> list[str]:
    """`seed` is short for `train.seed`, unless a param has that name."""
    paths = {} if "seed" in load(spec, fixed).section("params") else {"seed": "train.seed"}
    return [*fixed, *(f"{paths.get(key, key)}={value}" for key, value in settings.items())]


def _request(spec: Path, overrides: list[str], options: Mapping[str, Any]) -> str:
    given = [options.get(key) for key in ("data", "weights")]
    places = [os.path.abspath(p) if p and os.path.exists(p) else p for p in given]
    text = json.dumps([load(spec, overrides).plain(), places], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _same_function(spec: Path, folder: Path, overrides: list[str]) -> bool:
    """A request's hash does not cover the other specs that this one uses as modules."""
    if not (weights := folder / WEIGHTS).exists():
        return False
    with suppress(Error):  # training will say what is wrong
        network = compile_sized(spec, overrides, None, weights, start=weights)
        return function_hash(inline(network.graph)) == function_of(weights)
    return False


def _train(
    spec: Path, folder: Path, overrides: list[str], request: str, resume: bool, options: Any
) -> bool:
    """Returns whether there was anything to do."""
    record = Record(request, options.get("epochs"), progress(folder))
    old = Record.read(folder)
    done = old and old.ended and not old.error and old.is_current(folder)
    same = resume and old and old.request == request
    if old and same and (not done or _same_function(spec, folder, overrides)):
        if done and record.epochs in (None, old.epochs):
            return False
        # If it never began a run, the folder's last run is that of some other request.
        record = replace(record, began_after=old.began_after)
    else:
        record = replace(record, began_after=record.progress[:1])
    record.write(folder)
    try:
        begun = record.progress[:1] != record.began_after
        train(spec, folder, overrides=overrides, resume=begun, **options)
    except Error as failure:
        if (code := failure.diagnostics[0].code) in _FATAL:
            raise
        print(failure, file=sys.stderr)
        record = replace(record, error=str(failure), code=code)
    replace(record, ended=True, progress=progress(folder)).write(folder)
    return True


@reporting
def sweep(
    spec: Location,
    sweeps: Sweeps,
    output: Location | None = None,
    *,
    resume: bool = False,
    overrides: Overrides = (),
    **options: Any,
) -> Swept:
    """Train every combination of the values, with `train`'s `options`. A failure raises nothing."""
    path, variants = Path(spec), combinations(sweeps)
    root = Path(output or f"{default_folder(spec)}-sweep")
    if (root / WEIGHTS).exists():
        hint = "give -o a folder for the sweep alone"
        raise error("bad-option", f"{root} is the build folder of one network", hint=hint)
    if options.get("epochs") and "train.epochs" in variants[0]:
        raise error("bad-option", "--epochs would replace each swept value of `train.epochs`")
    changes = [_overrides(path, as_texts(overrides), settings) for settings in variants]
    requests = [_request(path, found, options) for found in changes]  # a typo stops it here
    folders = [root / folder_name(settings) for settings in variants]
    check_page(root / PAGE)
    skipped: list[bool] = []
    with locked(root):
        for folder, found, request in zip(folders, changes, requests, strict=True):
            print(f"variant {len(skipped) + 1} of {len(folders)}: {folder}", file=sys.stderr)
            skipped.append(not _train(path, folder, found, request, resume, options))
        page = report(folders, root / PAGE)
    return Swept(page.page, list(map(Variant, variants, page.outcomes, skipped)))
