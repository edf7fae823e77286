"""Rows that name their own cells: JSON Lines, and those written in a spec."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import Error
from .files import filled_lines
from .limits import MOST_DEPTH, check_filled
from .table import Table


def from_records(
    origin: str, records: Sequence[Mapping[str, Any]], base: Path, lines: list[int] | None = None
) -> Table:
    names = dict.fromkeys(name for record in records for name in record)
    check_filled(origin, len(records), len(names), sum(map(len, records)))
    return Table(origin, {name: [r.get(name) for r in records] for name in names}, base, lines)


def _too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MOST_DEPTH):
        groups = (found.values() if isinstance(found, dict) else found for found in level)
        level = [inner for group in groups for inner in group if type(inner) in (list, dict)]
    return bool(level)


def _record(text: str, place: str) -> dict[str, Any]:
    hint = "JSON Lines has one whole {...} object on each line"
    with suppress(RecursionError):
        try:
            record = json.loads(text)
        except ValueError as error:
            reason = getattr(error, "msg", error)
            raise Error("bad-data", f"{place}: not JSON: {reason}", hint) from None
        if not isinstance(record, dict):
            raise Error("bad-data", f"{place}: not a JSON object", hint)
        if text.count("[") + text.count("{") <= MOST_DEPTH or not _too_deep(record):
            return record
    raise Error("too-large", f"{place}: it is nested more than {MOST_DEPTH} deep")


def read_json_lines(path: Path, encoding: str) -> Table:
    lines, name = filled_lines(path, encoding), str(path)
    records = [_record(text, f"{name}, line {number}") for number, text in lines.items()]
    return from_records(name, records, path.parent, list(lines))
