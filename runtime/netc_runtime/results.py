"""From files to predictions as a person reads them: labels, numbers, texts and pictures."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import data
from .contract import Contract, Output
from .destinations import folder_and_sheet, picture_stems, refuse_overwriting
from .gathering import Part, Request
from .model import Model
from .predictions import Predictions
from .vectors import ARRAY_SUFFIXES, write_arrays
from .writing import csv_text, write_mask


@dataclass(frozen=True)
class Result:
    source: dict[str, Any]  # the file's name, or the row's cells
    outputs: dict[str, Any]  # by name: [{label, probability}, ...], numbers, a text or a path


@dataclass
class Results:
    contract: Contract = field(repr=False)
    seed: int | None = None  # that the noise was drawn from, if there was any
    rows: list[Result] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    from_files: bool = True  # each row is an image file or a text, rather than a table's row

    def csv(self) -> str:
        return csv_text([self._record(row) for row in self.rows])

    def _record(self, row: Result) -> dict[str, Any]:
        record = dict(row.source)
        for output in self.contract.outputs if row.outputs else ():
            for key, cell in self._cells(output, row.outputs[output.name]).items():
                while key in record:  # never in place of a column of the user's
                    key += "_"
                record[key] = cell
        return record

    def _cells(self, output: Output, value: Any) -> dict[str, str]:
        alike = [other for other in self.contract.outputs if other.predicts == output.predicts]
        alone = output.predicts and len(alike) == 1
        heading = f"predicted_{output.predicts}" if alone else output.name
        if isinstance(value, str):
            return {heading: value}
        if isinstance(self.contract.target_of(output), data.Class):
            label, probability = value[0]["label"], value[0]["probability"]
            return {heading: label, f"{heading}_probability": f"{probability:.6g}"}
        if output.ragged:  # no fixed columns would fit every row
            return {heading: json.dumps(value)}
        numbers = [f"{number:.7g}" for number in np.ravel(value)]
        return {f"{heading}_{i}" if len(numbers) > 1 else heading: n for i, n in enumerate(numbers)}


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


def _results(
    model: Model, request: Request, part: Part, stems: Sequence[Path]
) -> Iterator[tuple[int, Result]]:
    contract, shown = model.contract, _shown_columns(part)
    translates = isinstance(contract.generated, data.Text) and contract.required
    for rows, _, predictions in model.stream(part.examples, True, request.sampling, part.first):
        own = [stems[part.first + row] for row in rows] if stems else []
        readings = {output.name: _reading(predictions, output, own) for output in contract.outputs}
        for index, row in enumerate(rows.tolist()):
            cells = {name: _plain(column[row]) for name, column in shown.items()}
            blank = translates and _is_blank(part, row)
            outputs = {name: "" if blank else values[index] for name, values in readings.items()}
            yield row, Result(cells or {"row": row + 1}, outputs)


def predict_files(model: Model, request: Request, output: Path | None = None) -> Results:
    """Images that cannot be read are listed, not raised."""
    contract = model.contract
    results = Results(contract, request.sampling.seed if contract.random else None)
    if output and output.suffix.lower() in ARRAY_SUFFIXES and not output.is_dir():
        names, results.unreadable = write_arrays(model, request, output)
        results.rows = [Result({"input": name}, {}) for name in names]
        return results
    parts = request.parts(contract)
    folder, sheet = folder_and_sheet(contract, output)
    for path in filter(None, (folder, sheet)):
        refuse_overwriting(path, request, parts)
    stems = [folder / stem for stem in picture_stems(parts, results.seed)] if folder else []
    for part in parts:
        found = dict(_results(model, request, part, stems))
        results.rows += [found[row] for row in sorted(found)]
        results.unreadable += part.examples.unreadable
        results.from_files &= not part.examples.table.named and bool(_shown_columns(part))
    if sheet and results.rows:
        data.write_text(sheet, results.csv())
    return results
