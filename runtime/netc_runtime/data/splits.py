"""Binding a source's columns to the inputs, and dividing its rows into train, val and test."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .errors import Error, listing
from .examples import Rows
from .fields import Class, Field, Tensor, without_noise
from .pictures import Picture
from .sequences import Text
from .sources import Source
from .table import Table

_ORDER: tuple[str, ...] = ("train", "val", "test")
_SAMPLES = 32
_RUN = 4  # rows in each sample: the digest of one row would confirm a guess at its cells


@dataclass(frozen=True)
class Holdout:
    """How a table was divided, so that evaluation can find the rows that training never saw."""

    fingerprint: str
    val: float
    test: float
    seed: int
    sample: str = ""  # digests of runs of rows, which tell an edited copy from other data
    by: str | None = None

    def resembles(self, table: Table) -> bool:
        """Whether `table` holds most of the rows that were divided."""
        sample = set(self.sample.split())
        found = sample.intersection(table.digest(start, _RUN) for start in range(len(table)))
        return 2 * len(found) > len(sample)


def bind(
    table: Table, fields: Sequence[Field], others: Sequence[Field] = ()
) -> tuple[Table, list[Field]]:
    """Settle which columns each field reads. Those of `others` are spoken for, if they exist."""
    if not table.named:
        return _bind_by_role(table, without_noise(fields)), list(fields)
    loose = [f for f in without_noise(fields) if f.bind is None and table.find(f.name) is None]
    if len(loose) == 1 and isinstance(loose[0], Tensor) and not loose[0].target:
        taken = {table.find(c) for field in (*fields, *others) for c in field.columns(table)}
        if rest := tuple(column for column in table.columns if column not in taken):
            fields = [replace(f, bind=rest) if f is loose[0] else f for f in fields]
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


def _in_order(table: Table, holdout: Holdout) -> dict[str, Rows]:
    """A corpus gives its end to test, and the part before that to val."""
    if holdout.by:
        message = f"{table.origin} is read as one long text, which has no rows for `split.by`"
        raise Error("bad-data", message, "remove `by`, or the input's `window`")
    sizes = np.array([len(piece) for piece in next(iter(table.columns.values()))])
    left = 1 - (np.cumsum(sizes) - sizes) / sizes.sum()
    parts = (left <= holdout.test + holdout.val).astype(int) + (left <= holdout.test)
    return {split: np.flatnonzero(parts == index) for index, split in enumerate(_ORDER)}


def _at_random(table: Table, fields: Sequence[Field], holdout: Holdout) -> dict[str, Rows]:
    firsts = groups = np.arange(len(table))
    if holdout.by:
        table.require_filled(holdout.by)
        keys = np.array([str(cell) for cell in table.cells(holdout.by)], object)
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    # RandomState's stream is frozen across NumPy versions, so a split can always be found again.
    order = np.random.RandomState(holdout.seed).permutation(len(firsts))
    first_of_class = np.zeros(len(order), bool)
    for field in fields:
        if isinstance(field, Class):  # every class keeps a row to train on
            names = field.names(table)
            ids = {name: index for index, name in enumerate(set(names))}
            earliest = np.full(len(ids), len(order))
            classes = np.fromiter(map(ids.__getitem__, names), np.int64)
            np.minimum.at(earliest, classes, np.argsort(order)[groups])
            first_of_class[earliest] = True
    first_of_class[0] = True
    spare = order[~first_of_class]
    test, val = (round(share * len(order)) for share in (holdout.test, holdout.val))
    parts = np.zeros(len(order), int)
    parts[spare[test : test + val]], parts[spare[:test]] = 1, 2
    return {split: np.flatnonzero(parts[groups] == index) for index, split in enumerate(_ORDER)}


def divide(table: Table, fields: Sequence[Field], holdout: Holdout) -> dict[str, Table]:
    rows = _in_order(table, holdout) if table.continuous else _at_random(table, fields, holdout)
    return {split: table.select(part) for split, part in rows.items() if len(part)}


def _captioned(table: Table, fields: Sequence[Field]) -> str | None:
    """The column of images that texts are generated for: each has several rows, one a caption."""
    pictures = [field for field in fields if isinstance(field, Picture)]
    if pictures and any(isinstance(field, Text) and field.is_answer for field in fields):
        column = pictures[0].binding(table)[0]
        return column if isinstance(table.cells(column)[0], str) else None
    return None


def find_splits(
    source: Source, fields: Sequence[Field]
) -> tuple[dict[str, Table], list[Field], Holdout | None]:
    """The splits to train with, and the fields bound to their columns."""
    tables = source.read(fields)
    if "train" not in tables:
        raise Error("bad-data", f"{source.location} has {listing(tables)}, and no `train` split")
    grouping = [Field(source.by)] if source.by else []  # a group's name is not a feature
    fields = bind(tables["train"], fields, grouping)[1]
    tables = {split: bind(table, fields)[0] for split, table in tables.items()}
    val, test = (0.0 if "val" in tables else source.val), (0.0 if "test" in tables else source.test)
    holdout = None
    if val or test:
        whole = tables["train"]
        starts = range(0, len(whole) - _RUN + 1, len(whole) // _SAMPLES + 1)
        sample = " ".join(whole.digest(start, _RUN) for start in starts)
        by = source.by or _captioned(whole, fields)
        holdout = Holdout(whole.fingerprint(), val, test, source.seed, sample, by)
        tables |= divide(whole, fields, holdout)
    return {split: tables[split] for split in _ORDER if split in tables}, fields, holdout


def read_splits(
    source: Source, fields: Sequence[Field]
) -> tuple[dict[str, Table], list[Field], Holdout | None]:
    """The splits to train with, and the fields fitted on `train`."""
    tables, fields, holdout = find_splits(source, fields)
    return tables, [field.fit(tables["train"]) for field in fields], holdout
