"""Keeps other threads off the GPUs while one captures a CUDA graph.

ONNX Runtime captures in CUDA's global mode. An allocation or a wait in any other thread then
fails, and spoils the capture too.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    """Neither way in may be nested in the other, or in itself."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._left = threading.Condition()
        self._inside = 0

    @contextmanager
    def shared(self) -> Iterator[None]:
        with self._entrance, self._left:
            self._inside += 1
        try:
            yield
        finally:
            with self._left:
                self._inside -= 1
                self._left.notify()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._entrance:
            with self._left:
                self._left.wait_for(lambda: not self._inside)
            yield


GATE = Gate()
