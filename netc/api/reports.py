"""`netc report`."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netc.diagnostics import error
from netc.reporting import GENERATOR, Outcome, comparison_page, run_page
from netc_runtime.data import write_text

from .faults import Location, reporting
from .report_subjects import Wanted, open_subject
from .run_records import read_run
from .variants import RECORD

PAGE = "report.html"


@dataclass(frozen=True)
class Reported:
    page: Path
    sections: list[str]
    outcomes: list[Outcome]  # one for each folder
    notes: list[str]


def check_page(path: Path) -> None:
    """Only an earlier report is ever replaced."""
    if path.exists():
        with path.open("rb") as file:
            if GENERATOR.encode() not in file.read(200):
                message = f"this would replace {path}, which is not a report of netc's"
                raise error("edited-file", message, hint="move it, or give -o another name")


def _expanded(path: Path) -> list[Path]:
    """A sweep's folder stands for its variants."""
    return sorted(record.parent for record in path.glob(f"*/{RECORD}")) or [path]


@reporting
def report(
    folders: Location | Sequence[Location],
    output: Location | None = None,
    *,
    data: Location | None = None,
    split: str | None = None,
    rows: int = 1000,
) -> Reported:
    """Write a page about a build folder's last run, or one that compares several."""
    given = list(map(Path, [folders] if isinstance(folders, str | os.PathLike) else folders))
    paths = [found for path in given for found in _expanded(path)]
    if not paths:
        raise error("bad-option", "a report needs at least one folder")
    if rows < 1:
        raise error("bad-option", f"`rows` must be 1 or more, not {rows}")
    if paths[1:] and (data or split):
        hint = "it shows the figures that the runs recorded; `netc eval` measures on other data"
        raise error("bad-option", "a comparison reads no data", hint=hint)
    runs = list(map(read_run, paths))
    target = Path(output or (Path() if given[1:] else given[0]))
    target = target / PAGE if target.is_dir() else target
    if target.suffix not in (".html", ".htm"):
        raise error("bad-option", f"the name of a page ends in .html, and {target} does not")
    check_page(target)
    if runs[1:]:
        (text, sections), notes = comparison_page(runs), []
    else:
        with tempfile.TemporaryDirectory(prefix="netc-report-") as scratch:
            subject, line = open_subject(runs[0], Wanted(data, split, rows), Path(scratch))
            (text, sections), notes = run_page(runs[0], subject, line), runs[0].notes
    write_text(target, text)
    titles = [section.title for section in sections if section.content]
    return Reported(target, titles, [run.outcome for run in runs], notes)
