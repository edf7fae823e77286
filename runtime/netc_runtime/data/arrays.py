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
        flat = np.frombuffer(raw, _IDX_TYPES[raw[2]], offset=4 + 4 * raw[3])
        if flat.size != math.prod(shape):
            raise ValueError(f"it promises {math.prod(shape):,} values, and has {flat.size:,}")
    except _DAMAGED as error:
        raise Error("bad-data", f"{path} is not a whole IDX file: {error}") from None
    return flat.reshape(shape)


def read_idx_folder(folder: Path, names: list[str]) -> dict[str, Table]:
    """Pairs such as `train-images-idx3-ubyte.gz` and `train-labels-idx1-ubyte.gz`."""
    tables = {}
    prefixes: dict[str, str] = {}
    for match in filter(None, map(IDX_IMAGES.fullmatch, names)):
        prefix = match[1]
        labels = [n for n in names if re.match(rf"{re.escape(prefix)}[-_]labels[-.]idx", n)]
        if not labels:
            raise Error("bad-data", f"{folder / match[0]} has no `{prefix}-labels` file beside it")
        columns = {"image": _read_idx(folder / match[0]), "label": _read_idx(folder / labels[0])}
        split = SPLIT_NAMES.get(re.split("[-_]", prefix)[-1], "train")
        if prefixes.setdefault(split, prefix) != prefix:
            raise Error(
                "bad-data",
                f"{folder}: `{prefixes[split]}` and `{prefix}` are both the `{split}` split",
                "keep each data set in a folder of its own",
            )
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


def _by_split(path: Path, arrays: dict[str, NDArray[Any]]) -> dict[str, dict[str, NDArray[Any]]]:
    """`x_train` or `train_x` is the column `x` of the split `train`."""
    splits: dict[str, dict[str, NDArray[Any]]] = {}
    unmarked = {}
    for key, array in arrays.items():
        words = key.split("_")
        mark = next((word for word in words if word.lower() in SPLIT_NAMES), None)
        if mark is None or len(words) == 1:
            unmarked[key] = array
            continue
        words.remove(mark)
        split, column = SPLIT_NAMES[mark.lower()], "_".join(words)
        if splits.setdefault(split, {}).setdefault(column, array) is not array:
            raise Error("bad-data", f"{path} has two arrays for `{column}` of the `{split}` split")
    if not unmarked or ("train" in splits and len(splits) > 1):
        return splits  # beside splits, other arrays are extras such as class names
    if "train" not in splits and all(part.keys() <= unmarked.keys() for part in splits.values()):
        return {"train": unmarked, **splits}  # `x` beside `x_test`
    if len({array.shape[:1] for array in arrays.values()}) == 1:
        return {"train": arrays}  # `test_score` beside `age` is only a column's name
    return splits


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        if others := [key for key, array in arrays.items() if not isinstance(array, np.ndarray)]:
            raise ValueError(f"`{others[0]}` is not an array")
    except _DAMAGED as error:
        message = f"{path} is not a whole NPZ file of plain arrays: {error}"
        raise Error("bad-data", message) from None
    return arrays


def read_npz(path: Path) -> dict[str, Table]:
    tables = {}
    for split, columns in _by_split(path, read_arrays(path)).items():
        lower = {name.lower(): array for name, array in columns.items()}
        plain = sorted(lower) in (["x"], ["x", "y"])
        tables[split] = _table(path, dict(sorted(lower.items())) if plain else columns, not plain)
    return tables
