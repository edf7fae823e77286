"""Random data in the layouts of the real sets, for a machine that lacks them.

Times on it are fair between the sides. Accuracies on it mean nothing.
"""

from pathlib import Path

import data_sets
import numpy as np
from PIL import Image

_random = np.random.default_rng(0)


def imagenette(folder: Path) -> None:
    for split, count in (("train", 300), ("val", 100)):
        for index in range(count):
            path = folder / split / f"class{index % 10}" / f"{index}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            coarse = Image.fromarray(_random.integers(256, size=(48, 64, 3), dtype=np.uint8))
            coarse.resize((500, 375), Image.Resampling.BICUBIC).save(path, quality=90)


def mnist(folder: Path) -> None:
    """Each class is a pattern of its own under noise, so a network learns clear answers."""
    patterns = _random.integers(128, size=(10, 28, 28, 1))
    for split, count in (("train", 6000), ("t10k", 1000)):
        labels = _random.integers(10, size=count)
        noise = _random.integers(128, size=(count, 28, 28, 1))
        data_sets.write_digits(folder, split, patterns[labels] + noise, labels)


def _sentences(count: int) -> list[str]:
    rows = (_random.zipf(1.3, _random.integers(5, 20)) % 5000 for _ in range(count))
    return [" ".join(f"w{word}" for word in row) for row in rows]


def trec(folder: Path) -> None:
    for split, count in (("train", 3000), ("test", 500)):
        rows = [(str(n % 6), f"kind{n % 6} {text}") for n, text in enumerate(_sentences(count))]
        data_sets.write_questions(folder, split, rows)


def multi30k(folder: Path) -> None:
    """Each sentence is its own translation."""
    for split, count in (("train", 10_000), ("val", 500)):
        data_sets.write_pairs(folder, split, [(text, text) for text in _sentences(count)])
