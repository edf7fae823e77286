"""What calibration saw of a value, and the 256 levels that represent that best."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .program import Array

_SAMPLE = 30_000  # numbers that are kept of each batch
_SHRINKS = np.geomspace(1, 0.1, 24)


@dataclass(frozen=True)
class Grid:
    """The numbers `(level - zero) * scale`, for the levels 0 to 255."""

    scale: float
    zero: int

    @classmethod
    def spanning(cls, low: float, high: float) -> "Grid":
        """It holds 0 exactly, which is what padding is."""
        low, high = min(low, 0), max(high, 0)
        scale = float(np.float32((high - low) / 255)) or 1e-8
        return cls(scale, round(-low / scale))

    @property
    def highest(self) -> float:
        return (255 - self.zero) * self.scale


class Range:
    def __init__(self, channel_axis: int | None) -> None:
        self.low, self.high = np.inf, -np.inf
        self._axis = channel_axis  # counting the batch
        self._samples: list[Array] = []
        self._means: list[Array] = []

    def add(self, batch: Array) -> None:
        self.low = float(np.minimum(self.low, batch.min()))  # a NaN stays
        self.high = float(np.maximum(self.high, batch.max()))
        random = np.random.default_rng(len(self._samples))
        many = batch.size > _SAMPLE
        self._samples.append(random.choice(batch.ravel(), _SAMPLE) if many else batch.ravel())
        if self._axis is not None:
            self._means.append(batch.mean(tuple(set(range(batch.ndim)) - {self._axis})))

    @property
    def largest(self) -> float:
        return float(np.maximum(-self.low, self.high))

    @property
    def means(self) -> Array:
        """Of each channel."""
        return np.asarray(np.mean(self._means, 0))

    @cached_property
    def grid(self) -> Grid:
        """The one with the least squared error, which may cut off a few of the largest values."""
        numbers = np.concatenate([*self._samples, [self.low, self.high]])
        counts, edges = np.histogram(numbers[numbers != 0], 2048)
        centres = (edges[1:] + edges[:-1]) / 2

        def error(grid: Grid) -> float:
            cut = centres - centres.clip(-grid.zero * grid.scale, grid.highest)
            return float(counts @ np.square(cut) + counts.sum() * grid.scale**2 / 12)

        lows = min(self.low, 0) * _SHRINKS[: None if self.low < 0 else 1]
        ends = itertools.product(lows.tolist(), (self.high * _SHRINKS).tolist())
        return min(itertools.starmap(Grid.spanning, ends), key=error)
