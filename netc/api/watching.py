"""`netc check --watch`."""

import time
from collections.abc import Iterator

from netc.diagnostics import Error
from netc.spec import Overrides
from netc.spec.reads import Stamps, recording, stamps

from .checking import Summary, check
from .faults import Location

_PAUSE = 0.15  # seconds between two looks at the files


def _wait_for_a_change(read: Stamps) -> None:
    """Also wait for it to end: a file may be missing or empty while an editor saves it."""
    before, now = read, stamps(read)
    while now == read or now != before:
        time.sleep(_PAUSE)
        before, now = now, stamps(read)


def watch(
    *specs: Location, data: Location | None = None, overrides: Overrides = ()
) -> Iterator[list[Summary | Error]]:
    """Check the specs now, and again whenever a file that one of them reads has changed."""
    while True:
        results: list[Summary | Error] = []
        with recording() as read:
            for spec in specs:
                try:
                    results.append(check(spec, data=data, overrides=overrides))
                except Error as failure:
                    results.append(failure)
        yield results
        _wait_for_a_change(read)
