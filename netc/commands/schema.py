from pathlib import Path
from typing import Annotated

from typer import Option

from . import options
from .printing import print_json, reported


def command(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .json file, not stdout.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print the JSON Schema of specs, for completion in editors."""
    from netc.api.editors import schema

    with reported(as_json):
        found = schema(output)
    if output is None:
        print_json(found)
    elif as_json:
        print_json({"schema": output})
    else:
        print(f"wrote {output}")
