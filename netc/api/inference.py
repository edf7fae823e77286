"""`netc run` and `netc eval`."""

import os
from collections.abc import Sequence
from pathlib import Path

import netc_runtime
from netc_runtime import Evaluation, Model, Source
from netc_runtime.results import Results, predict_files
from netc_runtime.sampling import Sampling

from .faults import Location, reporting


@reporting
def load(model: Location | Model, device: str = "auto") -> Model:
    return model if isinstance(model, Model) else netc_runtime.load(model, device)


@reporting
def run(
    model: Location | Model,
    files: Location | Sequence[Location] = (),
    *,
    text: Sequence[str] = (),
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
) -> Results:
    """Predict for images, folders of them, tables or texts. `output` is a CSV, or a mask folder."""
    paths = [Path(p) for p in ([files] if isinstance(files, str | os.PathLike) else files)]
    texts = [text] if isinstance(text, str) else list(text)
    source = Source(encoding=encoding, decimal=decimal)
    settings = {"temperature": temperature, "top_k": top_k, "max_length": max_length}
    sampling, target = Sampling.of(n=n, seed=seed, **settings), Path(output) if output else None
    return predict_files(load(model, device), paths, texts, source, target, sampling, prompt)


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
