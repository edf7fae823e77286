"""From files to predictions as a person reads them: labels, numbers, CSV and masks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from . import data
from .data import Error, Table, listing
from .data.arrays import read_array
from .data.images import find_images
from .data.sources import TABLE_SUFFIXES
from .data.splits import bind
from .model import Model
from .predictions import Predictions
from .sampling import Sampling
from .values import as_rows
from .writing import csv_text, mask_stem, write_mask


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


def _tables(
    model: Model, paths: Sequence[Path], texts: Sequence[str], source: data.Source
) -> Iterator[Table]:
    only = model.inputs[0] if len(model.inputs) == 1 else None
    takes = f"the model takes {listing(f'{f.name} ({f.kind})' for f in model.inputs)}"
    hint = "give a CSV or JSON Lines file, with a row for each example"
    images: list[str] = []
    if texts:
        if not isinstance(only, data.Text):
            raise Error("bad-input", f"{takes}, and not text alone", hint)
        yield Table("--text", {only.name: texts}, named=False)
    for path in paths:
        if not path.exists():
            raise Error("no-data", f"{path} does not exist")
        if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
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


def _readings(predictions: Predictions, mask_paths: Sequence[Path]) -> dict[str, list[Any]]:
    readings: dict[str, list[Any]] = {}
    contract = predictions.contract
    for output in contract.outputs:
        target = contract.field_named(output.predicts) if output.predicts else None
        if isinstance(target, data.Class):
            tops = predictions.top(5, output.name)
            readings[output.name] = [
                [{"label": n, "probability": p} for n, p in top] for top in tops
            ]
        elif isinstance(target, data.Mask):
            suffix = f".{output.name}" * (len(contract.outputs) > 1) + ".png"
            pairs = zip(predictions.probabilities(output.name).argmax(-1), mask_paths, strict=True)
            readings[output.name] = [
                write_mask(ids, Path(f"{path}{suffix}")) for ids, path in pairs
            ]
        elif isinstance(target, data.Text):
            readings[output.name] = predictions.texts(output.name)
        else:
            readings[output.name] = [row.tolist() for row in predictions.rows(output.name)]
    return readings


def _draws_masks(model: Model) -> list[bool]:
    """For each output, whether it is a mask."""
    masks = {field.name for field in model.contract.fields if isinstance(field, data.Mask)}
    return [output.predicts in masks for output in model.contract.outputs]


def _check_output(output: Path | None, paths: Sequence[Path], masks: bool) -> None:
    if output is None:
        if masks:
            raise Error("bad-option", "this model draws masks", "give a folder for them with -o")
        return
    if not masks and output.suffix.lower() != ".csv":
        raise Error("bad-option", f"results are written as CSV, and {output} does not end in .csv")
    if masks and output.is_file():
        raise Error("bad-option", f"this model draws masks, and {output} is not a folder for them")
    if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
        raise Error("bad-option", f"{output} is an input, so it cannot take the results")


def _headings(model: Model) -> dict[str, str]:
    predicted = [output.predicts for output in model.contract.outputs]
    return {
        output.name: f"predicted_{target}"
        if target and predicted.count(target) == 1
        else output.name
        for output, target in zip(model.contract.outputs, predicted, strict=True)
    }


def predict_files(
    model: Model,
    paths: Sequence[Path],
    texts: Sequence[str],
    source: data.Source,
    output: Path | None,
    sampling: Sampling | None = None,
    prompt: str | None = None,
) -> Results:
    """`source` says how tables are read. Images that cannot be read are listed, not raised."""
    if not paths and not texts and not model.contract.inputs:
        texts, prompt = [prompt or ""], None
    if not paths and not texts:
        raise Error("no-data", "there is nothing to run on", "give images, a table or --text")
    masks, sampling = _draws_masks(model), sampling or Sampling()
    _check_output(output, paths, any(masks))
    folder = output if any(masks) else None
    sheet = folder / "results.csv" if folder else output
    if folder and not all(masks):
        _check_output(sheet, paths, masks=False)
    results, stems = Results(headings=_headings(model)), set[str]()
    if model.contract.generation and model.contract.generation.samples:
        results.seed = sampling.seed
    for unbound in _tables(model, paths, texts, source):
        table, fields = bind(unbound, model.inputs, model.contract.fields)
        examples = model.examples(fields, table, sampling, prompt)
        shown = {
            name: examples.table.columns[name]
            for name, cells in table.columns.items()
            if not isinstance(cells, np.ndarray) or cells.ndim == 1
        }
        results.from_files &= not table.named and bool(shown)
        table, found = examples.table, {}
        pictures = [field for field in fields if isinstance(field, data.Picture)]
        files = pictures[0].cells(table) if pictures else [None] * len(table)
        for rows, _, predictions in model.stream(examples, True, sampling):
            targets = [folder / mask_stem(files[row], row, stems) for row in rows] if folder else []
            readings = _readings(predictions, targets)
            for index, row in enumerate(rows.tolist()):
                cells = {name: _plain(column[row]) for name, column in shown.items()}
                outputs = {name: values[index] for name, values in readings.items()}
                found[row] = Result(cells or {"row": row + 1}, outputs)
        results.rows += [found[row] for row in sorted(found)]
        results.unreadable += examples.unreadable
    if sheet and not all(masks) and results.rows:
        data.write_text(sheet, results.csv())
    return results


def _plain(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell
