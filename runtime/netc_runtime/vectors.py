"""A model's outputs as whole arrays: in NumPy's files, as a grid, and to search images by."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import data
from .data import Error, listing
from .data.examples import Rows
from .gathering import Request
from .model import Model
from .predictions import Predictions
from .writing import csv_text, refuse_overwriting

ARRAY_SUFFIXES = (".npy", ".npz", ".png")


def _batches(
    model: Model, request: Request, unreadable: list[str]
) -> Iterator[tuple[Rows, list[str], Predictions]]:
    """With each row's place among all, and its file's name, its text or its number."""
    before = 0
    for examples, fields in request.examples(model):
        named = [field for field in fields if isinstance(field, data.Picture | data.Text)]
        cells = named[0].cells(examples.table) if named else [None] * len(examples)
        for rows, _, predictions in model.stream(examples, True, request.sampling):
            names = [cells[r] if isinstance(cells[r], str) else str(before + r + 1) for r in rows]
            yield rows + before, names, predictions
        before += len(examples)
        unreadable += examples.unreadable


def _all(model: Model, request: Request) -> tuple[list[str], Predictions, list[str]]:
    unreadable: list[str] = []
    batches = list(_batches(model, request, unreadable))
    if not batches:
        raise Error("bad-image", f"no image can be read. The first: {unreadable[0]}")
    names = {row: name for rows, own, _ in batches for row, name in zip(rows, own, strict=True)}
    joined = Predictions.joined([(rows, predictions) for rows, _, predictions in batches])
    return [names[row] for row in sorted(names)], joined, unreadable


def write_arrays(model: Model, request: Request, output: Path) -> tuple[list[str], list[str]]:
    """Returns the rows' names, which NAME.rows.csv also holds, and the unreadable images."""
    suffix, outputs = output.suffix.lower(), [found.name for found in model.contract.outputs]
    sheet = output.with_suffix(".rows.csv")
    for path in (output, sheet):
        refuse_overwriting(path, request.paths)
    if suffix == ".npy" and len(outputs) > 1:
        message = f"the model gives {listing(outputs)}, and an NPY file holds one array"
        raise Error("bad-option", message, "an NPZ file holds them all")
    names, predictions, unreadable = _all(model, request)
    if suffix == ".png":
        data.write_png(data.grid(predictions.images()), output)
        return names, unreadable
    with data.replacing(output) as scratch, scratch.open("wb") as file:
        if suffix == ".npy":
            np.save(file, predictions[outputs[0]])
        else:
            arrays: dict[str, Any] = predictions
            np.savez(file, **arrays)
    if request.paths or request.texts:
        data.write_text(sheet, csv_text([{"input": name} for name in names]))
    return names, unreadable


@dataclass(frozen=True)
class Neighbours:
    queries: list[str]
    nearest: list[list[tuple[str, float]]]  # for each query: files and distances, nearest first
    measure: str  # hamming for vectors of 0 and 1, and otherwise euclidean
    unreadable: list[str]


def _vectors(predictions: Predictions) -> NDArray[np.float64]:
    array = predictions[predictions.contract.outputs[0].name]
    return array.reshape(len(array), -1).astype(np.float64)


def find_nearest(model: Model, request: Request, folder: Path, count: int) -> Neighbours:
    """By the first output. Only the nearest so far are kept, so a folder can have any size."""
    if count < 1:
        raise Error("bad-option", f"the number of neighbours must be 1 or more, not {count}")
    if [field.kind for field in model.required] != ["image"] or model.contract.random:
        message = f"{model.path} does not give one fixed vector for an image"
        raise Error("bad-model", message, "use an entry whose output is a code or features")
    names, predictions, unreadable = _all(model, request)
    queries, files = _vectors(predictions), list[str]()
    squares, places = np.zeros((len(queries), 0)), np.zeros((len(queries), 0), int)
    binary = bool(np.isin(queries, (0, 1)).all())
    for _, own, found in _batches(model, Request([folder]), unreadable):
        others = _vectors(found)
        binary = binary and bool(np.isin(others, (0, 1)).all())
        new = np.square(queries).sum(1)[:, None] - 2 * queries @ others.T + np.square(others).sum(1)
        numbers = np.broadcast_to(np.arange(len(files), len(files) + len(own)), new.shape)
        squares, places = np.hstack([squares, new.clip(min=0)]), np.hstack([places, numbers])
        order = np.argsort(squares, 1, kind="stable")[:, :count]
        squares, places = (np.take_along_axis(array, order, 1) for array in (squares, places))
        files += own
    distances = squares if binary else np.sqrt(squares)
    nearest = [
        [(files[place], float(distance)) for place, distance in zip(*row, strict=True)]
        for row in zip(places, distances, strict=True)
    ]
    return Neighbours(names, nearest, "hamming" if binary else "euclidean", unreadable)
