from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from netc.diagnostics import error

from . import options
from .printing import print_json, remark, reported


def _numbers[Number: (int, float)](
    text: str | None, kind: Callable[[str], Number], option: str
) -> list[Number] | None:
    try:
        return None if text is None else [kind(part) for part in text.strip("[]()").split(",")]
    except ValueError:
        message = f"{option} takes numbers with commas between them, not {text!r}"
        raise error("bad-option", message) from None


def command(
    model: options.ModelFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="By default build/<the model's stem>."),
    ] = None,
    image: Annotated[bool, Option("--image", help="The input is a picture.")] = False,
    mean: Annotated[
        str | None,
        Option(metavar="R,G,B", help="What was taken from the pixels, in units of 0..255."),
    ] = None,
    std: Annotated[
        str | None, Option(metavar="R,G,B", help="What they were then divided by; by default 255.")
    ] = None,
    resize: Annotated[
        int | None, Option(metavar="N", help="A picture's short side, before the crop.")
    ] = None,
    bgr: Annotated[bool, Option("--bgr", help="The model takes blue first, as in Caffe.")] = False,
    shape: Annotated[
        str | None,
        Option(metavar="SIZES", help="The input's sizes without the batch, as in 3,224,224."),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="The name of each class, on a line of its own.")
    ] = None,
    classifier: Annotated[
        bool | None,
        Option("--classifier/--no-classifier", help="Whether the first output scores classes."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Turn a feed-forward ONNX model into a spec, its weights and a build folder."""
    from netc.api.importing import import_model

    with reported(as_json):
        found = import_model(
            model,
            output,
            image=image,
            mean=_numbers(mean, float, "--mean"),
            std=_numbers(std, float, "--std"),
            resize=resize,
            bgr=bgr,
            shape=_numbers(shape, int, "--shape"),
            labels=labels,
            classifier=classifier,
        )
    remark(*found.remarks)
    if as_json:
        print_json(found)
        return
    print(f"imported {found.folder}: {found.layers:,} layers, {found.parameters:,} parameters")
    print(f"  {found.spec}")
    print(f"  {found.model}, within {found.difference:.0e} of the original")
