"""Rows that name their own cells: JSON Lines, and those written in a spec."""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .errors import Error
from .files import read_text
from .table import Table


def from_records(
    origin: str, records: Sequence[Mapping[str, Any]], base: Path, lines: list[int] | None = None
) -> Table:
    names = dict.fromkeys(name for record in records for name in record)
    return Table(origin, {name: [r.get(name) for r in records] for name in names}, base, lines)


def read_json_lines(path: Path, encoding: str) -> Table:
    records, lines = [], []
    for line, text in enumerate(io.StringIO(read_text(path, encoding), newline=None), 1):
        if not text.strip():
            continue
        hint = "JSON Lines has one whole {...} object on each line"
        try:
            record = json.loads(text)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            raise Error("bad-data", f"{path}, line {line}: not JSON: {reason}", hint) from None
        if not isinstance(record, dict):
            raise Error("bad-data", f"{path}, line {line}: not a JSON object", hint)
        records.append(record)
        lines.append(line)
    return from_records(str(path), records, path.parent, lines)
