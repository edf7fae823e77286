"""The ways through a GPU: a replayed graph, overlapped copies, or tensors already there."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np

from ..pieces import PIECE_BYTES, Pieces, total_bytes
from ..sessions import Session, Tensors
from .buffers import Buffers, Memory
from .gate import GATE
from .replays import Replays
from .tensors import GpuTensor


class GpuSession(Session):
    """Threads share the session, and never a binding or a buffer."""

    def __init__(
        self,
        native: Any,
        name: str,
        device: str,
        reason: str,
        *,
        memory: Memory,
        replays: Replays,
        by_rows: bool,
        bounded: bool,
    ) -> None:
        """`by_rows` allows cutting a batch. `bounded` says that no more than a piece can run."""
        super().__init__(native, name, device, reason)
        self.gpu = memory.number
        self._memory, self._replays = memory, replays
        self._by_rows, self._bounded = by_rows, bounded

    @property
    def graphs(self) -> str:
        return str(self._replays)

    def run(self, feed: Tensors) -> Tensors:
        like = next((tensor for tensor in feed.values() if isinstance(tensor, GpuTensor)), None)
        if not self._by_rows or (pieces := Pieces.of(feed)).count == 1:
            return self._run_whole(feed, like)
        if like is None:
            return pieces.join(list(self._overlapped(pieces.cut(feed))), np.concatenate)
        if not self._bounded:
            return self._run_whole(feed, like)
        results = [self._run_whole(piece, like) for piece in pieces.cut(feed)]
        with self._working(feed):
            return pieces.join(results, like.library.concatenate)

    def stream(self, feeds: Iterable[Tensors]) -> Iterator[Tensors]:
        feeds = iter(feeds)
        first = list(islice(feeds, 2 if self._by_rows else 0))
        if len(first) < 2:
            yield from map(self.run, chain(first, feeds))
            return
        cuts: deque[Pieces] = deque()

        def cut() -> Iterator[Tensors]:
            for feed in chain(first, feeds):
                cuts.append(Pieces.of(feed))
                yield from cuts[-1].cut(feed)

        results = self._overlapped(cut())
        for result in results:
            pieces = cuts.popleft()
            yield pieces.join([result, *islice(results, pieces.count - 1)], np.concatenate)

    @contextmanager
    def _working(self, feed: Tensors) -> Iterator[None]:
        try:
            with GATE.shared():
                yield
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise self.failure(error, feed) from None

    def _run_whole(self, feed: Tensors, like: GpuTensor | None) -> Tensors:
        # Launching kernels is a small part of a large batch's time.
        small = self._replays.possible and total_bytes(feed) <= PIECE_BYTES
        graph = self._replays.find(feed) if small else None
        with self._working(feed):
            if graph or like:
                buffers = graph or Buffers(self.native, self._memory)
                buffers.fill(feed)
                buffers.compute()
                results = buffers.fetch(like)
            else:  # it copies through ONNX Runtime's arena, and takes types that cannot be bound
                results = dict(zip(self.outputs, self.native.run(self.outputs, feed), strict=True))
        if small and not graph:
            self._replays.consider(feed, results)
        return results

    def _overlapped(self, feeds: Iterator[Tensors]) -> Iterator[Tensors]:
        """While one set of buffers computes, the other gives its results and takes the next feed.

        The copies are what go to the second thread. ONNX Runtime keeps Python's lock while it
        copies and frees it while it computes, so the other way round they would take turns.
        """
        ready, spare = (Buffers(self.native, self._memory) for _ in range(2))
        feed, finished = next(feeds), None
        self._exchange(ready, None, feed)
        with ThreadPoolExecutor(1, "netc-copies") as copier:
            for following in chain(feeds, [None]):
                copying = copier.submit(self._exchange, spare, finished, following)
                with self._working(feed):
                    ready.compute()
                if (results := copying.result()) is not None:
                    yield results
                ready, spare, finished, feed = spare, ready, feed, following or feed
        with self._working(feed):
            results = spare.fetch()
        yield results

    def _exchange(
        self, buffers: Buffers, finished: Tensors | None, following: Tensors | None
    ) -> Tensors | None:
        with self._working(following or finished or {}):
            results = buffers.fetch() if finished else None
            if following:
                buffers.fill(following)
        return results
