"""`netc run` and `netc eval`."""

import os
from collections.abc import Sequence
from pathlib import Path

import netc_runtime
from netc_runtime import Evaluation, Model, Source
from netc_runtime.gathering import Request
from netc_runtime.neighbours import Neighbours, find_nearest
from netc_runtime.results import Results, predict_files
from netc_runtime.sampling import Sampling

from .faults import Location, reporting


def _paths(files: Location | Sequence[Location]) -> list[Path]:
    return [Path(path) for path in ([files] if isinstance(files, str | os.PathLike) else files)]


@reporting
def load(model: Location | Model, device: str = "auto") -> Model:
    return model if isinstance(model, Model) else netc_runtime.load(model, device)


@reporting
def run(
    model: Location | Model,
    files: Location | Sequence[Location] = (),
    *,
    text: str | Sequence[str] = (),
    output: Location | None = None,
    device: str = "auto",
    encoding: str = "utf-8",
    decimal: str | None = None,
    prompt: str | None = None,
    n: int = 1,
    seed: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    max_length: int | None = None,
    keep: float | None = None,
) -> Results:
    """Predict for images, folders of them, tables or texts, or draw `n` samples.

    `output` is a CSV, NPY or NPZ file, a folder for pictures, or a PNG file for a grid of them.
    """
    texts = [text] if isinstance(text, str) else list(text)
    settings = {"temperature": temperature, "top_k": top_k, "max_length": max_length, "keep": keep}
    sampling = Sampling.of(n=n, seed=seed, **settings)
    source = Source(encoding=encoding, decimal=decimal)
    request = Request(_paths(files), texts, source, sampling, prompt)
    return predict_files(load(model, device), request, Path(output) if output else None)


@reporting
def nearest(
    model: Location | Model,
    files: Location | Sequence[Location],
    folder: Location,
    *,
    count: int = 5,
    device: str = "auto",
) -> Neighbours:
    """For each image of `files`, those in `folder` whose vectors lie closest to its own."""
    return find_nearest(load(model, device), Request(_paths(files)), Path(folder), count)


@reporting
def evaluate(
    model: Location | Model,
    data: Location,
    *,
    split: str | None = None,
    device: str = "auto",
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Evaluation:
    """Measure a model on the data's test split, or else its val split, or else all of it."""
    source = Source(os.fspath(data), encoding=encoding, decimal=decimal)
    return netc_runtime.evaluate(load(model, device), source, split)
