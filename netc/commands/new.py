import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .printing import print_json, print_table, reported


def _names() -> list[str]:
    from netc.api.shipped import shipped

    return list(shipped())


def command(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="A shipped spec.", autocompletion=_names)
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="A .yaml file, or a folder.")
    ] = None,
    from_data: Annotated[
        str | None, Option("--from-data", metavar="PATH", help="A folder or a table to draft for.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option("--target", metavar="COLUMN", help="A column to predict. Repeatable."),
    ] = None,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Start a spec from a shipped one, or from your data. Alone, list the shipped specs."""
    from netc.api.creating import new
    from netc.api.shipped import shipped

    if not (name or from_data or output or target):
        if as_json:
            print_json(shipped())
        else:
            print_table(shipped().items(), "<<")
        return
    with reported(as_json):
        mark = decimal.value if decimal else None
        made = new(
            name, output, from_data=from_data, target=target, encoding=encoding, decimal=mark
        )
    if as_json:
        print_json(made)
        return
    needs = ", ".join(path.name for path in made.others)
    print(f"wrote {made.spec}" + f", with {needs} beside it" * bool(needs))
    for guess in made.guesses:
        print(f"  {guess}")
    print(f"next: netc {'train' if from_data else 'check'} {shlex.quote(str(made.spec))}")
