from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .printing import print_json, reported

if TYPE_CHECKING:
    from netc.api.verifying import Verified


def print_verified(results: "Sequence[Verified]") -> None:
    for found in results:
        print(f"{found.model} matches PyTorch to {found.difference:.1e}, on the {found.device}")


def command(
    folder: options.BuildFolder,
    model: Annotated[
        Path | None, typer.Argument(metavar="[MODEL.onnx]", help="By default, each of DIR's own.")
    ] = None,
    device: options.RunDevice = "auto",
    as_json: options.Json = False,
) -> None:
    """Compare PyTorch and ONNX; on a mismatch, name the first layer that differs."""
    from netc.api.verifying import verify

    with reported(as_json):
        results = verify(folder, model, device=device)
    if as_json:
        print_json(results)
    else:
        print_verified(results)
