"""Holding rows out of training, and finding the same rows again later."""

import base64
import dataclasses
import hashlib
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import Error
from .fields import Class, Field
from .limits import MOST_CLASSES
from .row_keys import Keys, first_copies, mixed, row_keys
from .table import Table

SPLITS = ("train", "val", "test")
type Parts = NDArray[Any]  # for each row, the index of its split

_SAMPLES = 32
_MOST_MARKS = 1 << 25  # bytes of the filter, which otherwise has one for each row
_RUN = 4  # rows in each sample: the digest of one row would confirm a guess at its cells


@dataclass(frozen=True)
class Holdout:
    """How a table was divided, so that evaluation can find the rows that training never saw.

    Without `parts`, as for a corpus and before format 3, the table must be as it was, in its
    order, and is divided anew.
    """

    fingerprint: str
    val: float
    test: float
    seed: int
    sample: str = ""  # digests of runs of rows, which tell an edited copy from other data
    by: str | None = None
    columns: list[str] = dataclasses.field(default_factory=list, hash=False)  # none means all
    parts: str = ""  # two bits for each row, in the order of the rows' keys
    marks: str = ""  # a Bloom filter of the rows, or the groups, that went to `train`

    def resembles(self, table: Table) -> bool:
        """Whether `table` holds many of the rows that were divided."""
        sample = set(self.sample.split())
        if not self.parts:
            found = sample.intersection(table.digest(start, _RUN) for start in range(len(table)))
            return 2 * len(found) > len(sample)
        runs = np.concatenate(_runs(self.keys(table)))
        return 8 * len(sample.intersection(map("{:x}".format, runs.tolist()))) > len(sample)

    def trained_on(self, table: Table) -> NDArray[np.bool_]:
        """For each row, whether it may have gone to `train`. One in eight of the others say so."""
        with suppress(Error):  # there may be no marks, or the table may lack the columns
            keys = row_keys(table, [self.by] if self.by else self.columns or table.columns)
            marks = _unpacked(self.marks, _MOST_MARKS)
            return marks[_places(keys, marks)].astype(bool)
        return np.ones(len(table), bool)

    def keys(self, table: Table) -> Keys:
        if not all(map(table.find, self.columns)):
            return np.zeros(0, np.uint64)
        return row_keys(table, self.columns or table.columns)


def _places(keys: Keys, marks: NDArray[Any]) -> Keys:
    """Mixed again, as the keys of small whole numbers have few bits that differ."""
    return mixed([keys] * 3) % np.uint64(len(marks))


def _packed(bits: Any) -> str:
    return base64.b64encode(zlib.compress(np.packbits(bits).tobytes())).decode()


def _unpacked(text: str, most_bytes: int) -> NDArray[np.uint8]:
    with suppress(ValueError, zlib.error):
        if packed := zlib.decompressobj().decompress(base64.b64decode(text), most_bytes):
            return np.unpackbits(np.frombuffer(packed, np.uint8))
    raise Error("bad-model", "the stored record of the held-out rows is damaged")


def _runs(keys: Keys) -> list[Keys]:
    """Those in the table's order outlast added rows; those in the keys' order outlast sorting."""
    distinct, firsts = np.unique(keys, return_index=True)
    orders, count = (keys[np.sort(firsts)], distinct), max(len(distinct) - _RUN + 1, 0)
    return [mixed(order[start : start + count] for start in range(_RUN)) for order in orders]


def _fingerprint(keys: Keys) -> str:
    return hashlib.sha256(np.sort(keys).astype("<u8").tobytes()).hexdigest()[:16]


def _in_order(table: Table, holdout: Holdout) -> Parts:
    """A corpus gives its end to test, and the part before that to val."""
    if holdout.by:
        message = f"{table.origin} is read as one long text, which has no rows for `split.by`"
        raise Error("bad-data", message, "remove `by`, or the input's `window`")
    sizes = np.array([len(piece) for piece in next(iter(table.columns.values()))])
    left = 1 - (np.cumsum(sizes) - sizes) / sizes.sum()
    return np.asarray((left <= holdout.test + holdout.val).astype(int) + (left <= holdout.test))


