"""From files to predictions as a person reads them: labels, numbers, texts and pictures."""

import io
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from .. import data
from ..contract import Contract, Output
from ..data.examples import Rows
from ..data.table import all_text
from ..model import Model
from ..predictions import Predictions
from ..sampling import Sampling
from .destinations import folder_and_sheet, picture_stems, refuse_overwriting
from .gathering import Part, Request
from .sheets import Sheet, saved_sheet
from .vectors import ARRAY_SUFFIXES, write_arrays

_ROW = "row"  # the column that numbers the rows of an input which has none to show
_FROM_NUMPY = (np.generic, np.ndarray)
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_PALETTE = [*_BLACK, *_WHITE, *(step * i % 256 for i in range(2, 256) for step in (115, 43, 201))]


@dataclass(frozen=True)
class Result:
    source: dict[str, Any]  # the file's name, or the row's cells
    outputs: dict[str, Any]  # by name: [{label, probability}, ...], numbers, a text or a path


def write_csv(results: "Results | ResultStream", file: IO[str]) -> None:
    sheet = Sheet(results.contract, results.columns, file)
    for row in results.rows:
        sheet.add(row.source, row.outputs)


@dataclass
class Results:
    contract: Contract = field(repr=False)
    seed: int | None  # that the noise was drawn from, if there was any
    rows: list[Result]
    unreadable: list[str]
    from_files: bool  # each row is an image file or a text, rather than a table's row
    columns: list[str]  # all that a row's `source` may have

    def csv(self) -> str:
        text = io.StringIO()
        write_csv(self, text)
        return text.getvalue()


@dataclass
class ResultStream:
    """`Results` that are worked out as they are read, once, and are not kept."""

    contract: Contract = field(repr=False)
    seed: int | None
    rows: Generator[Result, None, None]
    unreadable: list[str]  # complete when the rows have ended
    from_files: bool
    columns: list[str]

    def __iter__(self) -> Iterator[Result]:
        return self

    def __next__(self) -> Result:
        return next(self.rows)

    def close(self) -> None:
        """Stop early. A CSV file is then left as it was."""
        self.rows.close()

    def collect(self) -> Results:
        return Results(
            self.contract, self.seed, list(self), self.unreadable, self.from_files, self.columns
        )


def _write_mask(ids: NDArray[Any], path: Path) -> str:
    """A palette PNG: its values are the class numbers, and it shows each class in a colour."""
    image = PIL.Image.fromarray(ids.astype(np.uint8))
    image.putpalette(_PALETTE)
    with data.replacing(path) as scratch:
        image.save(scratch, "PNG")
    return str(path)


def _reading(predictions: Predictions, output: Output, stems: Sequence[Path]) -> list[Any]:
    """One output, for each row. Pictures are written at `stems`, and read as their paths."""
    name, target = output.name, predictions.contract.target_of(output)
    ending = f".{name}.png" if len(predictions.contract.outputs) > 1 else ".png"
    paths = [stem.with_name(stem.name + ending) for stem in stems]
    if isinstance(target, data.Class | data.Labels):
        tops = predictions.top(5, name)
        if isinstance(target, data.Labels):  # all that apply, however many
            counts = [max(len(labels), 5) for labels in predictions.labels(name)]
            longest = predictions.top(max(counts), name)
            tops = [top[:count] for top, count in zip(longest, counts, strict=True)]
        return [[{"label": n, "probability": p} for n, p in top] for top in tops]
    if isinstance(target, data.Mask):
        return list(map(_write_mask, predictions.probabilities(name).argmax(-1), paths))
    if isinstance(target, data.Image):
        return list(map(data.write_png, predictions.images(name), paths))
    if isinstance(target, data.Text):
        return predictions.texts(name)
    return [row.tolist() for row in predictions.rows(name)]


def _shown_columns(part: Part) -> dict[str, Any]:
    columns = part.examples.table.columns.items()
    return {name: c for name, c in columns if not isinstance(c, np.ndarray) or c.ndim == 1}


def _plain(column: Any, rows: Rows) -> list[Any]:
    if isinstance(column, np.ndarray):
        return list(column[rows].tolist())
    cells = [column[row] for row in rows.tolist()]
    if all_text(cells):
        return cells
    return [cell.tolist() if isinstance(cell, _FROM_NUMPY) else cell for cell in cells]


def _require_numbers(part: Part, rows: Rows, predictions: Predictions) -> None:
    """Numbers show that they are NaN, where a label, a token or a pixel would look like any."""
    for output in predictions.contract.outputs:
        target, scores = predictions.contract.target_of(output), predictions[output.name]
        as_numbers = target is None or isinstance(target, data.Tensor | data.Noise)
        if not as_numbers and not scores.max(initial=0) < np.inf:
            row = rows[np.argmin(scores.reshape(len(rows), -1).max(1) < np.inf)]
            message = f"{part.examples.table.origin}, example {row + 1}: `{output.name}` overflows"
            hint = "its numbers may be far outside those that the model was trained on"
            raise data.Error("run-failed", message, hint)


def _batch_results(
    part: Part, rows: Rows, predictions: Predictions, stems: Sequence[Path]
) -> Iterator[tuple[int, Result]]:
    _require_numbers(part, rows, predictions)
    shown = {name: _plain(column, rows) for name, column in _shown_columns(part).items()}
    shown = shown or {_ROW: (rows + 1).tolist()}
    read = {o.name: _reading(predictions, o, stems) for o in predictions.contract.outputs}
    sources, outputs = (
        [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
        for columns in (shown, read)
    )
    return zip(rows.tolist(), map(Result, sources, outputs), strict=True)


def _part_results(
    model: Model, sampling: Sampling, part: Part, folder: Path | None, stems: Sequence[str]
) -> Iterator[Result]:
    """In the table's order."""
    for window in part.windows(model, sampling):
        found: list[tuple[int, Result]] = []
        for rows, predictions in window:
            own = [folder / stems[part.first + row] for row in rows] if folder else []
            found += _batch_results(part, rows, predictions, own)
        yield from map(itemgetter(1), sorted(found, key=itemgetter(0)))


def _saved(
    contract: Contract, columns: list[str], rows: Iterator[Result], path: Path
) -> Generator[Result, None, None]:
    """With no rows, an earlier file stays."""
    with ExitStack() as stack:
        sheet = None
        for row in rows:
            sheet = sheet or stack.enter_context(saved_sheet(contract, columns, path))
            sheet.add(row.source, row.outputs)
            yield row


def stream_files(model: Model, request: Request, output: Path | None = None) -> ResultStream:
    """The inputs are checked at once. Images that cannot be read are listed, not raised."""
    contract = model.contract
    seed = request.sampling.seed if contract.random else None
    if output and output.suffix.lower() in ARRAY_SUFFIXES and not output.is_dir():
        names, skipped = write_arrays(model, request, output)
        named = (Result({"input": name}, {}) for name in names)
        return ResultStream(contract, seed, named, skipped, True, ["input"])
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

    columns = list(dict.fromkeys(name for part in parts for name in _shown_columns(part) or [_ROW]))
    rows = _saved(contract, columns, results(), sheet) if sheet else results()
    from_files = all(not part.examples.table.named and _shown_columns(part) for part in parts)
    return ResultStream(contract, seed, rows, unreadable, from_files, columns)
