"""The drafted spec's text, and what it says of its guesses."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netc.diagnostics import quoted
from netc.spec.layer_syntax import name_from_file
from netc_runtime import data

from .columns import Column
from .networks import Parts, network_for
from .quoting import comment, one_line, scalar, sequence
from .survey import Survey, survey

_PLURALS = {
    "number": "numbers",
    "class": "categories",
    "labels": "lists of labels",
    "date": "dates",
    "text": "text",
}


@dataclass(frozen=True)
class Draft:
    text: str
    needs: list[str]  # the shipped files that it names
    guesses: list[str]


def _holds(column: Column) -> str:
    if column.kind == "image":
        channels, height, width = column.shape
        return f"{'grey' if channels == 1 else 'colour'} images of about {width}x{height}"
    gaps = " with empty cells" * ("missing" in column.options)
    return _PLURALS[column.kind] + gaps


def _task(target: Column) -> str:
    return {
        "class": f"one of {target.classes:,} classes ({target.commonest:.0%} in the largest)",
        "labels": f"any of {target.classes:,} labels",
        "tags": "a tag for each word",
        "mask": f"one of {target.classes} classes for each pixel",
        "number": "a number" if target.shape == (1,) else "numbers",
    }[target.kind]


def _guesses(found: Survey) -> list[str]:
    rows = ", ".join(f"{count:,} in {split}" for split, count in found.splits.items())
    held = "" if "val" in found.splits else "; a tenth of train is held out for validation"
    reason = f", chosen {found.reason}; --target names another" if found.reason else ""
    by_kind: dict[str, list[str]] = {}
    for column in found.features:
        by_kind.setdefault(_holds(column), []).append(column.name)
    lines = [
        f"Examples: {rows}{held}",
        *(
            f"Predicts {_task(t)}" + f": {quoted(t.bindings)}{reason}" * found.named
            for t in found.targets
        ),
        *(f"Reads {kind}" + f": {quoted(names)}" * found.named for kind, names in by_kind.items()),
        *(f"Leaves out `{name}`: {why}" for name, why in found.left_out.items()),
    ]
    return list(map(one_line, lines))


def _location(source: data.Source, spec: Path) -> str:
    """Relative to the spec, unless it is a data set's name or lies far away."""
    given = os.path.expanduser(source.location or "")
    if not os.path.exists(given):
        return given
    path, folder = Path(os.path.abspath(given)), spec.parent.resolve()
    near = path.is_relative_to(folder.parent) or not os.path.isabs(given)
    return Path(os.path.relpath(path, folder) if near else path).as_posix()


def _data(source: data.Source, location: str | None, found: Survey, parts: Parts) -> list[str]:
    lines = [f"  source: {scalar(location)}"] if location else []
    lines += [f"  encoding: {scalar(source.encoding)}"] * (source.encoding != "utf-8")
    lines += [f"  decimal: {scalar(source.decimal)}"] if source.decimal else []
    if found.named:
        lines.append("  bind:  # the columns that each input reads")
        for name, columns in parts.bind.items():
            lines.append(f"    {name}: {sequence(columns) if columns[1:] else scalar(columns[0])}")
    return lines


def draft(source: data.Source, targets: Sequence[str], spec: Path) -> Draft:
    found = survey(source, targets)
    parts, guesses, location = network_for(found), _guesses(found), _location(source, spec)
    fits = location.isprintable() and "$" not in location  # a spec would read $ as a param
    if not fits:
        guesses.append("A spec cannot hold this data's path, so give it as --data")
    header = [
        "# Drafted by `netc new --from-data`. Check its guesses, then train it:",
        f"#   netc train {one_line(shlex.quote(spec.name))}",
        *(line for guess in guesses for line in comment(f"- {guess}.")),
        "netc: 1",
        f"name: {scalar(name_from_file(spec.stem))}",
    ]
    sections = {
        "inputs": parts.inputs,
        "layers": parts.layers,
        "data": _data(source, location if fits else None, found, parts),
        "train": parts.train,
    }
    written = ["\n".join([f"{key}:", *lines]) for key, lines in sections.items() if lines]
    text = "\n\n".join(["\n".join(header), *parts.preamble, *written]) + "\n"
    return Draft(text, parts.needs, guesses)
