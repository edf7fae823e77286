"""The inputs whose rows have lengths of their own: texts, and sequences of arrays."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from . import subwords, text
from .errors import Error, listing
from .fields import Field, Tensor, array_in, as_floats
from .table import Cells, Table


@dataclass(frozen=True)
class RaggedRows:
    """All the rows' places, one after another, so that one long row costs the others nothing."""

    values: NDArray[Any]
    lengths: NDArray[np.int64]
    shortest: int = 1  # a shorter row is made up to this with zeros, which count as its own

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        return np.cumsum(self.lengths) - self.lengths

    def take(self, rows: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Those rows, padded with zeros to the longest of them, and their lengths."""
        lengths = self.lengths[rows]
        places = np.arange(max(int(lengths.max()), self.shortest, 1))
        real = places < lengths[:, None]
        array = np.zeros((*real.shape, *self.values.shape[1:]), self.values.dtype)
        array[real] = self.values[(self._starts[rows, None] + places)[real]]
        return array, np.maximum(lengths, self.shortest)


@dataclass(frozen=True, kw_only=True)
class Sequential(Field):
    shortest: int = 1  # the least that the network's windows fit in
    longest: int | None = None  # the most that it has positions for

    def cells(self, table: Table) -> Cells:
        if len(columns := self.binding(table)) > 1:
            message = f"{table.origin}: `{self.name}` reads one column, not {listing(columns)}"
            hint = 'name it in `data.bind`, where a template such as "{title} {body}" joins texts'
            raise Error("bad-data", message, hint)
        return super().cells(table)

    def rows(self, table: Table) -> RaggedRows:
        raise NotImplementedError

    def encode(self, table: Table) -> NDArray[Any]:
        rows = self.rows(table)
        return rows.take(np.arange(len(rows)))[0]

    def _within_limit(self, table: Table, rows: RaggedRows, unit: str, hint: str) -> RaggedRows:
        if self.longest and (over := np.flatnonzero(rows.lengths > self.longest)).size:
            problem = f"{rows.lengths[over[0]]:,} {unit}, and the limit is {self.longest:,}"
            raise self.fault(table, int(over[0]), problem, hint)
        return rows


@dataclass(frozen=True)
class Text(Sequential):
    """Token ids, int64 [N, longest row], padded with 0."""

    kind = "text"
    sized_by = "size"
    learned = ("vocabulary", "segmenter")
    size: int | None = None  # None until it is fitted
    tokens: str = "word"
    lower: bool = True
    vocabulary: tuple[str, ...] | None = None
    segmenter: str | None = None  # of subwords
    min_count: int | None = None
    truncate: int | None = None
    window: int | None = None  # a corpus is cut into rows of this many tokens
    aligned: str | None = None  # the input that has as many places in each row
    eos: bool = False  # each row ends in <eos>

    @cached_property
    def _ids(self) -> dict[str, int]:
        """A text that spells out a special token does not get its power."""
        return {token: i for i, token in enumerate(self.vocabulary or ()) if i > text.END}

    @cached_property
    def _segmenter(self) -> Any:
        return self.segmenter and subwords.load_segmenter(self.segmenter)

    @property
    def is_answer(self) -> bool:
        """Whether the network gives it. A decoder also reads its answer, so that is no `target`."""
        return self.target or self.eos

    @property
    def writable(self) -> NDArray[np.bool_]:
        """For each id, whether a model may give it: not padding, <sos> or one that is unused."""
        allowed = np.arange(self.size or 0) < (len(self.vocabulary or ()) or self.size or 0)
        allowed[[text.PAD, text.START, text.END]] = False, False, self.eos
        return allowed

    def inheriting(self, known: Iterable[Field], overrule: bool = False) -> Self:
        if (old := self.counterpart(known)) is None:
            return self
        if self.aligned and old.vocabulary and old.lower != self.lower:  # tags, as they were fitted
            return replace(self, lower=old.lower).inheriting([old], overrule)
        for key in ("tokens", "lower") if overrule and old.vocabulary else ():
            if (trained := getattr(old, key)) != (wanted := getattr(self, key)):
                was, now = (f"`{key}: {str(value).lower()}`" for value in (trained, wanted))
                raise Error(
                    "changed-function",
                    f"the weights learned `{self.name}` with {was}, and the spec has {now}",
                    "change it back, or start afresh: `netc train` without --weights or --resume",
                )
        return super().inheriting([old], overrule) if old.tokens == self.tokens else self

    def texts(self, table: Table) -> list[str]:
        cells = self.cells(table)
        for row, cell in enumerate(cells):
            if isinstance(cell, list | dict | bytes | np.ndarray):
                raise self.fault(table, row, f"a text is needed, not a {type(cell).__name__}")
        texts = ["" if cell is None else str(cell) for cell in cells]
        return ["".join(texts)] if table.continuous else texts

    def fit(self, table: Table) -> Self:
        if self.vocabulary is not None:
            return replace(self, size=self.size or len(self.vocabulary))
        texts = self.texts(table)
        if not any(row if self.tokens == "char" else row.strip() for row in texts):
            raise Error("bad-data", f"{table.origin}: every text of `{self.name}` is empty")
        if self.tokens == "subword":
            plain = (text.normalise(row, self.lower) for row in texts)
            stored = subwords.fit_segmenter(plain, self.size or 0, self.name)
            segmenter = subwords.load_segmenter(stored)
            pieces = tuple(map(segmenter.id_to_piece, range(segmenter.get_piece_size())))
            return replace(self, vocabulary=pieces, segmenter=stored)
        rows = (text.tokenise(row, self.tokens, self.lower) for row in texts)
        vocabulary = text.fit_vocabulary(rows, self.size, self.min_count or 1)
        return replace(self, vocabulary=vocabulary, size=self.size or max(len(vocabulary), 5))

    def ids(self, row: str) -> list[int]:
        if self._segmenter:
            return subwords.segment(self._segmenter, text.normalise(row, self.lower))
        known = self._ids
        return [known.get(t, text.UNKNOWN) for t in text.tokenise(row, self.tokens, self.lower)]

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """Without padding and <eos>. Before training there is no vocabulary, so ids are numbers."""
        known = self.vocabulary or text.SPECIAL_TOKENS
        shown = (i for i in ids if i not in (text.PAD, text.START, text.END))
        return [known[i] if i < len(known) else f"#{i}" for i in shown]

    def decode(self, ids: Sequence[int]) -> str:
        if self._segmenter:
            used = len(self.vocabulary or ())
            return str(self._segmenter.decode([int(i) if i < used else text.UNKNOWN for i in ids]))
        return text.detokenise(self.pieces(ids), self.tokens)

    def rows(self, table: Table) -> RaggedRows:
        rows = [self.ids(row) for row in self.texts(table)]
        if table.continuous and self.window:
            total = len(rows[0])
            lengths = [min(self.window, total - i) for i in range(0, total or 1, self.window)]
        else:
            rows = [(row + [text.END] * self.eos)[: self.truncate] for row in rows]
            lengths = list(map(len, rows))
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int64, sum(lengths))
        found = RaggedRows(values, np.array(lengths, np.int64), self.shortest)
        hint = "shorten the text; or in the spec, `truncate` on the input cuts every text"
        return self._within_limit(table, found, "tokens" + " with <eos>" * self.eos, hint)


@dataclass(frozen=True)
class Frames(Sequential, Tensor):
    """A tensor whose first axis is ragged."""

    kind = "frames"

    def _row(self, table: Table, row: int, cell: Any) -> NDArray[np.float32]:
        declared, array = self.shape or (), as_floats(array_in(cell, table.base))
        array = np.array(0, np.float32) if array is None else array
        inner = tuple(map(int, declared[1:]))
        longer = [[size for size in shape if size != 1] for shape in (inner, array.shape[1:])]
        if not array.ndim or (len(array) and longer[0] != longer[1]):
            wanted = ", ".join(map(str, declared))
            raise self.fault(table, row, f"an array [{wanted}] or its .npy file is needed")
        if not np.isfinite(array).all():
            raise self.fault(table, row, "a number is missing or not finite")
        self.check_range(table, row, array)
        return array.reshape(len(array), *inner)

    def rows(self, table: Table) -> RaggedRows:
        arrays = [self._row(table, row, cell) for row, cell in enumerate(self.cells(table))]
        lengths = np.array(list(map(len, arrays)), np.int64)
        found = RaggedRows(np.concatenate(arrays), lengths, self.shortest)
        return self._within_limit(table, found, "places", "shorten it")

    def fit(self, table: Table) -> Self:
        if self.standardise is None or self.mean is not None:  # spare reading every file
            return self
        if not len(places := self.rows(table).values):
            raise Error("bad-data", f"{table.origin}: every array of `{self.name}` is empty")
        return self.standardised(places[None])
