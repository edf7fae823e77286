"""`torch.onnx.export`, with either of its exporters."""

import os
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn


def export(
    model: nn.Module,
    examples: Sequence[Tensor],
    free_axes: Sequence[dict[int, str]],
    path: str | os.PathLike[str],
    exporter: str,
) -> None:
    """`exporter` is `dynamo`, the default one, or `legacy`, which traces."""
    names = [f"x{index}" for index in range(len(examples))]
    if exporter == "dynamo":
        options = {"dynamic_shapes": tuple(free_axes), "verbose": False}
    else:
        options = {"dynamic_axes": dict(zip(names, free_axes, strict=True)), "dynamo": False}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model.eval(), tuple(examples), path, input_names=names, **options)
