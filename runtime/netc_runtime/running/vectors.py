"""A model's outputs as whole arrays: in NumPy's files, or as a grid of images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .. import data
from ..contract import Contract
from ..data import Error
from ..model import Model
from ..predictions import Predictions
from ..sampling import Sampling
from .destinations import refuse_overwriting, refuse_several
from .gathering import Part, Request
from .writing import open_sheet, write_npy, write_npz

ARRAY_SUFFIXES = (".npy", ".npz", ".png")


def predict_all(
    model: Model, parts: Sequence[Part], sampling: Sampling
) -> tuple[list[str], Predictions, list[str]]:
    """The names of the rows that could be read, their predictions, and the unreadable images."""
    batches = [
        (rows + part.first, predictions)
        for part in parts
        for rows, _, predictions in model.stream(part.examples, True, sampling, part.first)
    ]
    unreadable = [message for part in parts for message in part.examples.unreadable]
    if not batches:
        raise Error("bad-image", f"no image can be read. The first: {unreadable[0]}")
    names = [name for part in parts for name in part.names()]
    read = np.sort(np.concatenate([rows for rows, _ in batches]))
    return [names[row] for row in read], Predictions.joined(batches), unreadable


def _check_kind(contract: Contract, output: Path) -> None:
    suffix = output.suffix.lower()
    if suffix == ".npy":
        refuse_several([found.name for found in contract.outputs])
    draws = any(isinstance(contract.target_of(found), data.Image) for found in contract.outputs)
    if suffix == ".png" and not draws:
        message = f"{output} would be a grid of images, and the model gives none"
        raise Error("bad-option", message, "masks go in a folder, and other results in a CSV file")


def write_arrays(model: Model, request: Request, output: Path) -> tuple[list[str], list[str]]:
    """Returns the rows' names, which also go in OUTPUT.csv, and the unreadable images."""
    _check_kind(model.contract, output)
    suffix, sheet = output.suffix.lower(), output.with_name(f"{output.name}.csv")
    parts = request.parts(model.contract)
    for path in (output, sheet):
        refuse_overwriting(path, request, parts)
    names, predictions, unreadable = predict_all(model, parts, request.sampling)
    if suffix == ".png":
        data.write_png(data.grid(predictions.images()), output)
        return names, unreadable
    outputs = model.contract.outputs
    if suffix == ".npz":
        lengths = {f"{o.name}_lengths": predictions.lengths(o.name) for o in outputs if o.ragged}
        write_npz(lengths | predictions, output)
    else:
        write_npy(predictions[outputs[0].name], output)
    with open_sheet(sheet) as listed:
        for name in names:
            listed.add({"input": name})
        listed.save(sheet)
    return names, unreadable
