"""From files to predictions as a person reads them: labels, numbers, texts and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import data
from .data import Error, Examples
from .gathering import Request
from .model import Model
from .predictions import Predictions
from .vectors import ARRAY_SUFFIXES, write_arrays
from .writing import csv_text, mask_stem, refuse_overwriting, write_mask


@dataclass(frozen=True)
class Result:
    source: dict[str, Any]  # the file's name, or the row's cells
    outputs: dict[str, Any]  # by name: [{label, probability}, ...], numbers, a text or a path


@dataclass
class Results:
    rows: list[Result] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    from_files: bool = True  # each row is an image file or a text, rather than a table's row
    headings: dict[str, str] = field(default_factory=dict)  # each output's column
    seed: int | None = None  # that the noise was drawn from, if there was any

    def csv(self) -> str:
        return csv_text([self._record(row) for row in self.rows])

    def _record(self, row: Result) -> dict[str, Any]:
        record = dict(row.source)
        for name, value in row.outputs.items():
            heading = self.headings[name]
            if isinstance(value, str):
                cells = {heading: value}
            elif isinstance(value, list) and value and isinstance(value[0], dict):
                cells = {
                    heading: value[0]["label"],
                    f"{heading}_probability": f"{value[0]['probability']:.6g}",
                }
            else:
                numbers = [f"{number:.7g}" for number in np.ravel(value)]
                cells = {
                    f"{heading}_{i}" if len(numbers) > 1 else heading: n
                    for i, n in enumerate(numbers)
                }
            for key, cell in cells.items():
                while key in record:  # never in place of a column of the user's
                    key += "_"
                record[key] = cell
        return record


def _picture_outputs(model: Model) -> list[bool]:
    """For each output, whether it is an image or a mask."""
    pictures = {field.name for field in model.contract.fields if isinstance(field, data.Picture)}
    return [output.predicts in pictures for output in model.contract.outputs]


def _readings(predictions: Predictions, stems: Sequence[Path]) -> dict[str, list[Any]]:
    """Pictures are written at `stems`, and read as their paths."""
    readings: dict[str, list[Any]] = {}
    contract = predictions.contract
    for output in contract.outputs:
        name, target = output.name, output.predicts and contract.field_named(output.predicts)
        paths = [Path(f"{stem}{f'.{name}' * (len(contract.outputs) > 1)}.png") for stem in stems]
        if isinstance(target, data.Class):
            tops = predictions.top(5, name)
            readings[name] = [[{"label": n, "probability": p} for n, p in top] for top in tops]
        elif isinstance(target, data.Mask):
            readings[name] = list(
                map(write_mask, predictions.probabilities(name).argmax(-1), paths)
            )
        elif isinstance(target, data.Image):
            readings[name] = list(map(data.write_png, predictions.images(name), paths))
        elif isinstance(target, data.Text):
            readings[name] = predictions.texts(name)
        else:
            readings[name] = [row.tolist() for row in predictions.rows(name)]
    return readings


def _check_output(output: Path | None, paths: Sequence[Path], pictures: bool) -> None:
    if output is None:
        if pictures:
            raise Error("bad-option", "this model draws pictures", "give a folder for them with -o")
        return
    if not pictures and output.suffix.lower() != ".csv":
        raise Error(
            "bad-option", f"results are written as CSV or NPY, and {output} ends in neither"
        )
    if pictures and output.is_file():
        raise Error(
            "bad-option", f"this model draws pictures, and {output} is not a folder for them"
        )
    refuse_overwriting(output, paths)


def _headings(model: Model) -> dict[str, str]:
    predicted = [output.predicts for output in model.contract.outputs]
    return {
        output.name: f"predicted_{target}"
        if target and predicted.count(target) == 1
        else output.name
        for output, target in zip(model.contract.outputs, predicted, strict=True)
    }


def _stems(
    examples: Examples, fields: Sequence[data.Field], seed: int, taken: set[str]
) -> list[str]:
    """What each row's picture is called: after its image, or after the seed that drew it."""
    pictures = [field for field in fields if isinstance(field, data.Picture)]
    if not fields:
        return [f"sample_{seed}_{row + 1:04}" for row in range(len(examples))]
    files = pictures[0].cells(examples.table) if pictures else [None] * len(examples)
    return [mask_stem(cell, row, taken) for row, cell in enumerate(files)]


def predict_files(model: Model, request: Request, output: Path | None = None) -> Results:
    """Images that cannot be read are listed, not raised."""
    results = Results(headings=_headings(model))
    results.seed = request.sampling.seed if model.contract.random else None
    if output and output.suffix.lower() in ARRAY_SUFFIXES:
        names, results.unreadable = write_arrays(model, request, output)
        results.rows = [Result({"input": name}, {}) for name in names]
        return results
    pictures, taken = _picture_outputs(model), set[str]()
    _check_output(output, request.paths, any(pictures))
    folder = output if any(pictures) else None
    sheet = folder / "results.csv" if folder else output
    if folder and not all(pictures):
        _check_output(sheet, request.paths, pictures=False)
    for examples, fields in request.examples(model):
        shown = {
            name: cells
            for name, cells in examples.table.columns.items()
            if not isinstance(cells, np.ndarray) or cells.ndim == 1
        }
        results.from_files &= not examples.table.named and bool(shown)
        stems, found = _stems(examples, fields, request.sampling.seed, taken) if folder else [], {}
        for rows, _, predictions in model.stream(examples, True, request.sampling):
            readings = _readings(
                predictions, [folder / stems[row] for row in rows] if folder else []
            )
            for index, row in enumerate(rows.tolist()):
                cells = {name: _plain(column[row]) for name, column in shown.items()}
                outputs = {name: values[index] for name, values in readings.items()}
                found[row] = Result(cells or {"row": row + 1}, outputs)
        results.rows += [found[row] for row in sorted(found)]
        results.unreadable += examples.unreadable
    if sheet and not all(pictures) and results.rows:
        data.write_text(sheet, results.csv())
    return results


def _plain(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell
