"""What the fuzz tests share: their seeds, and a bound on each case's time.

`NETC_FUZZ_SECONDS=60 pytest -s tests/*/test_fuzz.py` gives each test that long, in place of its
usual number of cases. `NETC_FUZZ_SEED` is the first seed.
"""

import itertools
import os
import signal
import time
from contextlib import contextmanager

SECONDS = float(os.environ.get("NETC_FUZZ_SECONDS", "0"))
FIRST_SEED = int(os.environ.get("NETC_FUZZ_SEED", "0"))


class Hang(BaseException):
    """No Exception, so that the code under test cannot take it for a fault of its input."""


def seeds(usual):
    if not SECONDS:
        return range(FIRST_SEED, FIRST_SEED + usual)
    end = time.monotonic() + SECONDS
    return itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(FIRST_SEED))


@contextmanager
def within(cpu_seconds):
    def hung(number, frame):
        raise Hang

    handler = signal.signal(signal.SIGPROF, hung)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
