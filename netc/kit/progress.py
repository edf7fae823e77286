"""A progress bar on a terminal, and nothing in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_FEWEST = 8  # a bar for fewer steps would only flicker


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields `advance(count, remark="")`."""
    if total < _FEWEST or not sys.stderr.isatty():
        yield lambda count, remark="": None
        return
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        "{task.fields[remark]}",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=2,
    ) as shown:
        task = shown.add_task(title, total=total, remark="")
        yield lambda count, remark="": shown.update(task, advance=count, remark=remark)
