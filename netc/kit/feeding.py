"""From a project's source to batches on the device."""

import copy
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import data
from .augment import Chance, Crop
from .hardware import image_memory
from .progress import bar
from .project import Batch, Stage

Rows = NDArray[np.int64]
Share = tuple[int, int]  # a rank, and how many there are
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
        self.tables, self.fields, self.holdout = data.read_splits(source, known)
        train = self.tables["train"]
        for index, (field, declared) in enumerate(zip(self.fields, inputs, strict=True)):
            if resuming or not isinstance(field, data.Class) or not field.target:
                continue
            # Other classes than the weights knew are a new task; some of the same keep their ids.
            if not field.knows(train):
                self.fields[index] = replace(declared, bind=field.bind).fit(train)
        self.device, self.cache = device, cache
        self._examples: dict[tuple[str, bool], data.Examples] = {}

    def describe(self) -> str:
        """The size of each split: in rows, or for a corpus in windows."""
        sizes = {
            split: len(self.examples(split) if table.continuous else table)
            for split, table in self.tables.items()
        }
        return ", ".join(f"{size:,} {split}" for split, size in sizes.items())

    def examples(self, split: str, uncropped: bool = False) -> data.Examples:
        if (split, uncropped) not in self._examples:
            self._examples.pop((split, not uncropped), None)
            fields = [
                f.uncropped() if uncropped and isinstance(f, data.Picture) else f
                for f in self.fields
            ]
            examples = data.Examples(fields, self.tables[split])
            with bar(f"reading {split}", len(examples)) as advance:
                examples.scan(image_memory(), advance)
            if examples.unreadable:
                print(f"warning: {data.unreadable_report(examples.unreadable)}", file=sys.stderr)
            examples.dither_seed = 0
            self._examples[split, uncropped] = examples
        return self._examples[split, uncropped]

    def tensors(self, arrays: data.Arrays) -> Batch:
        return {name: torch.from_numpy(array).to(self.device) for name, array in arrays.items()}


class StageFeed:
    """The batches of one stage."""

    def __init__(self, feed: Feed, stage: Stage, seed: int = 0) -> None:
        self.feed, self.stage = feed, stage
        self.train = feed.examples("train", any(isinstance(a, Crop) for a in stage.augment))
        if stage.examples:  # the same rows in each stage and epoch
            self.train = copy.copy(self.train)
            self.train.rows = np.sort(
                np.random.RandomState(seed % 2**32).permutation(self.train.rows)[: stage.examples]
            )
        self.val = feed.examples("val") if "val" in feed.tables else None
        pictures = [field for field in feed.fields if isinstance(field, data.Picture)]
        self._masks = [field.name for field in pictures if isinstance(field, data.Mask)]
        self._augment = [
            augmentation.prepare(pictures, self._sample) for augmentation in stage.augment
        ]
        self._constants = {
            f"{name}/weights": self._class_weights(name, wanted).to(feed.device)
            for name, wanted in stage.class_weights.items()
        }

    def _sample(self) -> Batch:
        rows = self.train.rows[:: len(self.train) // 512 + 1]
        return self.feed.tensors(next(self.train.batches([rows]))[1])

    def _class_weights(self, name: str, wanted: Any) -> Tensor:
        field = next(field for field in self.feed.fields if field.name == name)
        assert isinstance(field, data.Class | data.Mask) and field.count
        if wanted == "balanced":
            counts = np.zeros(field.count)
            for _, arrays in self.train.in_order(256):
                counts += np.bincount(arrays[name].ravel(), minlength=field.count)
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
        order, cuts = random.permutation(self.train.rows), np.cumsum(self.sizes())[:-1]
        groups = self._bucketed(order, cuts, random) if self.train.ragged else np.split(order, cuts)
        for number, rows in list(enumerate(groups))[first:]:
            self.train.dither_seed = seed + number
            batch = self.feed.tensors(next(self.train.batches([rows]))[1])
            chance = Chance(np.random.default_rng([seed, number + 1]), len(rows), slice(None))
            for augment in self._augment:
                batch = augment(batch, chance)
            yield self._finish({name: x[_part(len(rows), share)] for name, x in batch.items()})

    def fixed_batch(self, size: int) -> Batch:
        """The same rows each time, without augmentation."""
        known = self.val or self.train
        rows = np.resize(known.rows[:: max(len(known) // size, 1)], size)
        examples = data.Examples(self.feed.fields, known.table.select(rows))
        examples.dither_seed = 0
        return self._finish(self.feed.tensors(next(examples.batches([examples.rows]))[1]))

    def validation_batches(self, share: Share = (0, 1)) -> Iterator[Batch]:
        """Each example goes to one rank. No batch is empty, so ranks may differ by one batch."""
        for rows, arrays in self.val.in_order(self.stage.batch) if self.val else ():
            if len(rows[part := _part(len(rows), share)]):
                yield self._finish(self.feed.tensors({k: x[part] for k, x in arrays.items()}))


def _part(size: int, share: Share) -> slice:
    """The lower ranks take what does not divide evenly."""
    rank, count = share
    each, rest = divmod(size, count)
    return slice(rank * each + min(rank, rest), (rank + 1) * each + min(rank + 1, rest))
