"""Ending a run from outside: by a signal, or with the command that started it."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred() -> Iterator[set[int]]:
    """Yields the signals that have come, so that the run can save. A second Ctrl-C cannot wait."""
    received: set[int] = set()

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.add(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if threading.current_thread() is not threading.main_thread():
        numbers = []  # signals never come to it
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, note) for number in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:  # too late for the block to see
        raise KeyboardInterrupt


def end_with(parent: int) -> None:
    """Once the parent is killed its lock is gone, and nothing more may be written."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan keeps its parent's id
        threading.Thread(target=watch, daemon=True).start()
