import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from . import options
from .printing import print_json, remark, reported


class Format(StrEnum):
    svg = "svg"
    mermaid = "mermaid"


def command(
    spec: options.Spec,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .svg, .mmd or .md file. By default build/<the spec's stem>.svg.",
        ),
    ] = None,
    format: Annotated[
        Format | None, Option("--format", help="Without -o, print the diagram in this format.")
    ] = None,
    entry: Annotated[
        str | None, Option("--entry", metavar="NAME", help="Draw only what this entry runs.")
    ] = None,
    unfold: Annotated[
        list[str] | None,
        Option("--unfold", metavar="NAME", help="A layer's path, or a block for all its uses."),
    ] = None,
    depth: Annotated[
        int, Option("--depth", metavar="N", min=0, help="Unfold this many levels of blocks.")
    ] = 0,
    data: options.Data = None,
    overrides: options.Overrides = None,
    as_json: options.Json = False,
) -> None:
    """Draw the layers, with their shapes and parameters, as SVG or Mermaid."""
    from netc.api.drawing import draw

    if not output and not format:
        output = Path("build", f"{spec.stem}.svg")
    with reported(as_json):
        drawing = draw(
            spec,
            output,
            format=format and format.value,
            entry=entry,
            unfold=unfold or (),
            depth=depth,
            data=data,
            overrides=overrides or (),
        )
    remark(*drawing.remarks)
    if as_json:
        print_json(drawing)
    elif drawing.path:
        print(f"wrote {drawing.path}")
    else:
        sys.stdout.buffer.write(drawing.text.encode())  # both formats are UTF-8, in any locale
