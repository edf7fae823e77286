"""What each kind of input takes from a table, what it learns there, and the array that it gives."""

import dataclasses
import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from . import images, text
from .arrays import read_array
from .errors import Error, choices, listing
from .table import Cells, Table, columns_in


@dataclass(frozen=True)
class Field:
    kind: ClassVar[str]

    name: str
    _: dataclasses.KW_ONLY
    bind: str | tuple[str, ...] | None = None  # a column, a template or columns; else `name`
    target: bool = False  # what the network learns to give

    def binding(self, table: Table) -> tuple[str, ...]:
        if self.bind is None or not table.named:
            return (self.name,)
        return (self.bind,) if isinstance(self.bind, str) else self.bind

    def columns(self, table: Table) -> list[str]:
        return [column for binding in self.binding(table) for column in columns_in(binding)]

    def cells(self, table: Table) -> Cells:
        return table.cells(self.binding(table)[0])

    def fault(self, table: Table, row: int, problem: str, hint: str | None = None) -> Error:
        return table.fault(row, self.binding(table)[0], problem, hint)

    def inheriting(self, known: Iterable["Field"], overrule: bool = False) -> Self:
        """With what stored weights have learned about this input, where the spec leaves it open."""
        old = next(
            (field for field in known if (field.name, field.kind) == (self.name, self.kind)), None
        )
        size = {"tensor": "shape", "text": "size"}.get(self.kind, "count")
        if old is None or getattr(old, size, None) != getattr(self, size, None):
            return self
        learned = {key: getattr(old, key, None) for key in ("labels", "vocabulary", "mean", "std")}
        taken = {k: v for k, v in learned.items() if v and (overrule or not getattr(self, k))}
        return replace(self, bind=self.bind or old.bind, **taken)

    def fit(self, table: Table) -> Self:
        """This field, with what it learns from the training split."""
        return self

    def encode(self, table: Table) -> NDArray[Any]:
        """One array for all the rows, as the network takes it."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, **dataclasses.asdict(self)}


@dataclass(frozen=True)
class Picture(Field):
    """A field that is decoded from image files, a row at a time."""

    shape: tuple[int, ...]
    resize: int | None = None
    fit_by: str = "crop"

    @property
    def size(self) -> tuple[int, int]:
        return self.shape[-2], self.shape[-1]

    def uncropped(self) -> Self:
        """The same at the size before the centre crop, for training to take crops of its own."""
        return replace(self, shape=(*self.shape[:-2], *images.canvas(self.size, self.resize)))

    def decode(self, cell: Any, base: Path) -> NDArray[np.uint8]:
        raise NotImplementedError

    def encode(self, table: Table) -> NDArray[Any]:
        return np.stack([self.decode(cell, table.base) for cell in self.cells(table)])

    def _open(self, cell: Any, base: Path) -> images.Image.Image:
        if isinstance(cell, np.ndarray):
            return images.open_image(self._bytes(cell))
        if isinstance(cell, images.Image.Image):
            return images.open_image(cell)
        return images.open_image(base / str(cell).replace("\\", "/"))

    def _bytes(self, array: NDArray[Any]) -> NDArray[np.uint8]:
        if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)):
            found = list(array.shape)
            raise Error("bad-data", f"`{self.name}` takes [H, W, C] or [H, W] arrays, not {found}")
        if array.dtype.kind not in "iub" or array.min() < 0 or array.max() > 255:
            raise Error(
                "bad-data",
                f"`{self.name}` takes whole numbers from 0 to 255, and the array is {array.dtype}",
                "pass the pixels as uint8; the network does its own scaling",
            )
        return array.astype(np.uint8, copy=False)


@dataclass(frozen=True)
class Image(Picture):
    """`shape` is (channels, height, width); the array is uint8 [N, height, width, channels]."""

    kind = "image"
    interpolation: str = "bilinear"

    def decode(self, cell: Any, base: Path) -> NDArray[np.uint8]:
        image = images.with_channels(self._open(cell, base), self.shape[0])
        pixels = images.frame(image, self.size, self.resize, self.fit_by, self.interpolation)
        return pixels.reshape(*self.size, self.shape[0])

    def ready(self, cells: Cells) -> NDArray[np.uint8] | None:
        """The cells themselves, if they are an array that decoding would not change."""
        if not isinstance(cells, np.ndarray) or cells.dtype != np.uint8:
            return None
        pixels = cells[..., None] if cells.ndim == 3 else cells
        fits = pixels.shape[1:] == (*self.size, self.shape[0])
        return pixels if fits and images.canvas(self.size, self.resize) == self.size else None


@dataclass(frozen=True)
class Mask(Picture):
    """A class for each pixel; `shape` is (height, width)."""

    kind = "mask"
    count: int = 2
    labels: tuple[str, ...] | None = None

    def decode(self, cell: Any, base: Path) -> NDArray[np.uint8]:
        ids = np.asarray(self._open(cell, base)).astype(np.int32)  # a palette gives its indices
        where = f"`{self.name}`" if isinstance(cell, np.ndarray) else str(base / str(cell))
        if ids.ndim == 3:
            if ids.shape[2] > 2 and (ids[..., :3] != ids[..., :1]).any():
                hint = "save masks as grey or palette PNGs whose values are class numbers"
                raise Error("bad-data", f"{where} is in colour", hint)
            ids = ids[..., 0]
        if self.count == 2:
            ids[ids == 255] = 1  # black and white
        if ids.max() >= self.count:
            raise Error(
                "bad-data",
                f"{where} has the value {ids.max()}, and the classes are 0 to {self.count - 1}",
                "save masks as PNG: JPEG and smooth resizing make new values",
            )
        image = images.open_image(ids.astype(np.uint8))
        return images.frame(image, self.size, self.resize, self.fit_by, "nearest")


def _label(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    return "" if cell is None else unicodedata.normalize("NFC", str(cell).strip())


def _is_index(label: str) -> bool:
    return re.fullmatch(r"0|[1-9][0-9]{0,8}", label) is not None


@dataclass(frozen=True)
class Class(Field):
    """One of `count` classes, as an int64 id. The id of a name is its place in `labels`."""

    kind = "class"
    count: int | None = None  # None until it is fitted
    labels: tuple[str, ...] | None = None

    def names(self, table: Table) -> list[str]:
        cells = self.cells(table)
        if isinstance(cells, np.ndarray):
            if cells.size != len(cells):
                problem = f"a class is one number or name, not an array of {list(cells.shape[1:])}"
                raise self.fault(table, 0, problem, "for one-hot rows, take argmax")
            cells = cells.ravel().tolist()
        names = [_label(cell) for cell in cells]
        if "" in names:
            raise self.fault(table, names.index(""), "the cell is empty")
        return names

    def fit(self, table: Table) -> Self:
        if self.labels is not None:
            return self
        found = sorted(set(self.names(table)))
        if all(map(_is_index, found)):
            found.sort(key=int)
            if self.count is not None and int(found[-1]) < self.count:
                found = [str(index) for index in range(int(found[-1]) + 1)]
        if self.count is not None and len(found) > self.count:
            raise Error(
                "bad-data",
                f"{table.origin} has {len(found):,} classes, and `{self.name}` has {self.count:,}: "
                f"{listing(found)}",
                "set `classes: auto` on the input",
            )
        return replace(self, count=self.count or len(found), labels=tuple(found))

    def _ids(self, names: set[str]) -> dict[str, int]:
        ids = {label: index for index, label in enumerate(self.labels or ())}
        if all(map(_is_index, names)) and not any(map(_is_index, ids)):
            return {str(index): index for index in range(self.count or 0)}  # ids stand for names
        return ids

    def knows(self, table: Table) -> bool:
        """Whether each of the table's classes is among the labels."""
        return set(self.names(table)) <= set(self.labels or ())

    def encode(self, table: Table) -> NDArray[Any]:
        names = self.names(table)
        ids = self._ids(set(names))
        for row, name in enumerate(names):
            if name not in ids:
                known = choices(name, ids) if ids else "the model has no class names yet"
                raise self.fault(table, row, f"`{name}` is not a known class", known)
        return np.array([ids[name] for name in names], np.int64)


