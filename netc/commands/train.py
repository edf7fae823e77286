from typing import Annotated, Any

import typer

from . import options
from .printing import print_json, reported
from .sweep import run_sweep
from .verify import print_verified


def command(
    spec: options.Spec,
    data: options.Data = None,
    output: options.OutputFolder = None,
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N", help="For each stage.")] = None,
    weights: options.Weights = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the last run.")] = False,
    overrides: options.Overrides = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option("--sweep", metavar="KEY=A,B", help="Train each variant, and compare them."),
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu or cuda; cuda:1 is a second GPU.")
    ] = "auto",
    nproc: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Share each batch among N processes.")
    ] = None,
    towers: Annotated[
        str | None,
        typer.Option(metavar="DEVICES", help="One for each tower, such as cuda:0,cuda:1."),
    ] = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Keep no decoded images on disk.")
    ] = False,
    save_every: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="Inside an epoch; 120 by default."),
    ] = None,
    without: Annotated[
        str | None,
        typer.Option(metavar="NAMES", help="Any of bf16,channels-last,fused,compile,cuda-graphs."),
    ] = None,
    compiling: Annotated[
        bool, typer.Option("--compile", help="Use torch.compile, even if the run is short.")
    ] = False,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Build, run the emitted train.py, export the kept weights and verify the export."""
    from netc.api.training import train

    given: dict[str, Any] = {
        "data": data,
        "epochs": epochs,
        "weights": weights,
        "resume": resume,
        "overrides": overrides or (),
        "device": device,
        "nproc": nproc,
        "towers": towers or (),
        "cache": not no_cache,
        "save_every": save_every,
        "without": without or (),
        "compile": compiling,
        "force": force,
    }
    if sweeps:
        run_sweep(spec, sweeps, output, as_json, **given)
        return
    with reported(as_json):
        trained = train(spec, output, **given)
    if as_json:
        print_json(trained)
    else:
        print_verified(trained.verified)
