"""How the peers turn files into pixels and ids. Nothing here imports torch or netc."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

PAD, UNKNOWN, START, END = range(4)
LONGEST = 80  # tokens of a translation
WORDS, SPACES = r"[^\W_]+|\S", r"\S+"


def photograph(path: str | Path) -> np.ndarray:
    """The pixels of torchvision's Resize(256) and CenterCrop(224), without its slow import."""
    image = Image.open(path).convert("RGB")
    size = [int(256 * side / min(image.size)) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    resized = image.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + 224, top + 224)))


def digit(path: str | Path) -> np.ndarray:
    return np.asarray(Image.open(path))[..., None]


def tokens(text: str, pattern: str) -> list[str]:
    return re.findall(pattern, text)


def token_ids(text: str, pattern: str, ids: Mapping[str, int]) -> np.ndarray:
    return np.array([ids.get(token, UNKNOWN) for token in tokens(text, pattern)], np.int64)


def numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def stacked(rows: Sequence[np.ndarray]) -> np.ndarray:
    """One batch, in which shorter rows end in padding."""
    batch = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for place, row in zip(batch, rows, strict=True):
        place[: len(row)] = row
    return batch


def sentence(ids: Sequence[int], vocabulary: Sequence[str]) -> str:
    return " ".join(vocabulary[index] for index in ids if index not in (PAD, END))