@dataclass(frozen=True)
class Tensor(Field):
    """float32 numbers. A name in `shape` is a free axis; `shape` is None until it is fitted."""

    kind = "tensor"
    shape: tuple[int | str, ...] | None = None
    standardise: int | None = None  # the axis whose entries each get a mean and a deviation
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    def fit(self, table: Table) -> Self:
        array = self.encode(table)
        fitted = replace(self, shape=self.shape or array.shape[1:])
        if self.standardise is None or self.mean is not None:
            return fitted
        others = tuple(axis for axis in range(array.ndim) if axis != self.standardise + 1)
        mean, std = array.mean(others, np.float64), array.std(others, np.float64)
        std[std <= np.abs(mean) * 1e-7] = 1  # a constant column
        return replace(fitted, mean=tuple(mean.tolist()), std=tuple(std.tolist()))

    def encode(self, table: Table) -> NDArray[Any]:
        parts = [self._read(table, column) for column in self.binding(table)]
        array = parts[0] if len(parts) == 1 else np.hstack([p.reshape(len(p), -1) for p in parts])
        if self.shape is None:
            return array
        fixed = [size for size in self.shape if isinstance(size, int)]
        found = array.shape[1:]
        if len(fixed) == len(self.shape) and math.prod(fixed) == math.prod(found):
            longer = [[size for size in shape if size != 1] for shape in (fixed, found)]
            if longer[0] == longer[1] or 1 in map(len, longer):  # never reorder axes
                return array.reshape(len(array), *fixed)
        if len(found) == len(self.shape) and all(
            isinstance(size, str) or size == got
            for size, got in zip(self.shape, found, strict=True)
        ):
            return array
        wanted = ", ".join(map(str, self.shape))
        raise Error(
            "bad-data",
            f"{table.origin}: `{self.name}` is [{wanted}], and each row of "
            f"{listing(self.binding(table))} gives {list(found)}",
        )

    def _read(self, table: Table, column: str) -> NDArray[np.float32]:
        cells = table.cells(column)
        first = cells[0]
        if isinstance(first, str | Path) and str(first).endswith(".npy"):
            cells = [read_array(table.base / str(cell)) for cell in cells]
        elif not isinstance(cells, np.ndarray) and not isinstance(first, list | tuple | np.ndarray):
            return table.numbers(column).astype(np.float32)[:, None]
        try:
            with np.errstate(over="ignore"):
                array = np.asarray(cells, np.float32)
        except (TypeError, ValueError, OverflowError):
            row = next((i for i, cell in enumerate(cells) if _form(cell) != _form(cells[0])), 0)
            problem = "every row needs an array of numbers, all of one shape"
            raise table.fault(row, column, problem) from None
        if not (finite := np.isfinite(array).reshape(len(array), -1).all(1)).all():
            raise table.fault(int(finite.argmin()), column, "a number is missing or not finite")
        return array[:, None] if array.ndim == 1 else array


