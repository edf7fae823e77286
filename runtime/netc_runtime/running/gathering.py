"""From the files and texts that a user names to a model's examples."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .. import data
from ..batching import window_of
from ..contract import Contract
from ..data import Error, Examples, Table, listing
from ..data.arrays import read_array
from ..data.examples import Rows
from ..data.files import read_lines
from ..data.images import find_images
from ..data.sources import TABLE_SUFFIXES
from ..data.splits import bind
from ..model import Model
from ..predictions import Predictions
from ..prompts import examples_from_nothing, prompted_examples
from ..sampling import Sampling
from ..values import as_rows


@dataclass(frozen=True)
class Part:
    """The examples that one table gives."""

    examples: Examples
    fields: Sequence[data.Field]  # the inputs, bound to the table's columns
    first: int = 0  # the number of rows in the parts before it

    def windows(
        self, model: Model, sampling: Sampling
    ) -> Iterator[Iterable[tuple[Rows, Predictions]]]:
        """Its batches, in groups. All the rows of a group come before those of the next."""
        stream = model.stream(self.examples, True, sampling, self.first)
        batches = ((rows, predictions) for rows, _, predictions in stream)
        if not self.examples.ragged:
            return ([batch] for batch in batches)
        return (group for _, group in itertools.groupby(batches, lambda b: window_of(b[0])))

    def names(self) -> list[str]:
        """For each row: its image's path, or else its text, its class or its number."""
        for kind in (data.Picture, data.Text, data.Class):
            for found in self.fields:
                if isinstance(found, kind):
                    cells = found.cells(self.examples.table)
                    if all(isinstance(cell, str) for cell in cells):
                        return list(map(str, cells))
        return [str(self.first + row + 1) for row in range(len(self.examples))]


def _lines(path: Path, name: str, encoding: str) -> Table:
    """Blank lines are rows too, so that the results line up with the file."""
    lines = read_lines(path, encoding)
    if not any(map(str.strip, lines)):
        raise Error("bad-data", f"{path} has no text")
    return Table(str(path), {name: lines}, named=False, files={name: path})


def _refusal(fields: Sequence[data.Field], what: object) -> Error:
    if not fields:
        message = f"the model takes only noise, and not {what}"
        return Error("bad-input", message, "-n says how many samples it draws")
    takes = listing(f"{found.name} ({found.kind})" for found in fields)
    hint = "give a CSV or JSON Lines file, with a row for each example"
    return Error("bad-input", f"the model takes {takes}, which {what} cannot give", hint)


def _texts(fields: Sequence[data.Field], texts: Sequence[str]) -> Table:
    """They go to the inputs in turn."""
    if not fields or not all(isinstance(found, data.Text | data.Class) for found in fields):
        raise _refusal(fields, "--text")
    if len(texts) % len(fields):
        message = f"the model takes {listing(found.name for found in fields)}"
        raise Error("bad-input", message, "give a --text for each, in that order")
    columns = {found.name: texts[index :: len(fields)] for index, found in enumerate(fields)}
    return Table("--text", columns, named=False)


@dataclass(frozen=True)
class Request:
    """What to run a model on."""

    paths: Sequence[Path] = ()
    texts: Sequence[str] = ()
    source: data.Source = field(default_factory=data.Source)  # says how tables are read
    sampling: Sampling = field(default_factory=Sampling)
    prompt: str | None = None

    def parts(self, contract: Contract) -> list[Part]:
        """All are read before any is run, so that a bad row leaves nothing half written."""
        if not self.paths and not self.texts:
            if contract.required:
                hint = "give images, a table or --text"
                raise Error("no-data", "there is nothing to run on", hint)
            examples = examples_from_nothing(contract, self.sampling, self.prompt)
            return [Part(examples, self._with_prompt(contract, []))]
        parts, first = [], 0
        for unbound in self._tables(contract.given):
            table, fields = bind(unbound, contract.given, contract.fields)
            examples = prompted_examples(contract, fields, table, self.sampling, self.prompt)
            parts.append(Part(examples, self._with_prompt(contract, fields), first))
            first += len(examples)
        return parts

    def _with_prompt(self, contract: Contract, fields: list[data.Field]) -> list[data.Field]:
        if self.prompt is None or contract.prompt is None:
            return fields
        return [*fields, replace(contract.prompt, bind=None)]

    def _tables(self, fields: Sequence[data.Field]) -> Iterator[Table]:
        only = fields[0] if len(fields) == 1 else None
        if self.texts:
            yield _texts(fields, self.texts)
        images: list[str] = []
        for path in self.paths:
            if not path.exists():
                raise Error("no-data", f"{path} does not exist")
            if fields and path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
                yield from replace(self.source, location=path).read().values()
            elif only and path.suffix.lower() == ".npy":
                yield Table(str(path), {only.name: as_rows(only, read_array(path))}, named=False)
            elif isinstance(only, data.Text) and path.is_file():
                yield _lines(path, only.name, self.source.encoding)
            elif not isinstance(only, data.Image):
                raise _refusal(fields, path)
            elif found := find_images(path) if path.is_dir() else [str(path)]:
                images += found
            else:
                raise Error("no-data", f"{path} holds no images")
        if images and only:
            yield Table("the files", {only.name: images}, named=False)
