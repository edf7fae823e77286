"""Reading the benchmarks' data without netc, and taking a part of it."""

import gzip
import itertools
import random
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

WINDOW = 200  # characters in a row of char_rnn.yaml


def drawn[Row](rows: Sequence[Row], count: int) -> list[Row]:
    """The same ones in every run. If there are too few, they repeat."""
    return list(itertools.islice(itertools.cycle(random.Random(0).sample(rows, len(rows))), count))


def image_files(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))


def link_images(paths: Iterable[Path], folder: Path, by_class: bool = False) -> None:
    for index, path in enumerate(paths):
        link = folder / (path.parent.name * by_class) / f"{index:07}{path.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())


def read_digits(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """Images as [N, 28, 28, 1], and their labels, from gzipped IDX files."""
    images, labels = (
        np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8)
        for name in _digit_files(split)
    )
    return images[16:].reshape(-1, 28, 28, 1).copy(), labels[8:].astype(np.int64)


def write_digits(folder: Path, split: str, images: np.ndarray, labels: np.ndarray) -> None:
    for name, array in zip(_digit_files(split), (images[..., 0], labels), strict=True):
        header = struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape)
        (folder / name).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes(), 1))


def _digit_files(split: str) -> tuple[str, str]:
    return f"{split}-images-idx3-ubyte.gz", f"{split}-labels-idx1-ubyte.gz"


def _lines(path: Path, encoding: str) -> list[str]:
    return path.read_text(encoding).strip("\n").split("\n")


def write_lines(path: Path, lines: Iterable[str], encoding: str = "utf-8") -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding)


def read_questions(folder: Path, split: str) -> list[list[str]]:
    """TREC's labels, each with its question."""
    return [line.split(" ", 1) for line in _lines(folder / f"TREC.{split}.all", "latin-1")]


def write_questions(folder: Path, split: str, rows: Iterable[Sequence[str]]) -> None:
    write_lines(folder / f"TREC.{split}.all", map(" ".join, rows), "latin-1")


def read_pairs(folder: Path, split: str) -> list[tuple[str, str]]:
    """Multi30k's German sentences, each with its English one."""
    sides = (_lines(min(folder.glob(f"{split}*.{end}")), "utf-8") for end in ("de", "en"))
    return list(zip(*sides, strict=True))


def write_pairs(folder: Path, split: str, pairs: Iterable[Sequence[str]]) -> None:
    for end, side in zip(("de", "en"), zip(*pairs, strict=True), strict=True):
        write_lines(folder / f"{split}.{end}", side)


def take_images(source: Path, folder: Path, counts: dict[str, int]) -> None:
    """Links to so many images of each split, from each class in turn."""
    for split, count in counts.items():
        classes = sorted(path for path in (source / split).iterdir() if path.is_dir())
        columns = [drawn(image_files(path), count // len(classes) + 1) for path in classes]
        in_turn = itertools.chain(*zip(*columns, strict=True))
        link_images(itertools.islice(in_turn, count), folder / split, by_class=True)


def take_digits(source: Path, folder: Path, counts: dict[str, int]) -> None:
    for split, count in counts.items():
        images, labels = read_digits(source, "t10k" if split == "val" else split)
        rows = drawn(range(len(labels)), count)
        write_digits(folder, split, images[rows], labels[rows])


def take_questions(source: Path, folder: Path, counts: dict[str, int]) -> None:
    for split, count in counts.items():
        rows = read_questions(source, "test" if split == "val" else split)
        write_questions(folder, split, drawn(rows, count))


def take_pairs(source: Path, folder: Path, counts: dict[str, int]) -> None:
    for split, count in counts.items():
        write_pairs(folder, split, drawn(read_pairs(source, split), count))


def take_windows(source: Path, folder: Path, counts: dict[str, int]) -> None:
    characters = itertools.cycle(source.read_text("utf-8"))
    for split, count in counts.items():
        text = "".join(itertools.islice(characters, count * WINDOW - 1))
        write_lines(folder / f"{split}.txt", [text])
