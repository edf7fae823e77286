"""Sources that hold whole arrays: IDX and NPZ."""

import math
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .limits import check_unpacked
from .table import Table

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}
IDX_IMAGES = re.compile(r"(.+)[-_]images[-.]idx\d[-.]ubyte(\.gz)?")
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[BinaryIO]:
    if not os.path.exists(path):
        raise Error("no-data", f"{path} does not exist")
    # NumPy reads a header as Python source, of which a damaged one draws Python's own warnings.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        try:
            yield file
        except Error:
            raise
        except MemoryError as error:  # NumPy believes a header, and asks for all that it claims
            raise Error("too-large", f"{path} is damaged, or too large: {error}") from None
        except Exception as error:  # on a damaged file, NumPy and zipfile raise errors of any type
            raise Error("bad-data", f"{path} is not a whole {kind}: {error}") from None


def _require_values(path: Path, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind == "U" and array.nbytes:  # Python fails on these with a SystemError
        codes = array.reshape(-1).view(f"{array.dtype.byteorder}u4")
        if codes.max() > sys.maxunicode:
            raise Error("bad-data", f"{path} has an array of strings that are not Unicode")
    if array.ndim and len(array) and not array.nbytes:  # these can be claimed in any number
        raise Error("bad-data", f"{path} has an array whose rows are empty: {list(array.shape)}")
    return array


def _table(path: Path, columns: dict[str, NDArray[Any]], named: bool) -> Table:
    sizes = {name: len(array) if array.ndim else 0 for name, array in columns.items()}
    if len(set(sizes.values())) > 1 or not all(array.ndim for array in columns.values()):
        counts = ", ".join(f"`{name}` has {size:,}" for name, size in sizes.items())
        raise Error("bad-data", f"{path}: the arrays need one number of rows: {counts}")
    columns = {name: _require_values(path, array) for name, array in columns.items()}
    return Table(str(path), columns, path.parent, named=named)


def _read_idx(path: Path) -> NDArray[Any]:
    import gzip  # every command pays for what this module imports

    with _reading(path, "IDX file") as stored:
        file = gzip.GzipFile(fileobj=stored) if path.suffix == ".gz" else stored
        start = file.read(4)
        if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _IDX_TYPES:
            raise ValueError("it does not start as one")
        shape = np.frombuffer(file.read(4 * start[3]), ">u4", start[3]).tolist()
        kind, count = np.dtype(_IDX_TYPES[start[2]]), math.prod(shape)
        if file is not stored:
            check_unpacked(path, path.stat().st_size, count * kind.itemsize)
        raw = file.read(-1 if file is stored else count * kind.itemsize + 1)
        if len(raw) != count * kind.itemsize:
            found = "more" if len(raw) > count * kind.itemsize else f"{len(raw) // kind.itemsize:,}"
            raise ValueError(f"it promises {count:,} values, and has {found}")
        return np.frombuffer(raw, kind).reshape(shape)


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
    with _reading(path, ".npy file of numbers") as file:
        return _require_values(path, np.lib.format.read_array(file, allow_pickle=False))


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
    import zipfile

    arrays = {}
    with _reading(path, "NPZ file of plain arrays") as file, zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        check_unpacked(path, path.stat().st_size, sum(member.file_size for member in members))
        for member in members:
            # zipfile unpacks the other methods without a bound, and NumPy never writes them.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"`{member.filename}` is not compressed as NumPy does it")
            with archive.open(member) as stored:
                array = np.lib.format.read_array(stored, allow_pickle=False)
            arrays[member.filename.removesuffix(".npy")] = array
    return arrays


def read_npz(path: Path) -> dict[str, Table]:
    tables = {}
    for split, columns in _by_split(path, read_arrays(path)).items():
        lower = {name.lower(): array for name, array in columns.items()}
        plain = sorted(lower) in (["x"], ["x", "y"])
        tables[split] = _table(path, dict(sorted(lower.items())) if plain else columns, not plain)
    return tables
