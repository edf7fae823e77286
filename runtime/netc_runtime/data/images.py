"""Decoding, resizing and cropping: the one routine for training, evaluation and inference."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from .errors import Error
from .files import is_clutter
from .limits import MOST_DEPTH

_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|png|bmp|gif|tiff?|webp|avif|p[pgb]m|hei[cf])$", re.I)
# Files are told apart by content, so the list keeps out decoders that start other programs (EPS).
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_MOST_SPARE = 32  # how many times the crop's area a resized image may have
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# A caller's image may be in several rows, and Pillow reads its file at first use, with no lock.
_LOADING = [threading.Lock() for _ in range(61)]


def is_image_name(name: str) -> bool:
    return _SUFFIX.search(name) is not None


def find_images(folder: Path, above: tuple[Path, ...] = ()) -> list[str]:
    """Paths of the images in a folder and below it, in a fixed order."""
    if (real := folder.resolve()) in above:
        raise Error("bad-data", f"{folder} is a link to a folder that holds it", "remove the link")
    if len(above) >= MOST_DEPTH:
        raise Error("too-large", f"{above[0]} has folders more than {MOST_DEPTH} deep")
    paths, inner = [], set()
    with os.scandir(folder) as listed:  # an entry takes several times the memory of its path
        for entry in (entry for entry in listed if not is_clutter(entry.name)):
            if entry.is_dir():
                inner.add(entry.path)
            elif is_image_name(entry.name):
                paths.append(entry.path)
    found = []
    for path in sorted([*paths, *inner]):
        found += find_images(Path(path), (*above, real)) if path in inner else [path]
    return found


def _reduce(image: Image.Image, least: int) -> None:
    """Have a JPEG decoded at a fraction of its size. Other formats ignore `draft`."""
    for scale in (8, 4, 2):
        # A part of a pixel at the edge would move the crop, and the image against its mask.
        whole = image.width % scale == image.height % scale == 0
        if whole and min(image.size) >= least * scale:
            image.draft(None, (image.width // scale, image.height // scale))
            return


def _upright(source: Path | Image.Image, least: int | None) -> Image.Image:
    if isinstance(source, Image.Image):
        if 0 in source.size:
            raise ValueError("it has no pixels")
        with _LOADING[id(source) % len(_LOADING)]:
            return ImageOps.exif_transpose(source)
    with Image.open(source, formats=_FORMATS) as image:
        if least:
            _reduce(image, least)
        image.load()
        with suppress(Exception):  # it turns the pixels first, and then may trip over other tags
            ImageOps.exif_transpose(image, in_place=True)
        return image


def open_image(
    source: Path | Image.Image | NDArray[np.uint8], least: int | None = None, numbers: bool = False
) -> Image.Image:
    """Decode a path, a Pillow image or a uint8 array, and turn it upright.

    With `least`, a file may come smaller than it is stored, with that many pixels on each side.
    With `numbers`, its values are taken as they are, and so need no known range.
    """
    if isinstance(source, np.ndarray):
        return Image.fromarray(source[..., 0] if source.shape[2:] == (1,) else source)
    try:
        image = _upright(source, least)
        # Pillow opens a 16-bit PGM file as `I` too, but scales it to the full range.
        signed = image.mode == "I" and image.format == "TIFF" and not numbers
        if image.mode != "F" and not signed:
            return image.convert("RGB") if image.mode == "LAB" else image
        kind = "signed or 32-bit numbers" if signed else "floats"
        reason = f"its pixels are {kind}, whose range is unknown; save it with 8 or 16 bits"
    except UnidentifiedImageError:
        reason = f"not an image in a format that netc reads ({', '.join(_FORMATS)})"
    except MemoryError:
        raise
    except Exception as error:  # on a damaged file, Pillow's decoders raise errors of any type
        reason = getattr(error, "strerror", None) or str(error)
    name = source if isinstance(source, Path) else getattr(source, "filename", "the image")
    raise Error("bad-image", f"{name}: {reason}")


def with_channels(image: Image.Image, channels: int) -> Image.Image:
    """Convert to 8-bit grey, RGB or RGBA. Without an alpha channel, what is clear shows white."""
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
        image = Image.fromarray((np.asarray(image, np.int32).clip(0, 65535) >> 8).astype(np.uint8))
    if channels != 4 and image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == _MODES[channels] else image.convert(_MODES[channels])


def canvas(size: tuple[int, int], resize: int | None) -> tuple[int, int]:
    """The (height, width) that an image covers before `size` is cut from its centre."""
    short = min(size)
    return (size[0] * resize // short, size[1] * resize // short) if resize else size


def frame(
    image: Image.Image, size: tuple[int, int], resize: int | None, fit: str, interpolation: str
) -> NDArray[Any]:
    """Scale an image to cover its canvas, and cut `size` (height, width) from the centre."""
    height, width = canvas(size, resize)
    if fit == "crop":
        if image.width * height > image.height * width:
            width = image.width * height // image.height
        else:
            height = image.height * width // image.width
    top, left = round((height - size[0]) / 2), round((width - size[1]) / 2)
    resampling = Image.Resampling[interpolation.upper()]
    if height * width <= _MOST_SPARE * size[0] * size[1]:
        resized = image.resize((width, height), resampling)
        return np.asarray(resized.crop((left, top, left + size[1], top + size[0])))
    # A thin strip would grow huge, so only what is kept is resampled. That rounds differently,
    # and for all images it would move a pre-trained network's scores away from torchvision's.
    box = (
        left * image.width / width,
        top * image.height / height,
        (left + size[1]) * image.width / width,
        (top + size[0]) * image.height / height,
    )
    return np.asarray(image.resize(size[::-1], resampling, box))
