from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .printing import describe_model, print_json, remark, reported

if TYPE_CHECKING:
    from netc_runtime.results import Result


def _print_result(row: "Result") -> None:
    print(*row.source.values())
    for name, value in row.outputs.items():
        if isinstance(value, list) and isinstance(value[0], dict):
            if len(row.outputs) > 1:
                print(f"  {name}:")
            print(
                *(f"  {guess['probability']:6.1%}  {guess['label']}" for guess in value), sep="\n"
            )
        else:
            text = str(value)
            print(f"  {name}: {text[:200]}{' ... (-o or --json gives all)' * (len(text) > 200)}")


def command(
    model_file: options.ModelFile,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Images, folders, CSV, JSON Lines, NPZ or NPY."),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="A text, for a model that takes one.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="A CSV file, or a folder for masks."),
    ] = None,
    device: options.Device = options.DeviceName.auto,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Predict: the top five labels of each image, or a CSV's rows with their predictions."""
    from netc.api.inference import load, run
    from netc_runtime.data import unreadable_report

    with reported(as_json):
        model = load(model_file, device.value)
        results = run(
            model, files or (), text=text or (), output=output, encoding=encoding, decimal=decimal
        )
        describe_model(model)
    if as_json:
        summary = {"device": model.device, "trained": model.trained}
        print_json({**summary, "results": results.rows, "unreadable": results.unreadable})
    elif output:
        print(f"wrote {len(results.rows):,} results to {output}")
    elif results.from_files:
        for row in results.rows:
            _print_result(row)
    elif results.rows:
        print(results.csv(), end="")
    if results.unreadable:
        remark(f"error[bad-image]: {unreadable_report(results.unreadable)}")
        raise typer.Exit(1)
