"""Where `netc run` may write, and what it calls its pictures. No input is ever replaced."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .. import data
from ..contract import Contract
from ..data import Error
from .gathering import Part, Request

_NO_FOLDERS = (".csv", ".tsv", ".json", ".jsonl", ".txt", ".jpg", ".jpeg", ".gif", ".bmp", ".webp")


def _named_files(parts: Sequence[Part]) -> Iterator[Path]:
    """The images and arrays that the rows name."""
    for part in parts:
        table = part.examples.table
        for field in part.fields:
            if isinstance(field, data.Picture | data.Tensor):
                for cell in field.cells(table):
                    if isinstance(cell, str) and (field.kind != "tensor" or cell.endswith(".npy")):
                        yield Path(data.file_of(cell, table.base))


def refuse_replacing(output: Path, inputs: Iterable[Path]) -> None:
    if not output.exists():
        return
    earlier = output.stat()
    if any(path.exists() and os.path.samestat(earlier, path.stat()) for path in inputs):
        raise Error("bad-option", f"{output} is an input, so it cannot take the results")


def refuse_overwriting(output: Path, request: Request, parts: Sequence[Part]) -> None:
    refuse_replacing(output, itertools.chain(request.paths, _named_files(parts)))


def refuse_several(outputs: Sequence[str]) -> None:
    """For an NPY file."""
    if len(outputs) > 1:
        message = f"the model gives {data.listing(outputs)}, and an NPY file holds one array"
        raise Error("bad-option", message, "an NPZ file holds them all")


def folder_and_sheet(contract: Contract, output: Path | None) -> tuple[Path | None, Path | None]:
    """Where the pictures go, and the CSV file for all the other outputs."""
    pictures = [isinstance(contract.target_of(o), data.Picture) for o in contract.outputs]
    if not any(pictures):
        if output and output.suffix.lower() != ".csv":
            message = f"results are written as CSV, NPY or NPZ, and {output} ends in none of them"
            raise Error("bad-option", message)
        return None, output
    if output is None:
        raise Error("bad-option", "this model draws pictures", "give a folder for them with -o")
    if output.is_file() or (output.suffix.lower() in _NO_FOLDERS and not output.is_dir()):
        message = f"this model draws pictures, and {output} is not a folder for them"
        raise Error("bad-option", message, "a name that ends in .png gives a grid of images")
    return output, None if all(pictures) else output / "results.csv"


def picture_stems(parts: Sequence[Part], seed: int | None) -> list[str]:
    """For every row: after its image or class, and after the seed if the model draws at random."""
    taken = {path.name.lower().rsplit(".", n)[0] for path in _named_files(parts) for n in (1, 2)}
    stems, counts = [], Counter[str]()
    for part in parts:
        for row, label in enumerate(_labels(part)):
            if seed is None:
                wanted = f"{label or row + 1}_predicted"
            else:
                wanted = f"{label}{'_' * bool(label)}sample_{seed}_{part.first + row + 1:04}"
            stem = wanted
            while stem.lower() in taken:
                counts[wanted] += 1
                count = counts[wanted] + 1
                stem = f"{wanted}{count}" if seed is None else f"{wanted}_{count}"
            taken.add(stem.lower())
            stems.append(stem)
    return stems


def _labels(part: Part) -> list[str]:
    table = part.examples.table
    for field in part.fields:
        if isinstance(field, data.Picture):
            return [Path(c).stem if isinstance(c, str) else "" for c in field.cells(table)]
    for field in part.fields:
        if isinstance(field, data.Class):
            return [re.sub(r"\W+", "_", name)[:40] for name in field.names(table)]
    return [""] * len(part.examples)
