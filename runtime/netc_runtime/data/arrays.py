"""Sources that hold whole arrays: IDX and NPZ."""

import gzip
import math
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .table import Table

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}
IDX_IMAGES = re.compile(r"(.+)[-_]images[-.]idx\d[-.]ubyte(\.gz)?")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_DAMAGED = (ValueError, EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile)


def _table(path: Path, columns: dict[str, NDArray[Any]], named: bool) -> Table:
    sizes = {name: len(array) if array.ndim else 0 for name, array in columns.items()}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"`{name}` has {size:,}" for name, size in sizes.items())
        raise Error("bad-data", f"{path}: the arrays differ in their number of rows: {counts}")
    return Table(str(path), columns, path.parent, named=named)


def _read_idx(path: Path) -> NDArray[Any]:
    try:
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if len(raw) < 4 or raw[:2] != b"\0\0" or raw[2] not in _IDX_TYPES:
            raise ValueError("it does not start as one")
        shape = np.frombuffer(raw, ">u4", raw[3], 4).tolist()
        flat = np.frombuffer(raw, _IDX_TYPES[raw[2]], math.prod(shape), 4 + 4 * raw[3])
    except _DAMAGED as error:
        raise Error("bad-data", f"{path} is not a whole IDX file: {error}") from None
    return flat.reshape(shape)


def read_idx_folder(folder: Path, names: list[str]) -> dict[str, Table]:
    """Pairs such as `train-images-idx3-ubyte.gz` and `train-labels-idx1-ubyte.gz`."""
    tables = {}
    for match in filter(None, map(IDX_IMAGES.fullmatch, names)):
        prefix = match[1]
        labels = [n for n in names if re.match(rf"{re.escape(prefix)}[-_]labels[-.]idx", n)]
        if not labels:
            raise Error("bad-data", f"{folder / match[0]} has no `{prefix}-labels` file beside it")
        columns = {"image": _read_idx(folder / match[0]), "label": _read_idx(folder / labels[0])}
        split = SPLIT_NAMES.get(re.split("[-_]", prefix)[-1], "train")
        tables[split] = _table(folder / match[0], columns, named=False)
    return tables


def read_array(path: Path) -> NDArray[Any]:
    try:
        array = np.load(path, allow_pickle=False)
    except _DAMAGED as error:
        raise Error("bad-data", f"{path} is not a whole .npy file of numbers: {error}") from None
    if not isinstance(array, np.ndarray):
        raise Error("bad-data", f"{path} holds several arrays, and one is needed")
    return array


def read_npz(path: Path) -> dict[str, Table]:
    """Arrays by name. `x_train` or `train_x` is the column `x` of the split `train`."""
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except _DAMAGED as error:
        raise Error(
            "bad-data", f"{path} is not a whole NPZ file of plain arrays: {error}"
        ) from None
    splits: dict[str, dict[str, NDArray[Any]]] = {}
    for key, array in arrays.items():
        words = key.split("_")
        marks = [word for word in words if word.lower() in SPLIT_NAMES and len(words) > 1]
        column = "_".join(word for word in words if word not in marks[:1])
        splits.setdefault(SPLIT_NAMES[marks[0].lower()] if marks else "", {})[column] = array
    if len(splits) > 1:
        splits.pop("", None)  # beside splits, other arrays are extras such as class names
    tables = {}
    for split, columns in splits.items():
        lower = {name.lower(): array for name, array in columns.items()}
        plain = lower.keys() == {"x", "y"}
        columns = {"x": lower["x"], "y": lower["y"]} if plain else columns
        tables[split or "train"] = _table(path, columns, named=not plain)
    return tables
