"""Searching a folder of images by a model's vectors."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..data import Error
from ..model import Model
from ..predictions import Predictions
from .gathering import Request
from .vectors import predict_in_order, unreadable_in

type Vectors = NDArray[np.float64]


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
    searched, asked = Request([folder]).parts(contract), request.parts(contract)
    groups = list(predict_in_order(model, asked, request.sampling))
    names = [name for some, _ in groups for name in some]
    queries = np.concatenate([_vectors(predictions) for _, predictions in groups])
    bits, files = _are_bits(queries), list[str]()
    squares, places = np.zeros((len(queries), 0)), np.zeros((len(queries), 0), int)
    for some, predictions in predict_in_order(model, searched, request.sampling):
        others, numbers = _vectors(predictions), len(files) + np.arange(len(some))
        bits = bits and _are_bits(others)
        squares = np.hstack([squares, _squared_distances(queries, others)])
        places = np.hstack([places, np.tile(numbers, (len(queries), 1))])
        order = np.argsort(squares, 1, kind="stable")[:, :count]
        squares, places = (np.take_along_axis(array, order, 1) for array in (squares, places))
        files += some
    distances = squares if bits else np.sqrt(squares)
    nearest = [
        [(files[place], float(distance)) for place, distance in zip(*row, strict=True)]
        for row in zip(places, distances, strict=True)
    ]
    measure = "hamming" if bits else "euclidean"
    return Neighbours(names, nearest, measure, unreadable_in([*asked, *searched]))
