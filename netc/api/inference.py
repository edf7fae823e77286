"""`netc run`, `netc eval` and `netc bench`."""

import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import netc_runtime
from netc_runtime import Model, Source
from netc_runtime.data import Arrays
from netc_runtime.running.gathering import Request
from netc_runtime.running.neighbours import Neighbours, find_nearest
from netc_runtime.running.results import Result, Results, ResultStream, stream_files
from netc_runtime.running.tensors import run_on_file
from netc_runtime.sampling import Sampling

from .faults import Location, reporting

if TYPE_CHECKING:
    from netc_runtime import Evaluation
    from netc_runtime.benchmarking import Benchmark


def _paths(files: Location | Sequence[Location]) -> list[Path]:
    return [Path(path) for path in ([files] if isinstance(files, str | os.PathLike) else files)]


@reporting
def load(model: Location | Model, device: str = "auto") -> Model:
    return model if isinstance(model, Model) else Model(model, device, mapped=True)


def _reported(rows: Generator[Result, None, None]) -> Generator[Result, None, None]:
    following = reporting(partial(next, rows, None))
    with closing(rows):
        while row := following():
            yield row


@reporting
def stream(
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
) -> ResultStream:
    """Predict for images, folders of them, tables or texts, or draw `n` samples.

    `output` is a CSV, NPY or NPZ file, a folder for pictures, or a PNG file for a grid of them.
    The results come in order as they are read, and a CSV file is written after the last.
    """
    texts = [text] if isinstance(text, str) else list(text)
    settings = {"temperature": temperature, "top_k": top_k, "max_length": max_length, "keep": keep}
    sampling = Sampling.of(n=n, seed=seed, **settings)
    source = Source(encoding=encoding, decimal=decimal)
    request = Request(_paths(files), texts, source, sampling, prompt)
    found = stream_files(load(model, device), request, Path(output) if output else None)
    return replace(found, rows=_reported(found.rows))


@reporting
def run(
    model: Location | Model, files: Location | Sequence[Location] = (), **options: Any
) -> Results:
    """`stream`, with the same options, and with all the results in a list."""
    return stream(model, files, **options).collect()


@reporting
def run_tensors(
    model: Location | Model, file: Location, *, output: Location | None = None, device: str = "auto"
) -> Arrays:
    """Run any ONNX file once, on the arrays of an NPY or NPZ file. `output` is another."""
    return run_on_file(load(model, device), Path(file), Path(output) if output else None)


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
) -> "Evaluation":
    """Measure a model on the data's test split, or else its val split, or else all of it."""
    source = Source(os.fspath(data), encoding=encoding, decimal=decimal)
    return netc_runtime.evaluate(load(model, device), source, split)


@reporting
def bench(
    model: Location,
    *,
    batch: int | Sequence[int] = (),
    seconds: float = 2.0,
    threads: int | None = None,
    device: str = "auto",
    sizes: Mapping[str, int] | None = None,
    max_length: int | None = None,
    layers: bool = True,
) -> "Benchmark":
    """Time any ONNX file on random inputs, for `seconds` at each batch size.

    `sizes` gives free axes their sizes. `layers` adds a few runs under the profiler.
    """
    from netc_runtime.benchmarking import benchmark

    batches = list(batch) if isinstance(batch, Sequence) else [batch]
    sampling = Sampling.of(seed=0, max_length=max_length)
    opening = partial(netc_runtime.load, model, device, threads=threads)
    return benchmark(opening, batches, seconds, sizes or {}, sampling, layers)
