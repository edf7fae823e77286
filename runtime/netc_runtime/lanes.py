"""Large batches on a CPU: in pieces that stay in the cache, and with a core for each piece.

Threads that share one piece wait for each other after every layer, and pass their results from one
core's cache to another's. A session with one thread does neither, and can run many pieces at once.
"""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .pieces import Pieces
from .sessions import CPU, Recipe, Session, Tensors

_REPEATS = 3  # large batches, before they are worth loading the weights again
_LEAST_ROWS = 2  # for each core


class PiecewiseSession(Session):
    def __init__(self, native: Any, recipe: Recipe, reason: str, most_rows: int) -> None:
        super().__init__(native, recipe.name, "cpu", reason)
        self._recipe, self._most_rows = recipe, most_rows
        self._large = itertools.count(1)
        self.lane: Session | None = None

    @cached_property
    def _cores(self) -> int:
        import psutil

        return self._recipe.settings.threads or psutil.cpu_count(logical=False) or 1

    def run(self, feed: Tensors) -> Tensors:
        if (rows := len(next(iter(feed.values())))) <= self._most_rows:
            return super().run(feed)
        shared = self._cores > 1 and rows >= _LEAST_ROWS * self._cores
        if shared and next(self._large) == _REPEATS and not self._recipe.settings.profile:
            self._open_lane()
        if not (shared and self.lane):
            pieces = Pieces.at_most(rows, self._most_rows)
            return pieces.join(list(map(super().run, pieces.cut(feed))), np.concatenate)
        turns = -(-rows // (self._cores * self._most_rows))
        pieces = Pieces.at_most(rows, -(-rows // (self._cores * turns)))
        with ThreadPoolExecutor(self._cores, "netc-lane") as pool:
            return pieces.join(list(pool.map(self.lane.run, pieces.cut(feed))), np.concatenate)

    def _open_lane(self) -> None:
        recipe = replace(self._recipe, settings=replace(self._recipe.settings, threads=1))
        with contextlib.suppress(Exception):  # the file has changed, or memory is short
            self.lane = Session(recipe.create([CPU]), self.name, self.device, self.reason)
