from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from . import options
from .printing import print_json, reported


class Target(StrEnum):
    portable = "portable"
    cpu = "cpu"
    cuda = "cuda"


class Precision(StrEnum):
    fp32 = "fp32"
    fp16 = "fp16"
    int8 = "int8"


class Format(StrEnum):
    onnx = "onnx"
    triton = "triton"
    web = "web"


def _print_comparison(precision: str, found: dict[str, Any]) -> None:
    if reason := found["without_answers"]:
        print(f"compared with fp32's results, as there are no answers to go by: {reason}")
    print(
        f"{found['output']}: {found['metric']} {found['value']:.4g} in {precision}, "
        f"{found['fp32']:.4g} in fp32 ({-found['points_lost'] or 0:+.2f} points), "
        f"on {found['examples']:,} examples of `{found['split']}`, on the {found['device']}"
    )
    if found["in_fp32"]:
        print("kept in fp32:", ", ".join(found["in_fp32"]))


def command(
    folder: options.BuildFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PATH", help="By default, in DIR.")
    ] = None,
    entry: Annotated[str | None, typer.Option(metavar="NAME", help="Only this entry.")] = None,
    target: Annotated[Target, typer.Option(help="What it should be fastest on.")] = Target.portable,
    precision: Annotated[
        Precision, typer.Option(help="Below fp32, it is calibrated and measured on --data.")
    ] = Precision.fp32,
    data: options.Data = None,
    max_loss: Annotated[
        float, typer.Option(min=0, metavar="POINTS", help="What fp16 or int8 may lose.")
    ] = 1.0,
    any_size: Annotated[
        bool, typer.Option("--any-size", help="The graph scales and crops images itself.")
    ] = False,
    format: Annotated[
        Format, typer.Option(help="A file, a model repository for Triton, or a static page.")
    ] = Format.onnx,
    max_batch: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="For triton: 32 by default; 0 turns batching off."),
    ] = None,
    web_runtime: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For web: copy this onnxruntime-web, and use no CDN."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write ONNX from a build folder's weights, alone, for Triton or in a web page."""
    from netc.api.bundles import Packing
    from netc.api.exporting import export_forms
    from netc.api.targets import checked_form

    with reported(as_json):
        wanted = checked_form(target.value, precision.value)
        packing = Packing(format.value, any_size, max_batch, web_runtime)
        written = export_forms(folder, output, entry, wanted, data, max_loss, packing)
    comparison = next(iter(written.values())).comparison
    if as_json:
        print_json({"models": list(written)} | ({"comparison": comparison} if comparison else {}))
        return
    if comparison:
        _print_comparison(precision.value, comparison)
    print(*(f"wrote {path}" for path in written), sep="\n")
