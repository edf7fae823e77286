"""The files that predictions are saved as: CSV and masks."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from .data import replacing
from .data.numerals import is_number

_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_PALETTE = [*_BLACK, *_WHITE, *(step * i % 256 for i in range(2, 256) for step in (115, 43, 201))]


def _as_text(cell: Any) -> str:
    """A spreadsheet would run a cell that starts as a formula does, so that gets a quote first."""
    # Before Python 3.13, `csv` leaves a lone carriage return unquoted, where it would end the row.
    text = re.sub(r"\r\n?", "\n", "" if cell is None else str(cell))
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text)
    return f"'{text}" if is_formula else text


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    names = list(dict.fromkeys(name for record in records for name in record))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_as_text, names))
    writer.writerows([_as_text(record.get(name)) for name in names] for record in records)
    return text.getvalue()


def write_mask(ids: NDArray[Any], path: Path) -> str:
    """A palette PNG: its values are the class numbers, and it shows each class in a colour."""
    image = PIL.Image.fromarray(ids.astype(np.uint8))
    image.putpalette(_PALETTE)
    with replacing(path) as scratch:
        image.save(scratch, "PNG")
    return str(path)
