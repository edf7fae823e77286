"""From a project's source to batches on the device."""

import copy
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import data
from .augment import Chance, Crop, dither, forget
from .caching import ImageCache
from .hardware import image_memory
from .loading import SMALL, Loader, Rows
from .progress import bar, say
from .project import Batch, Stage

type Share = tuple[int, int]  # a rank, and how many there are
_POOL = 50  # batches that are sorted together: more would leave less padding, and less chance


class Feed:
    """The splits of a source, and the inputs as fitted to them."""

    def __init__(
        self,
        source: data.Source,
        inputs: Sequence[data.Field],
        start: data.Provenance,
        device: torch.device,
        resuming: bool,
        cache: bool = True,
    ) -> None:
        # An id must go on meaning what the weights learned, whatever order the spec now lists.
        known = [field.inheriting(start.fields, overrule=True) for field in inputs]
        self.tables, self.fields, self.holdout = data.read_splits(source, known, start.holdout)
        train, earlier = self.tables["train"], start.holdout
        held = [table for table in self.tables.values() if table.whole and table is not train]
        if (
            earlier
            and earlier is not self.holdout
            and earlier.resembles(train.whole or train)
            and any(earlier.trained_on(table).any() for table in held)
        ):
            say(
                "warning: the rows or `split` have changed since these weights were trained, so "
                "some rows that are now held out were trained on; only a fresh run measures fairly"
            )
        for index, (field, declared) in enumerate(zip(self.fields, inputs, strict=True)):
            if resuming or not isinstance(field, data.Class | data.Labels) or not field.target:
                continue
            # Other classes than the weights knew are a new task; some of the same keep their ids.
            if not field.knows(train):
                self.fields[index] = replace(declared, bind=field.bind).fit(train)
        self.device, self.cache = device, cache
        self._loaders: dict[tuple[str, bool], Loader] = {}

    def describe(self) -> str:
        """Each split's rows, or a corpus's windows. Images that could not be read do not count."""
        read = {split: loader.examples for (split, _), loader in self._loaders.items()}
        sizes = {
            split: len(self.examples(split) if table.continuous else read.get(split, table))
            for split, table in self.tables.items()
        }
        return ", ".join(f"{size:,} {split}" for split, size in sizes.items())

    def examples(self, split: str, uncropped: bool = False) -> data.Examples:
        return self.loader(split, uncropped).examples

    def loader(self, split: str, uncropped: bool = False) -> Loader:
        if (split, uncropped) not in self._loaders:
            self._loaders.pop((split, not uncropped), None)
            fields = [
                f.uncropped() if uncropped and isinstance(f, data.Picture) else f
                for f in self.fields
            ]
            examples = data.Examples(fields, self.tables[split])
            self._decode(examples, split)
            if examples.unreadable:
                say(f"warning: {data.unreadable_report(examples.unreadable)}")
            self._loaders[split, uncropped] = Loader(examples, self.device)
        return self._loaders[split, uncropped]

    def _decode(self, examples: data.Examples, split: str) -> None:
        """Into the cache; failing that, into memory; failing that, just to find the unreadable."""
        files = [
            field
            for field, cells in examples.undecoded.items()
            if all(issubclass(kind, str | os.PathLike) for kind in set(map(type, cells)))
        ]
        reason = "the image cache is off"
        try:
            for field in files if self.cache else ():
                cache = ImageCache(field, examples.table, split)
                examples.read_from(field, cache, cache.faults)
        except OSError as error:
            reason = (
                f"the image cache in {data.cache_folder()} cannot be used "
                f"({error.strerror or error}; XDG_CACHE_HOME moves it)"
            )
        room = SMALL if files else image_memory()
        if files and examples.decoded_bytes > room:  # every process says so: its disk may differ
            print(f"note: {reason}, so `{split}` streams from its files", file=sys.stderr)
        if examples.undecoded:
            with bar(f"reading {split}", len(examples)) as advance:
                examples.scan(room, advance)


