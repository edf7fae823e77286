"""Finding out what layout a path holds, and reading it as one table for each split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .arrays import IDX_IMAGES, SPLIT_NAMES, read_idx_folder, read_npz
from .corpus import as_corpus, windowed
from .delimited import read_csv
from .errors import Error, listing
from .fields import Field, without_noise
from .files import entries
from .folders import IMAGE_FOLDERS, MASK_FOLDERS, holds_images, read_class_folders, read_pairs
from .limits import MOST_DEPTH
from .records import from_records, read_json_lines
from .table import Table
from .text_files import files_at, read_texts, takes_lines

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".npz")


@dataclass(frozen=True)
class Source:
    """Where the rows are, how to read them, and how much to hold out where no split exists."""

    location: str | Path | None = None  # a path, or the name of a data set
    rows: Sequence[Mapping[str, Any]] | None = None
    base: Path = Path()  # paths in `rows` start here
    val: float = 0.1
    test: float = 0.0
    seed: int = 0
    encoding: str = "utf-8"
    decimal: str | None = None
    by: str | None = None  # a column; the rows that share a value in it stay in one split

    def read(self, fields: Sequence[Field] = ()) -> dict[str, Table]:
        """The source's own splits; one without any is all `train`. Plain text needs `fields`."""
        fields = without_noise(fields)
        text = windowed(fields)
        tables = self._tables(fields)
        for split, table in tables.items():
            if text and not table.continuous:
                tables[split] = as_corpus(table.origin, text, text.texts(table))
        return tables

    def _tables(self, fields: Sequence[Field]) -> dict[str, Table]:
        if self.location is None:
            if self.rows is None:
                raise Error(
                    "no-data", "there is no data to read", "pass --data, or set `data.source`"
                )
            return {"train": from_records("data.rows", self.rows, self.base)}
        path = Path(self.location).expanduser()
        texts = files_at(path) if takes_lines(fields) else []
        if any(file.suffix.lower() in TABLE_SUFFIXES for file in texts):
            texts = []
        if not path.exists() and not texts:
            from .downloads import DATASETS, fetch  # its imports are slow, and seldom needed

            if str(self.location) not in DATASETS:
                hint = f"give a file, a folder or one of {listing(DATASETS)}"
                raise Error("no-data", f"{path} does not exist", hint)
            path = fetch(str(self.location))
        if texts:
            tables = read_texts(texts, fields, self.encoding)
        else:
            tables = self._read_folder(path) if path.is_dir() else self._read_file(path)
        for table in tables.values():
            if not len(table):
                raise Error("bad-data", f"{table.origin} has no rows")
        if not tables:
            raise Error("bad-data", f"{path} has no rows")
        return tables

    def _read_file(self, path: Path) -> dict[str, Table]:
        match path.suffix.lower():
            case ".csv" | ".tsv":
                return {"train": read_csv(path, self.encoding, self.decimal)}
            case ".jsonl" | ".ndjson":
                return {"train": read_json_lines(path, self.encoding)}
            case ".npz":
                return read_npz(path)
        hint = f"give a folder, or a file that ends in {listing(TABLE_SUFFIXES)}"
        raise Error("bad-data", f"{path} is not a kind of file that netc reads", hint)

    def _read_folder(self, folder: Path, nested: bool = False, depth: int = 0) -> dict[str, Table]:
        found = entries(folder)
        folders = [Path(entry.path) for entry in found if entry.is_dir()]
        names = [entry.name for entry in found if not entry.is_dir()]
        files = [folder / name for name in names if name.lower().endswith(TABLE_SUFFIXES)]
        if any(map(IDX_IMAGES.fullmatch, names)):
            return read_idx_folder(folder, names)
        if not nested and (parts := _splits(files) or _splits(folders)):
            return {split: self._read_part(path) for split, path in parts.items()}
        images = next((path for path in folders if path.name.lower() in IMAGE_FOLDERS), None)
        masks = next((path for path in folders if path.name.lower() in MASK_FOLDERS), None)
        if images and masks:
            parts = _splits([Path(entry.path) for entry in entries(images) if entry.is_dir()])
            return {
                split: read_pairs(path, masks / path.relative_to(images), folder)
                for split, path in (parts or {"train": images}).items()
            }
        if files and (images or len(folders) < 2):  # beside classes, a table is someone's notes
            if len(files) > 1:
                raise Error(
                    "bad-data",
                    f"{folder} holds several tables: {listing(file.name for file in files)}",
                    "give the path of one, or name them train, val and test",
                )
            return self._read_file(files[0])
        if len(folders) == 1 and not holds_images(folder) and _only_wraps(folders[0]):
            if depth == MOST_DEPTH:
                raise Error("too-large", f"{folder} lies more than {MOST_DEPTH} folders deep")
            return self._read_folder(folders[0], nested, depth + 1)
        return {"train": read_class_folders(folder)}

    def _read_part(self, path: Path) -> Table:
        tables = self._read_folder(path, nested=True) if path.is_dir() else self._read_file(path)
        if len(tables) != 1:
            raise Error("bad-data", f"{path} is one split, so it cannot hold splits of its own")
        return next(iter(tables.values()))


def _only_wraps(folder: Path) -> bool:
    """Whether a lone folder is one that an archive put around the data, and so is not a class."""
    return not folder.is_symlink() and bool(entries(folder)) and not holds_images(folder)


def _splits(paths: list[Path]) -> dict[str, Path]:
    """The paths that are named as splits. A class called `train` beside `bus` makes none."""
    parts: dict[str, Path] = {}
    for path in paths:
        split = SPLIT_NAMES.get((path.name if path.is_dir() else path.stem).lower())
        if split and parts.setdefault(split, path) != path:
            raise Error("bad-data", f"{parts[split]} and {path} are both the `{split}` split")
    if len(parts) == 1 and len(paths) > 1:
        (lone,) = parts.values()
        inner = [entry for entry in entries(lone) if entry.is_dir()] if lone.is_dir() else []
        return parts if len(inner) > 1 and not holds_images(lone) else {}
    return parts
