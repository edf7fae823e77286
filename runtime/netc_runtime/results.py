"""From files to predictions as a person reads them: labels, numbers, CSV and masks."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from . import data
from .data import Error, Examples, Table, listing
from .data.arrays import read_array
from .data.images import find_images
from .data.sources import TABLE_SUFFIXES
from .data.splits import bind
from .model import Model, as_rows
from .predictions import Predictions


@dataclass(frozen=True)
class Result:
    source: dict[str, Any]  # the file's name, or the row's cells
    outputs: dict[str, Any]  # by name: [{label, probability}, ...], numbers, or a mask's path


@dataclass
class Results:
    rows: list[Result] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    from_files: bool = True  # each row is an image file or a text, rather than a table's row
    headings: dict[str, str] = field(default_factory=dict)  # each output's column

    def csv(self) -> str:
        records = [self._record(row) for row in self.rows]
        names = list(dict.fromkeys(name for record in records for name in record))
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(_as_text, names))
        writer.writerows([_as_text(record.get(name, "")) for name in names] for record in records)
        return text.getvalue()

    def _record(self, row: Result) -> dict[str, Any]:
        record = dict(row.source)
        for name, value in row.outputs.items():
            heading = self.headings[name]
            if isinstance(value, str):
                cells = {heading: value}
            elif isinstance(value, list) and isinstance(value[0], dict):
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


def _as_text(cell: Any) -> str:
    """A spreadsheet would run a cell that starts as a formula does, so that gets a quote first."""
    text = "" if cell is None else str(cell)
    is_number = re.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?", text)
    return (
        f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) and not is_number else text
    )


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
        elif not isinstance(only, data.Image):
            raise Error("bad-input", f"{takes}, which {path} cannot give", hint)
        elif found := find_images(path) if path.is_dir() else [str(path)]:
            images += found
        else:
            raise Error("no-data", f"{path} holds no images")
    if images and only:
        yield Table("the files", {only.name: images}, named=False)


def _write_mask(ids: np.ndarray[Any, Any], path: Path) -> str:
    """A palette PNG: its values are the class numbers, and it shows each class in a colour."""
    image = PIL.Image.fromarray(ids.astype(np.uint8))
    image.putpalette(
        [
            0,
            0,
            0,
            255,
            255,
            255,
            *(step * i % 256 for i in range(2, 256) for step in (115, 43, 201)),
        ]
    )
    with data.replacing(path) as scratch:
        image.save(scratch, "PNG")
    return str(path)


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
                _write_mask(ids, Path(f"{path}{suffix}")) for ids, path in pairs
            ]
        else:
            readings[output.name] = predictions[output.name].tolist()
    return readings


def predict_files(
    model: Model,
    paths: Sequence[Path],
    texts: Sequence[str],
    source: data.Source,
    output: Path | None,
) -> Results:
    """`source` says how tables are read. Images that cannot be read are listed, not raised."""
    contract = model.contract
    if not paths and not texts:
        raise Error("no-data", "there is nothing to run on", "give images, a folder or a CSV file")
    masks = any(
        o.predicts and contract.field_named(o.predicts).kind == "mask" for o in contract.outputs
    )
    if masks and output is None:
        raise Error("bad-option", "this model draws masks", "give a folder for them with -o")
    if output and not masks and output.suffix.lower() != ".csv":
        raise Error("bad-option", f"results are written as CSV, and {output} does not end in .csv")
    if (
        output
        and output.exists()
        and any(path.exists() and output.samefile(path) for path in paths)
    ):
        raise Error("bad-option", f"{output} is an input, and would be overwritten")
    predicted = [o.predicts for o in contract.outputs]
    headings = {
        o.name: f"predicted_{o.predicts}"
        if o.predicts and predicted.count(o.predicts) == 1
        else o.name
        for o in contract.outputs
    }
    results, stems = Results(headings=headings), set[str]()
    for unbound in _tables(model, paths, texts, source):
        table, fields = bind(unbound, model.inputs)
        shown = {
            n: c for n, c in table.columns.items() if not isinstance(c, np.ndarray) or c.ndim == 1
        }
        results.from_files &= not table.named and bool(shown)
        examples = Examples(fields, table)
        for rows, _, predictions in model.stream(examples, skip=True):
            sources = [
                {name: _plain(cells[row]) for name, cells in shown.items()} or {"row": row + 1}
                for row in rows.tolist()
            ]
            names = fields[0].cells(table) if masks else []
            targets = (
                [output / _stem(names[row], row, stems) for row in rows] if output and masks else []
            )
            readings = _readings(predictions, targets)
            results.rows += [
                Result(s, {n: r[i] for n, r in readings.items()}) for i, s in enumerate(sources)
            ]
        results.unreadable += examples.unreadable
    if output and not masks and results.rows:
        data.write_text(output, results.csv())
    return results


def _plain(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.generic | np.ndarray) else cell


def _stem(cell: Any, row: int, taken: set[str]) -> str:
    """A mask's name: never its image's own, nor that of another image of the same name."""
    stem = Path(cell).stem if isinstance(cell, str) else str(row + 1)
    name, count = f"{stem}_predicted", 1
    while name.lower() in taken:
        count += 1
        name = f"{stem}_predicted{count}"
    taken.add(name.lower())
    return name