def _at_random(
    table: Table,
    fields: Sequence[Field],
    holdout: Holdout,
    leaders: NDArray[np.int64] | None = None,
    trained: NDArray[np.bool_] | None = None,
) -> Parts:
    """Each row goes where its leader goes, and those that have been `trained` on go to `train`."""
    firsts = groups = np.arange(len(table))
    if holdout.by:
        table.require_filled(holdout.by)
        names = np.array([str(cell) for cell in table.cells(holdout.by)], object)
        _, firsts, groups = np.unique(names, return_index=True, return_inverse=True)
    # RandomState's stream is frozen across NumPy versions, so a split can always be found again.
    order = np.random.RandomState(holdout.seed).permutation(len(firsts))
    first_of_class = np.zeros(len(order), bool)
    for field in fields:
        if isinstance(field, Class) and not field.unknown:  # every class keeps a row to train on
            labels = field.names(table)
            ids = {label: index for index, label in enumerate(set(labels))}
            earliest = np.full(len(ids), len(order))
            classes = np.fromiter(map(ids.__getitem__, labels), np.int64)
            np.minimum.at(earliest, classes, np.argsort(order)[groups])
            first_of_class[earliest] = True
    first_of_class[0] = True
    staying, count = first_of_class, float(len(order))
    if trained is not None and not trained.all():
        staying = staying | np.isin(order, groups[trained])
        count = min(count, (~staying).sum() / (holdout.test + holdout.val))
    spare = order[~staying]
    test, val = (round(share * count) for share in (holdout.test, holdout.val))
    parts = np.zeros(len(order), int)
    parts[spare[test : test + val]], parts[spare[:test]] = 1, 2
    if leaders is None:
        return parts[groups]
    parts[leaders[order[staying]]] = 0
    return parts[leaders]


def _tables(table: Table, parts: Parts) -> dict[str, Table]:
    rows = {split: np.flatnonzero(parts == index) for index, split in enumerate(SPLITS)}
    return {split: table.select(part) for split, part in rows.items() if len(part)}


def hold_out(
    table: Table, fields: Sequence[Field], wanted: Holdout, earlier: Holdout | None = None
) -> tuple[dict[str, Table], Holdout]:
    """Divide a table by the shares of `wanted`, and complete that record.

    If it is an edited copy of the one that `earlier` divided, no row leaves `train`.
    """
    if table.continuous:
        starts = range(0, len(table) - _RUN + 1, len(table) // _SAMPLES + 1)
        sample = " ".join(table.digest(start, _RUN) for start in starts)
        holdout = replace(wanted, fingerprint=table.fingerprint(), sample=sample)
        return _tables(table, _in_order(table, wanted)), holdout
    for field in fields if len(table) > MOST_CLASSES else ():
        if isinstance(field, Class):
            field.names(table)  # it refuses too many, and far sooner than the rows have their keys
    columns = sorted({column for field in fields for column in field.columns(table)})
    columns = columns if table.named and all(map(table.find, columns)) else []
    keys = row_keys(table, columns or table.columns)
    leaders = None if wanted.by else first_copies(table, fields, keys)
    trained = earlier.trained_on(table) if earlier and earlier.resembles(table) else None
    parts = _at_random(table, fields, wanted, leaders, trained)
    ordered = parts[np.argsort(keys, kind="stable")]
    units = np.unique((row_keys(table, [wanted.by]) if wanted.by else keys)[parts == 0])
    marks = np.zeros(8 * min(len(units), _MOST_MARKS), bool)
    marks[_places(units, marks)] = True
    runs = [run for found in _runs(keys) for run in found[:: len(found) // _SAMPLES + 1].tolist()]
    return _tables(table, parts), replace(
        wanted,
        fingerprint=_fingerprint(keys),
        sample=" ".join(map("{:x}".format, runs)),
        columns=columns,
        parts=_packed([ordered == 1, ordered == 2]),
        marks=_packed(marks),
    )


def divide(table: Table, fields: Sequence[Field], holdout: Holdout) -> dict[str, Table]:
    """The splits that `holdout` records; none if the table has other rows."""
    if not holdout.parts:
        if table.fingerprint() != holdout.fingerprint:
            return {}
        if table.continuous:
            return _tables(table, _in_order(table, holdout))
        return _tables(table, _at_random(table, fields, holdout))
    keys = holdout.keys(table)
    if _fingerprint(keys) != holdout.fingerprint:
        return {}
    val, test = np.resize(_unpacked(holdout.parts, len(keys)), (2, len(keys)))
    parts = np.empty(len(keys), int)
    parts[np.argsort(keys, kind="stable")] = val + 2 * test
    return _tables(table, parts)
