"""From the files and texts that a user names to a model's examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import data
from .data import Error, Examples, Table, listing
from .data.arrays import read_array
from .data.images import find_images
from .data.sources import TABLE_SUFFIXES
from .data.splits import bind
from .model import Model
from .sampling import Sampling
from .values import as_rows


def _tables(
    model: Model, paths: Sequence[Path], texts: Sequence[str], source: data.Source
) -> Iterator[Table]:
    only = model.inputs[0] if len(model.inputs) == 1 else None
    takes = f"the model takes {listing(f'{f.name} ({f.kind})' for f in model.inputs) or 'noise'}"
    hint = "give a CSV or JSON Lines file, with a row for each example"
    images: list[str] = []
    if texts:
        if not isinstance(only, data.Text):
            raise Error("bad-input", f"{takes}, and not text alone", hint)
        yield Table("--text", {only.name: texts}, named=False)
    for path in paths:
        if not path.exists():
            raise Error("no-data", f"{path} does not exist")
        if model.inputs and path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
            yield from replace(source, location=path).read().values()
        elif only and path.suffix.lower() == ".npy":
            yield Table(str(path), {only.name: as_rows(only, read_array(path))}, named=False)
        elif isinstance(only, data.Text) and path.is_file():
            yield from replace(source, location=path).read([replace(only, window=None)]).values()
        elif not isinstance(only, data.Image):
            raise Error("bad-input", f"{takes}, which {path} cannot give", hint)
        elif found := find_images(path) if path.is_dir() else [str(path)]:
            images += found
        else:
            raise Error("no-data", f"{path} holds no images")
    if images and only:
        yield Table("the files", {only.name: images}, named=False)


@dataclass(frozen=True)
class Request:
    """What to run a model on."""

    paths: Sequence[Path] = ()
    texts: Sequence[str] = ()
    source: data.Source = field(default_factory=data.Source)  # says how tables are read
    sampling: Sampling = field(default_factory=Sampling)
    prompt: str | None = None

    def examples(self, model: Model) -> Iterator[tuple[Examples, list[data.Field]]]:
        if not self.paths and not self.texts:
            if model.required:
                raise Error(
                    "no-data", "there is nothing to run on", "give images, a table or --text"
                )
            yield model.from_nothing(self.sampling, self.prompt), []
        for unbound in _tables(model, self.paths, self.texts, self.source):
            table, fields = bind(unbound, model.inputs, model.contract.fields)
            yield model.examples(fields, table, self.sampling, self.prompt), fields
