"""Saving pixels as PNG files."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from .files import replacing

_GAP, _GAP_GREY = 2, 128


def write_png(pixels: NDArray[Any], path: Path) -> str:
    """`pixels` is [H, W, C], from 0 to 255."""
    whole = np.nan_to_num(pixels).round().astype(np.uint8)
    with replacing(path) as scratch:
        PIL.Image.fromarray(whole[..., 0] if whole.shape[2] == 1 else whole).save(scratch, "PNG")
    return str(path)


def grid(images: NDArray[Any]) -> NDArray[Any]:
    """[N, H, W, C] as one image, in rows."""
    columns = math.ceil(math.sqrt(len(images)))
    gaps = [(0, -len(images) % columns), (0, _GAP), (0, _GAP), (0, 0)]
    cells = np.pad(images, gaps, constant_values=_GAP_GREY)
    rows = cells.reshape(-1, columns, *cells.shape[1:]).swapaxes(1, 2)
    return rows.reshape(-1, columns * cells.shape[2], cells.shape[3])[:-_GAP, :-_GAP]
