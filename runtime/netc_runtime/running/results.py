"""From files to predictions as a person reads them: labels, numbers, texts and pictures."""

import io
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import numpy as np

from .. import data
from ..batching import window_of
from ..contract import Contract, Output
from ..data.examples import Rows
from ..model import Model
from ..predictions import Predictions
from ..sampling import Sampling
from .columns import as_record
from .destinations import folder_and_sheet, picture_stems, refuse_overwriting
from .gathering import Part, Request
from .vectors import ARRAY_SUFFIXES, write_arrays
from .writing import open_sheet, write_mask


@dataclass(frozen=True)
class Result:
    source: dict[str, Any]  # the file's name, or the row's cells
    outputs: dict[str, Any]  # by name: [{label, probability}, ...], numbers, a text or a path


def write_csv(contract: Contract, rows: Iterable[Result], file: IO[str]) -> None:
    with open_sheet() as sheet:
        for row in rows:
            sheet.add(as_record(contract, row.source, row.outputs))
        sheet.write(file)


@dataclass
class Results:
    contract: Contract = field(repr=False)
    seed: int | None  # that the noise was drawn from, if there was any
    rows: list[Result]
    unreadable: list[str]
    from_files: bool  # each row is an image file or a text, rather than a table's row

    def csv(self) -> str:
        text = io.StringIO()
        write_csv(self.contract, self.rows, text)
        return text.getvalue()


@dataclass
class ResultStream:
    """`Results` that are worked out as they are read, once, and are not kept."""

    contract: Contract = field(repr=False)
    seed: int | None
    rows: Generator[Result, None, None]
    unreadable: list[str]  # complete when the rows have ended
    from_files: bool

    def __iter__(self) -> Iterator[Result]:
        return self

    def __next__(self) -> Result:
        return next(self.rows)

    def close(self) -> None:
        """Stop early. A CSV file is then left as it was."""
        self.rows.close()

    def collect(self) -> Results:
        return Results(self.contract, self.seed, list(self), self.unreadable, self.from_files)


def _reading(predictions: Predictions, output: Output, stems: Sequence[Path]) -> list[Any]:
    """One output, for each row. Pictures are written at `stems`, and read as their paths."""
    name, target = output.name, predictions.contract.target_of(output)
    ending = f".{name}.png" if len(predictions.contract.outputs) > 1 else ".png"
    paths = [stem.with_name(stem.name + ending) for stem in stems]
    if isinstance(target, data.Class):
        tops = predictions.top(5, name)
        return [[{"label": n, "probability": p} for n, p in top] for top in tops]
    if isinstance(target, data.Mask):
        return list(map(write_mask, predictions.probabilities(name).argmax(-1), paths))
    if isinstance(target, data.Image):
        return list(map(data.write_png, predictions.images(name), paths))
    if isinstance(target, data.Text):
        return predictions.texts(name)
    return [row.tolist() for row in predictions.rows(name)]


def _shown_columns(part: Part) -> dict[str, Any]:
    columns = part.examples.table.columns.items()
    return {name: c for name, c in columns if not isinstance(c, np.ndarray) or c.ndim == 1}


def _plain(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell


def _is_blank(part: Part, row: int) -> bool:
    """Whether all its inputs are empty texts, from which a translator would make something up."""
    ragged = part.examples.ragged
    return all(f.kind == "text" and not ragged[f.name].lengths[row] for f in part.fields)


def _batch_results(
    part: Part, rows: Rows, predictions: Predictions, stems: Sequence[Path]
) -> Iterator[tuple[int, Result]]:
    contract, shown = predictions.contract, _shown_columns(part)
    translates = isinstance(contract.generated, data.Text) and contract.required
    readings = {output.name: _reading(predictions, output, stems) for output in contract.outputs}
    for index, row in enumerate(rows.tolist()):
        cells = {name: _plain(column[row]) for name, column in shown.items()}
        blank = translates and _is_blank(part, row)
        outputs = {name: "" if blank else values[index] for name, values in readings.items()}
        yield row, Result(cells or {"row": row + 1}, outputs)


def _part_results(
    model: Model, sampling: Sampling, part: Part, folder: Path | None, stems: Sequence[str]
) -> Iterator[Result]:
    """In the table's order."""

    def results(rows: Rows, _: object, predictions: Predictions) -> Iterator[tuple[int, Result]]:
        own = [folder / stems[part.first + row] for row in rows] if folder else []
        return _batch_results(part, rows, predictions, own)

    batches = model.stream(part.examples, True, sampling, part.first)
    for _, window in itertools.groupby(batches, lambda batch: window_of(batch[0])):
        found = itertools.chain.from_iterable(itertools.starmap(results, window))
        in_order = sorted(found, key=itemgetter(0)) if part.examples.ragged else found
        yield from map(itemgetter(1), in_order)


def _saved(contract: Contract, rows: Iterable[Result], path: Path) -> Generator[Result, None, None]:
    with open_sheet(path) as sheet:
        for row in rows:
            sheet.add(as_record(contract, row.source, row.outputs))
            yield row
        sheet.save(path)


def stream_files(model: Model, request: Request, output: Path | None = None) -> ResultStream:
    """The inputs are checked at once. Images that cannot be read are listed, not raised."""
    contract = model.contract
    seed = request.sampling.seed if contract.random else None
    if output and output.suffix.lower() in ARRAY_SUFFIXES and not output.is_dir():
        names, skipped = write_arrays(model, request, output)
        named = (Result({"input": name}, {}) for name in names)
        return ResultStream(contract, seed, named, skipped, True)
    parts = request.parts(contract)
    folder, sheet = folder_and_sheet(contract, output)
    for path in filter(None, (folder, sheet)):
        refuse_overwriting(path, request, parts)
    stems = picture_stems(parts, seed) if folder else []
    unreadable: list[str] = []

    def results() -> Generator[Result, None, None]:
        for part in parts:
            yield from _part_results(model, request.sampling, part, folder, stems)
            unreadable.extend(part.examples.unreadable)

    rows = _saved(contract, results(), sheet) if sheet else results()
    from_files = all(not part.examples.table.named and _shown_columns(part) for part in parts)
    return ResultStream(contract, seed, rows, unreadable, from_files)
