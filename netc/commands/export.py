from pathlib import Path
from typing import Annotated

import typer

from . import options
from .printing import print_json, reported


def command(
    folder: options.BuildFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, in DIR.")
    ] = None,
    entry: Annotated[str | None, typer.Option(metavar="NAME", help="Only this entry.")] = None,
    as_json: options.Json = False,
) -> None:
    """Write ONNX from a build folder's weights."""
    from netc.api.exporting import export

    with reported(as_json):
        paths = export(folder, output, entry=entry)
    if as_json:
        print_json({"models": paths})
    else:
        print(*(f"wrote {path}" for path in paths), sep="\n")
