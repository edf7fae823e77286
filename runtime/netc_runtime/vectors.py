"""A model's outputs as whole arrays: in NumPy's files, or as a grid of images."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from . import data
from .contract import Contract
from .data import Error, listing
from .destinations import refuse_overwriting
from .gathering import Part, Request
from .model import Model
from .predictions import Predictions
from .sampling import Sampling
from .writing import csv_text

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
    if suffix == ".npy" and len(contract.outputs) > 1:
        names = listing(found.name for found in contract.outputs)
        message = f"the model gives {names}, and an NPY file holds one array"
        raise Error("bad-option", message, "an NPZ file holds them all")
    draws = any(isinstance(contract.target_of(found), data.Image) for found in contract.outputs)
    if suffix == ".png" and not draws:
        message = f"{output} would be a grid of images, and the model gives none"
        raise Error("bad-option", message, "masks go in a folder, and other results in a CSV file")


def _write_npz(predictions: Predictions, path: Path) -> None:
    """`np.savez` keeps some names, such as `file`, for its own arguments."""
    ragged = [output.name for output in predictions.contract.outputs if output.ragged]
    lengths = {f"{name}_lengths": predictions.lengths(name) for name in ragged}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in (lengths | predictions).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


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
    with data.replacing(output) as scratch:
        if suffix == ".npz":
            _write_npz(predictions, scratch)
        else:
            with scratch.open("wb") as file:
                np.save(file, predictions[model.contract.outputs[0].name])
    data.write_text(sheet, csv_text([{"input": name} for name in names]))
    return names, unreadable
