"""Learning-rate schedules. None keeps any state, so a resumed run needs only its history."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from . import data

type History = Sequence[Mapping[str, float]]  # the watched figures of the stage's finished epochs


@dataclass(frozen=True)
class Watch:
    """A figure to maximise or minimise; by default, the loss."""

    max: str | None = None
    min: str | None = None

    def score(self, figures: Mapping[str, float]) -> float:
        """Higher is better."""
        return data.score(figures, self.max, self.min)


def _descent(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True, kw_only=True)
class Constant:
    warmup: float = 0.0  # epochs over which the rate rises in a line from 0

    def scale(self, update: int, per_epoch: int, epochs: int, history: History) -> float:
        """What multiplies the optimiser's rate at an update, counted from 0."""
        rise = min(1.0, (update + 1) / (self.warmup * per_epoch)) if self.warmup else 1.0
        return rise * self.shape(update / per_epoch, epochs, history)

    def shape(self, epoch: float, epochs: int, history: History) -> float:
        return 1.0


@dataclass(frozen=True, kw_only=True)
class Step(Constant):
    every: int | None = None
    at: Sequence[int] = ()
    factor: float = 0.1

    def shape(self, epoch: float, epochs: int, history: History) -> float:
        drops = int(epoch) // self.every if self.every else sum(epoch >= at for at in self.at)
        return self.factor**drops


@dataclass(frozen=True, kw_only=True)
class Plateau(Constant, Watch):
    factor: float = 0.1
    patience: int = 10  # epochs without a gain that are let pass

    def shape(self, epoch: float, epochs: int, history: History) -> float:
        best, stalled, drops = -math.inf, 0, 0
        for score in map(self.score, history):
            gained = score - best > 1e-4 * abs(score)
            best, stalled = (score, 0) if gained else (best, stalled + 1)
            if stalled > self.patience:
                stalled, drops = 0, drops + 1
        return self.factor**drops


@dataclass(frozen=True, kw_only=True)
class Cosine(Constant):
    floor: float = 0.0  # the last rate, as a share of the first

    def shape(self, epoch: float, epochs: int, history: History) -> float:
        if epoch <= self.warmup:
            return 1.0
        progress = (epoch - self.warmup) / (epochs - self.warmup)
        return self.floor + (1 - self.floor) * _descent(progress)


@dataclass(frozen=True, kw_only=True)
class OneCycle(Constant):
    """From a 25th of the rate up to it, then down to nothing, along two cosines."""

    rise: float = 0.3  # the share of the stage spent rising

    def shape(self, epoch: float, epochs: int, history: History) -> float:
        progress = epoch / epochs
        if progress < self.rise:
            return 1 - (1 - 1 / 25) * _descent(progress / self.rise)
        return _descent((progress - self.rise) / (1 - self.rise))
