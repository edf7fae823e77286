from pathlib import Path
from typing import Annotated

import typer

from . import options
from .printing import print_json, remark, reported


def command(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="A build folder, a run in one, or a sweep's folder."),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="By default report.html: in DIR, or for several here.",
        ),
    ] = None,
    data: Annotated[
        str | None, typer.Option(metavar="PATH", help="By default, what the run trained on.")
    ] = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="By default val.")] = None,
    rows: Annotated[int, typer.Option(min=1, metavar="N", help="The most to look at.")] = 1000,
    as_json: options.Json = False,
) -> None:
    """Write one HTML page about a run, or one that compares several."""
    from netc.api.reports import report

    with reported(as_json):
        found = report(folders, output, data=data, split=split, rows=rows)
    remark(*(f"note: {note}" for note in found.notes))
    if as_json:
        print_json(found)
    else:
        print(f"wrote {found.page}: {', '.join(found.sections).lower()}")
