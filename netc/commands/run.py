from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .printing import describe_model, print_json, remark, reported

if TYPE_CHECKING:
    from netc_runtime.results import Result
    from netc_runtime.vectors import Neighbours


def _print_result(row: "Result", texts: set[str]) -> None:
    """`texts` are the outputs that are text. One alone is printed bare, so that it can be piped."""
    if len(row.outputs) == 1 and texts:
        print(*row.outputs.values())
        return
    print(*row.source.values())
    for name, value in row.outputs.items():
        if name in texts:
            print(f"  {name}: {value}")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            if len(row.outputs) > 1:
                print(f"  {name}:")
            print(
                *(f"  {guess['probability']:6.1%}  {guess['label']}" for guess in value), sep="\n"
            )
        else:
            text = str(value)
            print(f"  {name}: {text[:200]}{' ... (-o or --json gives all)' * (len(text) > 200)}")


def _print_neighbours(found: "Neighbours", as_json: bool) -> None:
    if as_json:
        return print_json(found)
    for query, nearest in zip(found.queries, found.nearest, strict=True):
        print(f"{query} ({found.measure} distance)")
        for name, distance in nearest:
            print(f"  {distance:8.4g}  {name}")


def _end(unreadable: list[str]) -> None:
    from netc_runtime.data import unreadable_report

    if unreadable:
        remark(f"error[bad-image]: {unreadable_report(unreadable)}")
        raise typer.Exit(1)


def command(
    model_file: options.ModelFile,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Images, folders, tables, NPY or lines of text."),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="A text, for a model that takes one.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A CSV, NPY or NPZ file; a folder for pictures, or a PNG for their grid.",
        ),
    ] = None,
    count: Annotated[int, typer.Option("-n", metavar="N", help="Samples for each input.")] = 1,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same samples.")] = None,
    prompt: Annotated[str | None, typer.Option(help="How a translation or caption starts.")] = None,
    temperature: Annotated[float | None, typer.Option(help="Lower is safer; 0 is greedy.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Sample among this many; 0 is all.")] = None,
    max_length: Annotated[int | None, typer.Option(help="In tokens, with the prompt.")] = None,
    keep: Annotated[
        float | None, typer.Option(help="The share of an image that is given, from the top.")
    ] = None,
    near: Annotated[
        Path | None,
        typer.Option("--nearest", metavar="DIR", help="Find the most alike images there."),
    ] = None,
    neighbours: Annotated[
        int, typer.Option("-k", metavar="N", help="How many --nearest finds.")
    ] = 5,
    device: options.Device = options.DeviceName.auto,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Label images and texts, fill in a table, translate, draw samples, or search images."""
    from netc.api.inference import load, nearest, run

    if near and (output or text or count != 1):
        raise typer.BadParameter(
            "it takes images, and prints what it finds", param_hint="--nearest"
        )
    with reported(as_json):
        model = load(model_file, device.value)
        if near:
            found = nearest(model, files or (), near, count=neighbours)
            describe_model(model)
            _print_neighbours(found, as_json)
            return _end(found.unreadable)
        results = run(
            model,
            files or (),
            text=text or (),
            output=output,
            encoding=encoding,
            decimal=decimal,
            prompt=prompt,
            n=count,
            seed=seed,
            temperature=temperature,
            top_k=top_k,
            max_length=max_length,
            keep=keep,
        )
        describe_model(model)
    if results.seed is not None and seed is None:
        remark(f"seed: {results.seed}")
    if as_json:
        summary: dict[str, object] = {"device": model.device, "trained": model.trained}
        summary |= {} if results.seed is None else {"seed": results.seed}
        print_json({**summary, "results": results.rows, "unreadable": results.unreadable})
    elif output:
        print(f"wrote {len(results.rows):,} results to {output}")
    elif results.from_files:
        names = {field.name for field in model.contract.fields if field.kind == "text"}
        texts = {found.name for found in model.contract.outputs if found.predicts in names}
        for index, row in enumerate(results.rows):
            if index and results.seed is not None and texts and not model.required:
                print("-" * 40)  # a sample may have several lines
            _print_result(row, texts)
    elif results.rows:
        print(results.csv(), end="")
    return _end(results.unreadable)
