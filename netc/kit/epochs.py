"""One epoch, which can be saved and left after any update."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .divergence import NotFinite, diverged
from .feeding import StageFeed
from .learner import Learner, Part
from .progress import bar
from .runs import Underway


def epoch_seed(seed: int, stage: int, epoch: int) -> int:
    """Order, augmentation and dropout follow from this alone, so a resumed run is the same run."""
    return int(np.random.SeedSequence([seed, stage, epoch]).generate_state(1)[0])


class Epoch:
    def __init__(
        self,
        learner: Learner,
        feed: StageFeed,
        index: int,
        watched: Sequence[dict[str, float]],
        title: str,
    ) -> None:
        """`index` is the stage's, and `watched` has the figures of its earlier epochs."""
        self._learner, self._feed, self._index = learner, feed, index
        self._watched, self._title = watched, title
        self._stage, self._sizes = learner.stage, feed.sizes()
        self._updates = math.ceil(len(self._sizes) / self._stage.accumulate)
        self._full = self._stage.batch * self._stage.accumulate
        self._done, self._began = 0, time.monotonic()

    def _rate(self, update: int) -> float:
        overall = len(self._watched) * self._updates + update
        return self._stage.schedule.scale(overall, self._updates, self._stage.epochs, self._watched)

    def _check(self) -> None:
        """A loss comes before its update, so it cannot show what the last one did."""
        self._learner.losses.catch_up()
        weights = self._learner.model.state_dict().items()
        own = next((name for name, tensor in weights if not tensor.isfinite().all()), None)
        if name := next(filter(None, self._learner.layout.gather(own)), None):
            partway = f"update {self._done} of " * (self._done < self._updates)
            raise diverged(f"`{name}` is not finite after {partway}{self._title}")

    def underway(self) -> Underway:
        """What a checkpoint must hold of this epoch. It is an error if the run has diverged."""
        self._check()
        learner, seconds = self._learner, time.monotonic() - self._began
        rows = self._done * self._full
        return Underway(self._index, rows, seconds, learner.sums(), learner.gradients.samples)

    def _training(self, seed: int, first: int) -> Iterator[Part]:
        layout = self._learner.layout
        shares = self._feed.training_batches(seed, first, layout.share)
        for number, rows in enumerate(self._sizes[first:], first):
            batches = shares if layout.splits(rows) else self._feed.training_batches(seed, number)
            yield Part(next(batches), rows)

    def _validation(self, between: Callable[["Epoch"], None]) -> Iterator[Part]:
        batches = self._feed.validation_batches(self._learner.layout.share)
        for batch, rows in itertools.zip_longest(batches, self._feed.validation_sizes()):
            between(self)
            if batch is not None:  # a short last batch has no row for some processes
                yield Part(batch, rows)

    def run(
        self, seed: int, earlier: Underway | None, between: Callable[["Epoch"], None]
    ) -> dict[str, Any]:
        """Returns its row of the history. `between` is called wherever it could be saved."""
        learner, accumulate = self._learner, self._stage.accumulate
        earlier = earlier or Underway(self._index, 0, 0.0, [], {})
        self._done = min(earlier.rows // self._full, self._updates)
        self._began -= earlier.seconds
        seed, first = epoch_seed(seed, self._index, len(self._watched)), self._done * accumulate
        learner.start_epoch(seed, self._updates, earlier.sums, earlier.gradients)
        parts = self._training(seed, first)
        try:
            with bar(self._title, self._updates) as advance:
                advance(self._done)
                for update in range(self._done, self._updates):
                    group = list(itertools.islice(parts, accumulate))
                    learner.update(update, group, self._rate(update))
                    self._done += 1
                    advance(1, f"loss {sum(learner.latest.values()):.4g}")
                    between(self)
                self._check()
                advance(0, "validating")
                val = learner.evaluate(self._validation(between))
        except NotFinite as found:
            raise found.during(self._title) from None
        return {
            "stage": self._index + 1,
            "epoch": len(self._watched) + 1,
            "lr": learner.optimizers[0].defaults["lr"] * self._rate(self._updates - 1),
            "seconds": round(time.monotonic() - self._began, 3),
            "train": learner.figures(),
            "val": val,
            "gradients": learner.gradients.means(),
        }
