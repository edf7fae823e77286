"""The inputs that are decoded from image files: images and masks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from . import images
from .errors import Error
from .fields import Field
from .files import file_of
from .table import Cells, Table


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

    def cells(self, table: Table) -> Cells:
        table.require_filled(self.binding(table)[0])
        return super().cells(table)

    def decode(self, cell: Any, base: Path) -> NDArray[np.uint8]:
        raise NotImplementedError

    def encode(self, table: Table) -> NDArray[Any]:
        return np.stack([self.decode(cell, table.base) for cell in self.cells(table)])

    def _open(self, cell: Any, base: Path, least: int | None = None) -> PIL.Image.Image:
        if isinstance(cell, np.ndarray | list | tuple):
            return images.open_image(self._bytes(cell))
        if isinstance(cell, PIL.Image.Image):
            return images.open_image(cell)
        return images.open_image(Path(file_of(cell, base)), least, self.kind == "mask")

    def _bytes(self, cell: Any) -> NDArray[np.uint8]:
        try:
            array = np.asarray(cell)
        except ValueError:
            raise Error("bad-data", f"`{self.name}` has rows of unequal lengths") from None
        if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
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
    levels: int | None = None  # the greys that a model of its pixels tells apart
    dither: bool = False  # training and evaluation draw black or white by each pixel's grey
    black: tuple[float, ...] | None = None  # what 0 is in the network, if that gives such images
    white: tuple[float, ...] | None = None

    def level_scores(self, logits: NDArray[Any]) -> NDArray[Any]:
        """From the network's [N, C * levels, H, W], or [N, C, H, W], to [N, H, W, C, levels]."""
        scores = np.moveaxis(logits, 1, 3).reshape(len(logits), *self.size, self.shape[0], -1)
        return scores * np.array([0, 1], np.float32) if scores.shape[-1] == 1 else scores

    def greys(self, values: NDArray[Any], logits: bool) -> NDArray[Any]:
        """A network's images [N, C, H, W] as [N, H, W, C] from 0 to 255. Logits give their mean."""
        if not logits:
            black, white = np.array(self.black or 0.0), np.array(self.white or 1.0)
            shares = (np.moveaxis(values, 1, 3) - black) / (white - black)
            return np.asarray(shares.clip(0, 1) * 255)
        scores = self.level_scores(values)
        odds = np.exp(scores - scores.max(-1, keepdims=True))
        return np.asarray(odds @ np.linspace(0, 255, odds.shape[-1]) / odds.sum(-1))

    def decode(self, cell: Any, base: Path) -> NDArray[np.uint8]:
        # Twice what is needed, so that the resampling filter still decides how the result looks.
        least = 2 * max(images.canvas(self.size, self.resize))
        opened = self._open(cell, base, None if self.interpolation == "nearest" else least)
        image = images.with_channels(opened, self.shape[0])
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
    sized_by = "count"
    learned = ("labels",)
    count: int = 2
    labels: tuple[str, ...] | None = None

    def decode(self, cell: Any, base: Path) -> NDArray[np.uint8]:
        ids = np.asarray(self._open(cell, base)).astype(np.int32)  # a palette gives its indices
        where = str(base / cell) if isinstance(cell, str | Path) else f"`{self.name}`"
        if ids.ndim == 3:
            if ids.shape[2] > 2 and (ids[..., :3] != ids[..., :1]).any():
                hint = "save masks as grey or palette PNGs whose values are class numbers"
                raise Error("bad-data", f"{where} is in colour", hint)
            ids = ids[..., 0]
        if self.count == 2:
            ids[ids == 255] = 1  # black and white
        if (wrong := ids[(ids < 0) | (ids >= self.count)]).size:
            raise Error(
                "bad-data",
                f"{where} has the value {wrong[0]}, and the classes are 0 to {self.count - 1}",
                "save masks as PNG: JPEG and smooth resizing make new values",
            )
        image = images.open_image(ids.astype(np.uint8))
        return images.frame(image, self.size, self.resize, self.fit_by, "nearest")
