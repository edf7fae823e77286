import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netc.diagnostics import error

from . import options
from .predictions import print_neighbours, print_results, print_results_json, print_tensors
from .printing import describe_model, json_line, print_json, remark, reported

if TYPE_CHECKING:
    from netc_runtime import Model


def _end(unreadable: list[str]) -> None:
    from netc_runtime.data import unreadable_report

    if unreadable:
        remark(f"error[bad-image]: {unreadable_report(unreadable)}")
        raise typer.Exit(1)


def _search(
    model_file: Path, files: list[Path], folder: Path, count: int, device: str, as_json: bool
) -> None:
    from netc.api.inference import load, nearest

    with reported(as_json):
        model = load(model_file, device)
        found = nearest(model, files, folder, count=count)
        describe_model(model)
    (print_json if as_json else print_neighbours)(found)
    _end(found.unreadable)


def _run_foreign(model: "Model", files: list[Path], given: dict[str, Any], as_json: bool) -> None:
    from netc.api.inference import run_tensors

    with reported(as_json):
        if len(files) != 1 or given.keys() - {"output"}:
            message = f"{model.path} was not written by netc, so it runs only on raw tensors"
            raise error("bad-input", message, hint="give one NPY or NPZ file, and at most -o")
        arrays = run_tensors(model, files[0], **given)
        describe_model(model)
    if as_json:
        outputs = {name: array.tolist() for name, array in arrays.items()}
        print(json_line({"device": model.device, "outputs": outputs}))
    elif given:
        print(f"wrote {', '.join(arrays)} to {given['output']}")
    else:
        print_tensors(arrays)


def _predict(model: "Model", files: list[Path], given: dict[str, Any], as_json: bool) -> None:
    from netc.api.inference import stream

    with reported(as_json):
        results = stream(model, files, **given)
        describe_model(model)
    heading: dict[str, object] = {"device": model.device, "trained": model.trained}
    if results.seed is not None:
        heading["seed"] = results.seed
        if "seed" not in given:
            remark(f"seed: {results.seed}")
    stdout = sys.stdout
    with reported(as_json=False), closing(results):  # the JSON has begun, and reports its own
        if as_json:
            print_results_json(results, heading, stdout)
        elif "output" in given:
            print(f"wrote {sum(1 for _ in results):,} results to {given['output']}", file=stdout)
        else:
            print_results(results, stdout)
    _end(results.unreadable)


def command(
    model_file: options.ModelFile,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Images, folders, tables, NPY or lines of text."),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(help="A text or a class, for a model that takes one.")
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
    count: Annotated[
        int | None, typer.Option("-n", metavar="N", help="Samples for each input.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same samples.")] = None,
    prompt: Annotated[
        str | None, typer.Option(help="How each result starts: a text, or an image.")
    ] = None,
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
        int | None, typer.Option("-k", metavar="N", help="How many --nearest finds: 5 by default.")
    ] = None,
    device: options.RunDevice = "auto",
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Label images and texts, fill in a table, translate, draw samples, or search images."""
    from netc.api.inference import load

    settings: dict[str, Any] = {
        "text": text,
        "output": output,
        "n": count,
        "seed": seed,
        "prompt": prompt,
        "temperature": temperature,
        "top_k": top_k,
        "max_length": max_length,
        "keep": keep,
    }
    given = {key: value for key, value in settings.items() if value is not None}
    if near:
        if given:
            message = "it takes only images and -k, and prints what it finds"
            raise typer.BadParameter(message, param_hint="--nearest")
        wanted = 5 if neighbours is None else neighbours
        return _search(model_file, files or [], near, wanted, device, as_json)
    if neighbours is not None:
        raise typer.BadParameter("it goes with --nearest; sampling has --top-k", param_hint="-k")
    with reported(as_json):
        model = load(model_file, device)
        foreign = model.signature.contract is None
    if foreign:
        return _run_foreign(model, files or [], given, as_json)
    return _predict(model, files or [], given | {"encoding": encoding, "decimal": decimal}, as_json)
