"""A model's outputs as whole arrays: in NumPy's files, or as a grid of images."""

import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from .. import data
from ..contract import Contract
from ..data import Arrays, Error
from ..model import Model
from ..predictions import Predictions
from ..sampling import Sampling
from .destinations import refuse_overwriting, refuse_several
from .gathering import Part, Request
from .sheets import saved_sheet

ARRAY_SUFFIXES = (".npy", ".npz", ".png")


def predict_in_order(
    model: Model, parts: Sequence[Part], sampling: Sampling
) -> Iterator[tuple[list[str], Predictions]]:
    """Some rows at a time: the names of those that could be read, and their predictions."""
    any_read = False
    for part in parts:
        names = part.names()
        for window in part.windows(model, sampling):
            found, any_read = list(window), True
            read = np.sort(np.concatenate([rows for rows, _ in found]))
            yield [names[row] for row in read.tolist()], Predictions.joined(found)
    if not any_read:
        raise Error("bad-image", f"no image can be read. The first: {unreadable_in(parts)[0]}")


def unreadable_in(parts: Sequence[Part]) -> list[str]:
    return [message for part in parts for message in part.examples.unreadable]


def save_arrays(writers: Mapping[str, Callable[[IO[bytes]], None]], path: Path) -> None:
    """An NPZ file, or an NPY file of one array. `np.savez` keeps names like `file` to itself."""
    with data.replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".npy":
            return next(iter(writers.values()))(file)
        with zipfile.ZipFile(file, "w") as archive:
            for name, write in writers.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    write(member)


class _Spool:
    """An array's rows, which wait on the disk until their number and their widest are known."""

    def __init__(self, file: IO[bytes], dtype: np.dtype[Any]) -> None:
        self._file, self._dtype = file, dtype
        self._shapes: list[tuple[int, ...]] = []

    def add(self, array: NDArray[Any]) -> None:
        self._shapes.append(array.shape)
        self._file.write(array.tobytes())

    def write(self, file: IO[bytes]) -> None:
        counts, *sizes = zip(*self._shapes, strict=True)
        widest = tuple(map(max, sizes))
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (sum(counts), *widest)}
        np.lib.format.write_array_header_1_0(file, header)
        self._file.seek(0)
        for shape in self._shapes:
            rows, padded = np.empty(shape, self._dtype), np.zeros((shape[0], *widest), self._dtype)
            self._file.readinto(rows)  # type: ignore[attr-defined]
            padded[tuple(map(slice, shape))] = rows
            file.write(padded.data)


def _check_kind(contract: Contract, output: Path) -> None:
    suffix = output.suffix.lower()
    if suffix == ".npy":
        refuse_several([found.name for found in contract.outputs])
    draws = any(isinstance(contract.target_of(found), data.Image) for found in contract.outputs)
    if suffix == ".png" and not draws:
        message = f"{output} would be a grid of images, and the model gives none"
        raise Error("bad-option", message, "masks go in a folder, and other results in a CSV file")


def _saved_arrays(predictions: Predictions, output: Path) -> Arrays:
    outputs = predictions.contract.outputs
    if output.suffix.lower() == ".npy":
        return {outputs[0].name: predictions[outputs[0].name]}
    lengths = {f"{o.name}_lengths": predictions.lengths(o.name) for o in outputs if o.ragged}
    return lengths | predictions


def write_arrays(model: Model, request: Request, output: Path) -> tuple[list[str], list[str]]:
    """Returns the rows' names, which also go in OUTPUT.csv, and the unreadable images."""
    _check_kind(model.contract, output)
    listed, parts = output.with_name(f"{output.name}.csv"), request.parts(model.contract)
    for path in (output, listed):
        refuse_overwriting(path, request, parts)
    groups, names = predict_in_order(model, parts, request.sampling), list[str]()
    if output.suffix.lower() == ".png":
        images = []
        for some, predictions in groups:
            names += some
            images.append(predictions.images())
        data.write_png(data.grid(np.concatenate(images)), output)
        return names, unreadable_in(parts)
    # The list of names is on the disk before either file is replaced, so the two go together.
    with ExitStack() as files, saved_sheet(model.contract, ["input"], listed) as sheet:
        spools: dict[str, _Spool] = {}
        for some, predictions in groups:
            names += some
            for name, array in _saved_arrays(predictions, output).items():
                if name not in spools:
                    file = files.enter_context(tempfile.TemporaryFile(dir=output.parent))
                    spools[name] = _Spool(file, array.dtype)
                spools[name].add(array)
        for name in names:
            sheet.add({"input": name}, {})
        sheet.flush()
        save_arrays({name: spool.write for name, spool in spools.items()}, output)
    return names, unreadable_in(parts)
