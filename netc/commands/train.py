from typing import Annotated

import typer

from . import options
from .printing import print_json, reported
from .verify import print_verified


def command(
    spec: options.Spec,
    data: options.Data = None,
    output: options.OutputFolder = None,
    epochs: Annotated[int | None, typer.Option(min=1, metavar="N", help="For each stage.")] = None,
    weights: options.Weights = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the last run.")] = False,
    overrides: options.Overrides = None,
    device: options.Device = options.DeviceName.auto,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Build, run the emitted train.py, export the kept weights and verify the export."""
    from netc.api.training import train

    with reported(as_json):
        trained = train(
            spec,
            output,
            data=data,
            epochs=epochs,
            weights=weights,
            resume=resume,
            overrides=overrides or (),
            device=device.value,
            force=force,
        )
    if as_json:
        print_json(trained)
    else:
        print_verified(trained.verified)
