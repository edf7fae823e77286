"""`netc new`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netc.diagnostics import error

from .faults import Location, reporting
from .shipped import copies, copy_of


@dataclass(frozen=True)
class Created:
    spec: Path
    others: list[Path]  # what the spec needs, beside it
    guesses: list[str]  # what was made of the data


def _place(output: Location | None, stem: str) -> Path:
    path = Path(output or "")
    return path if path.suffix.lower() in (".yaml", ".yml") else path / f"{stem}.yaml"


def _write(spec: Path, text: str, others: dict[str, str]) -> list[Path]:
    """The spec comes last. A file that it needs may be there already, if it is the same."""
    from netc_runtime.data import write_text  # it imports NumPy

    hint = "-o takes another file name, or a folder"
    if os.path.lexists(spec):
        raise error("exists", f"{spec} already exists", hint=hint)
    if spec.name in others:
        raise error("exists", f"the new spec needs a shipped file named {spec.name}", hint=hint)
    needed = {spec.with_name(name): found for name, found in others.items()}
    missing = {path: found for path, found in needed.items() if not os.path.lexists(path)}
    for path, found in needed.items():
        if path not in missing and path.read_bytes() != found.encode():
            message = f"{spec.name} needs the shipped {path.name}, and {path} is another file"
            raise error("exists", message, hint="-o takes a new folder")
    for path, found in {**missing, spec: text}.items():
        write_text(path, found)
    return list(needed)


@reporting
def new(
    name: str | None = None,
    output: Location | None = None,
    *,
    from_data: Location | None = None,
    target: str | Sequence[str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Created:
    """Copy the shipped spec `name`, or draft one for some data. It never replaces a file."""
    if name and from_data:
        hint = f"`netc train {name}.yaml --data PATH` trains a shipped spec on your data"
        raise error("bad-option", "give a shipped spec's name or --from-data, not both", hint=hint)
    if not from_data:
        if not name or target or decimal or encoding != "utf-8":
            message = "give a shipped spec's name alone, or --from-data with its options"
            raise error("bad-option", message)
        name = name.removesuffix(".yaml")
        spec = _place(output, Path(name).name)
        return Created(spec, _write(spec, *copy_of(name, spec.name)), [])
    from netc_runtime.data import Source

    from .drafting import draft

    spec = _place(output, Path(os.path.abspath(from_data)).stem or "network")
    source = Source(os.fspath(from_data), encoding=encoding, decimal=decimal)
    drafted = draft(source, [target] if isinstance(target, str) else target or (), spec)
    return Created(spec, _write(spec, drafted.text, copies(drafted.needs)), drafted.guesses)
