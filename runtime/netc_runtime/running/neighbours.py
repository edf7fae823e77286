"""Searching a folder of images by a model's vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..data import Error
from ..model import Model
from ..predictions import Predictions
from .gathering import Request
from .vectors import predict_all

Vectors = NDArray[np.float64]


@dataclass(frozen=True)
class Neighbours:
    queries: list[str]
    nearest: list[list[tuple[str, float]]]  # for each query: files and distances, nearest first
    measure: str  # hamming for vectors of 0 and 1, and otherwise euclidean
    unreadable: list[str]


def _vectors(predictions: Predictions) -> Vectors:
    array = predictions[predictions.contract.outputs[0].name]
    return array.reshape(len(array), -1).astype(np.float64)


def _are_bits(vectors: Vectors) -> bool:
    return bool(((vectors == 0) | (vectors == 1)).all())


def _squared_distances(queries: Vectors, others: Vectors) -> Vectors:
    norms = np.square(queries).sum(1)[:, None] + np.square(others).sum(1)
    squares = norms - 2 * queries @ others.T
    return np.where(squares < 1e-13 * norms, 0, squares)  # what is left of equal ones is rounding


def find_nearest(model: Model, request: Request, folder: Path, count: int) -> Neighbours:
    """By the first output. Only the nearest so far are kept, so a folder can have any size."""
    contract = model.contract
    if count < 1:
        raise Error("bad-option", f"the number of neighbours must be 1 or more, not {count}")
    takes_image = [field.kind for field in contract.required] == ["image"]
    if not takes_image or contract.random or contract.generation:
        message = f"{model.path} does not give one fixed vector for an image"
        raise Error("bad-model", message, "use an entry whose output is a code or features")
    searched = Request([folder]).parts(contract)
    names, predictions, unreadable = predict_all(model, request.parts(contract), request.sampling)
    queries = _vectors(predictions)
    bits, files = _are_bits(queries), list[str]()
    squares, places = np.zeros((len(queries), 0)), np.zeros((len(queries), 0), int)
    for part in searched:
        for rows, _, found in model.stream(part.examples, skip=True):
            others = _vectors(found)
            bits = bits and _are_bits(others)
            squares = np.hstack([squares, _squared_distances(queries, others)])
            places = np.hstack([places, np.tile(rows + part.first, (len(queries), 1))])
            order = np.argsort(squares, 1, kind="stable")[:, :count]
            squares, places = (np.take_along_axis(array, order, 1) for array in (squares, places))
        files += part.names()
        unreadable += part.examples.unreadable
    distances = squares if bits else np.sqrt(squares)
    nearest = [
        [(files[place], float(distance)) for place, distance in zip(*row, strict=True)]
        for row in zip(places, distances, strict=True)
    ]
    return Neighbours(names, nearest, "hamming" if bits else "euclidean", unreadable)