def _form(cell: Any) -> tuple[int, ...] | None:
    try:
        return np.asarray(cell, np.float32).shape
    except (TypeError, ValueError, OverflowError):
        return None


@dataclass(frozen=True)
class Text(Field):
    """Token ids, int64 [N, longest row], padded with 0."""

    kind = "text"
    size: int = 0
    tokens: str = "word"
    lower: bool = True
    vocabulary: tuple[str, ...] | None = None

    def _rows(self, table: Table) -> list[list[str]]:
        cells = ("" if cell is None else str(cell) for cell in self.cells(table))
        return [text.tokenise(cell, self.tokens, self.lower) for cell in cells]

    def fit(self, table: Table) -> Self:
        if self.vocabulary is not None:
            return self
        return replace(self, vocabulary=text.fit_vocabulary(self._rows(table), self.size))

    def encode(self, table: Table) -> NDArray[Any]:
        ids = {token: index for index, token in enumerate(self.vocabulary or ())}
        rows = self._rows(table)
        array = np.full((len(rows), max(1, *map(len, rows))), text.PAD, np.int64)
        for index, row in enumerate(rows):
            array[index, : len(row)] = [ids.get(token, text.UNKNOWN) for token in row]
        return array


_KINDS: dict[str, type[Field]] = {f.kind: f for f in (Image, Mask, Class, Tensor, Text)}


def field_from_json(record: dict[str, Any]) -> Field:
    options: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
    return _KINDS[options.pop("kind")](**options)