class StageFeed:
    """The batches of one stage."""

    def __init__(self, feed: Feed, stage: Stage, seed: int = 0) -> None:
        self.feed, self.stage = feed, stage
        self._loader = feed.loader("train", any(isinstance(a, Crop) for a in stage.augment))
        self.train = self._loader.examples
        if stage.examples:  # the same rows in each stage and epoch
            self.train = copy.copy(self.train)
            self.train.rows = np.sort(
                np.random.RandomState(seed % 2**32).permutation(self.train.rows)[: stage.examples]
            )
        self.val = feed.examples("val") if "val" in feed.tables else None
        self._pictures = pictures = [
            field for field in feed.fields if isinstance(field, data.Picture)
        ]
        self._masks = [field.name for field in pictures if isinstance(field, data.Mask)]
        self._dithered = [f.name for f in pictures if isinstance(f, data.Image) and f.dither]
        classes = (f for f in feed.fields if isinstance(f, data.Class) and not f.target)
        self._forgotten = [field.name for field in classes if field.takes_any_name]
        self._augment = [
            augmentation.prepare(pictures, self._sample) for augmentation in stage.augment
        ]
        self._constants = {
            f"{name}/weights": self._class_weights(name, wanted).to(feed.device)
            for name, wanted in stage.class_weights.items()
        }

    def _sample(self) -> Batch:
        rows = self.train.rows[:: len(self.train) // 512 + 1]
        return next(self._loader.batches([rows]))

    def _ids(self, name: str) -> Iterable[NDArray[Any]]:
        if name in self.train.arrays:  # no image has to be read
            return [self.train.arrays[name][self.train.rows]]
        return (arrays[name] for _, arrays in self.train.in_order(256))

    def _class_weights(self, name: str, wanted: Any) -> Tensor:
        field = next(field for field in self.feed.fields if field.name == name)
        assert isinstance(field, data.Class | data.Mask) and field.count
        if wanted == "balanced":
            counts = np.zeros(field.count)
            for ids in self._ids(name):
                counts += np.bincount(ids.ravel(), minlength=field.count)
            wanted = counts.sum() / (np.count_nonzero(counts) * counts.clip(min=1))
        elif isinstance(wanted, Mapping):
            labels = list(field.labels or map(str, range(field.count)))
            if unknown := data.listing(label for label in wanted if label not in labels):
                message = f"`class_weights` names {unknown}, which `{name}` does not have"
                raise data.Error("bad-data", message, f"its classes are {data.listing(labels)}")
            unnamed = field.count - len(labels)
            wanted = [wanted.get(label, 1.0) for label in labels] + [1.0] * unnamed
        return torch.tensor(wanted, dtype=torch.float32)

    def sizes(self) -> list[int]:
        """Of an epoch's batches. A lone last row joins the one before, as batch norm needs two."""
        whole, rest = divmod(len(self.train), self.stage.batch)
        if rest == 1 and whole:
            return [self.stage.batch] * (whole - 1) + [self.stage.batch + 1]
        return [self.stage.batch] * whole + [rest] * bool(rest)

    def validation_sizes(self) -> list[int]:
        whole, rest = divmod(len(self.val or ()), self.stage.batch)
        return [self.stage.batch] * whole + [rest] * bool(rest)

    def _finish(self, batch: Batch) -> Batch:
        return batch | {name: batch[name].long() for name in self._masks} | self._constants

    def _bucketed(self, order: Rows, cuts: Rows, random: np.random.Generator) -> list[Rows]:
        """Batches of like lengths, in a random order. The last, whose size is odd, stays last."""
        *pools, last = np.split(order, [*cuts[_POOL - 1 : -1 : _POOL], *cuts[-1:]])
        groups = np.split(np.concatenate([*map(self.train.by_length, pools), last]), cuts)
        return [*(groups[index] for index in random.permutation(len(cuts))), last]

    def training_batches(self, seed: int, first: int = 0, share: Share = (0, 1)) -> Iterator[Batch]:
        """One epoch from batch `first` on: of each batch, the rows of rank `share[0]`."""
        random = np.random.default_rng(seed)
        order, cuts = random.permutation(self.train.rows), _cuts(self.sizes())
        groups = self._bucketed(order, cuts, random) if self.train.ragged else np.split(order, cuts)
        randoms = (
            np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number]))
            for number in itertools.count(first)
        )
        for batch, chance in self._parts(self._loader, groups[first:], share, randoms):
            for augment in self._augment:
                batch = augment(batch, chance)
            yield self._finish(forget(batch, self._forgotten, chance))

    def validation_batches(self, share: Share = (0, 1)) -> Iterator[Batch]:
        """Each example goes to one rank. A rank's empty parts are left out."""
        if self.val:
            groups = np.split(self.val.by_length(self.val.rows), _cuts(self.validation_sizes()))
            groups = [rows for rows in groups if len(rows) > share[0]]
            randoms = itertools.repeat(np.random.default_rng(0))
            for batch, _ in self._parts(self.feed.loader("val"), groups, share, randoms):
                yield self._finish(batch)

    def fixed_batch(self, size: int) -> Batch:
        """The same rows each time, without augmentation."""
        known, loader = (
            (self.val, self.feed.loader("val")) if self.val else (self.train, self._loader)
        )
        rows = np.resize(known.rows[:: max(len(known) // size, 1)], size)
        ((batch, _),) = self._parts(loader, [rows], (0, 1), [np.random.default_rng(0)])
        for field in self._pictures:  # training images may be larger, to be cropped at random
            for axis, length in enumerate(field.size, 1):
                spare = batch[field.name].shape[axis] - length
                batch[field.name] = batch[field.name].narrow(axis, round(spare / 2), length)
        return self._finish({name: tensor.contiguous() for name, tensor in batch.items()})

    def _parts(
        self,
        loader: Loader,
        groups: Sequence[Rows],
        share: Share,
        randoms: Iterable[np.random.Generator],
    ) -> Iterator[tuple[Batch, Chance]]:
        """A rank's part of each group, dithered, with the chance that is left to augment it."""
        parts = [_part(len(rows), share) for rows in groups]
        batches = loader.batches([rows[part] for rows, part in zip(groups, parts, strict=True)])
        for batch, rows, part, random in zip(batches, groups, parts, randoms, strict=False):
            chance = Chance(random, len(rows), part, self.feed.device)
            yield dither(batch, self._dithered, chance), chance


def _cuts(sizes: Sequence[int]) -> Rows:
    return np.cumsum(sizes)[:-1]


def _part(size: int, share: Share) -> slice:
    """The lower ranks take what does not divide evenly."""
    rank, count = share
    each, rest = divmod(size, count)
    return slice(rank * each + min(rank, rest), (rank + 1) * each + min(rank + 1, rest))
