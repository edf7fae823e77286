"""Binding a source's columns to the inputs, and dividing its rows into train, val and test."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from .errors import Error, listing
from .fields import Class, Field, Tensor, without_noise
from .holdouts import SPLITS, Holdout, divide, hold_out
from .pictures import Picture
from .sequences import Text
from .sources import Source
from .table import Table

_ID = re.compile(r"(?i:(.*[ _.-])?id|index|row|unnamed: 0)|.*[a-z]I[dD]")
_choice = attrgetter("val", "test", "seed", "by")


def _features(table: Table, columns: list[str], tensor: Tensor) -> tuple[str, ...]:
    """Without those that only number the rows: in a sorted table they give the answer away."""

    def is_id(column: str) -> bool:
        cells = table.columns[column]
        return bool(_ID.fullmatch(column)) and len(set(map(str, cells))) == len(cells)

    sizes = [size for size in tensor.shape or () if isinstance(size, int)]
    if sizes and math.prod(sizes) == len(columns):  # the spec counts on every one
        return tuple(columns)
    return tuple([column for column in columns if not is_id(column)] or columns)


def _takes_the_rest(field: Tensor) -> bool:
    return not field.target and field.kind != "date"


def bind(
    table: Table, fields: Sequence[Field], others: Sequence[Field] = ()
) -> tuple[Table, list[Field]]:
    """Settle which columns each field reads. Those of `others` are spoken for, if they exist."""
    if not table.named:
        return _bind_by_role(table, without_noise(fields)), list(fields)
    loose = [f for f in without_noise(fields) if f.bind is None and table.find(f.name) is None]
    if len(loose) == 1 and isinstance(loose[0], Tensor) and _takes_the_rest(loose[0]):
        taken = {table.find(c) for field in (*fields, *others) for c in field.columns(table)}
        if rest := [column for column in table.columns if column not in taken]:
            bound = replace(loose[0], bind=_features(table, rest, loose[0]))
            fields = [bound if field is loose[0] else field for field in fields]
            loose = []
    if loose:
        raise Error(
            "bad-data",
            f"{table.origin} has no column for {listing(field.name for field in loose)}",
            f"its columns are {listing(table.columns, 20)}; `data.bind` says which an input reads",
        )
    return table, list(fields)


def _bind_by_role(table: Table, fields: Sequence[Field]) -> Table:
    """Folders and IDX files hold an example and its answer, whatever the inputs are called."""
    if all(field.name in table.columns for field in fields):
        return table
    heading, first = next(iter(table.columns.items()))
    # A network may take a class and give an image; the source still holds the image first.
    class_last = heading == "image" or (isinstance(first, np.ndarray) and first.size > len(first))

    def role(field: Field) -> tuple[bool, bool, bool]:
        is_class = isinstance(field, Class)
        return is_class and class_last, field.target, is_class

    ordered = sorted(fields, key=role)
    if len(fields) > 2 or len(set(map(role, fields))) < len(fields):
        raise Error(
            "bad-data",
            f"{table.origin} gives one example and one answer a row, and the network takes "
            f"{listing(field.name for field in fields)}",
            "use a CSV or JSON Lines file with a column for each input",
        )
    names = [field.name for field in ordered]
    if len(names) > len(table.columns):
        raise Error(
            "bad-data",
            f"{table.origin} has examples, and no answers for `{names[-1]}`",
            "put each class's images in a folder of its own, or give a table that has the answers",
        )
    return replace(table, columns=dict(zip(names, table.columns.values(), strict=False)))


def _captioned(table: Table, fields: Sequence[Field]) -> str | None:
    """The column of images that texts are generated for: each has several rows, one a caption."""
    pictures = [field for field in fields if isinstance(field, Picture)]
    if pictures and any(isinstance(field, Text) and field.is_answer for field in fields):
        column = pictures[0].binding(table)[0]
        return column if isinstance(table.cells(column)[0], str) else None
    return None


def find_splits(
    source: Source, fields: Sequence[Field], earlier: Holdout | None = None
) -> tuple[dict[str, Table], list[Field], Holdout | None]:
    """The splits to train with, and the fields bound to their columns.

    On the same rows, in any order, what `earlier` weights held out stays held out.
    """
    tables = source.read(fields)
    if "train" not in tables:
        raise Error("bad-data", f"{source.location} has {listing(tables)}, and no `train` split")
    grouping = [Field(source.by)] if source.by else []  # a group's name is not a feature
    fields = bind(tables["train"], fields, grouping)[1]
    tables = {split: bind(table, fields)[0] for split, table in tables.items()}
    val, test = (0.0 if "val" in tables else source.val), (0.0 if "test" in tables else source.test)
    holdout = None
    if val or test:
        whole, parts = tables["train"], {}
        wanted = Holdout("", val, test, source.seed, by=source.by or _captioned(whole, fields))
        if earlier and _choice(earlier) == _choice(wanted):
            parts, holdout = divide(whole, fields, earlier), earlier
        if not parts:
            parts, holdout = hold_out(whole, fields, wanted, earlier)
        tables |= parts
    return {split: tables[split] for split in SPLITS if split in tables}, fields, holdout


def read_splits(
    source: Source, fields: Sequence[Field], earlier: Holdout | None = None
) -> tuple[dict[str, Table], list[Field], Holdout | None]:
    """The splits to train with, and the fields fitted on `train`."""
    tables, fields, holdout = find_splits(source, fields, earlier)
    return tables, [field.fit(tables["train"]) for field in fields], holdout
