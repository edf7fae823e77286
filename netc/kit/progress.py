"""What the leader shows: lines, and a progress bar on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch.distributed as dist
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

_FEWEST = 8  # a bar for fewer steps would only flicker


def _leads() -> bool:
    return not dist.is_initialized() or dist.get_rank() == 0


def say(text: str) -> None:
    if _leads():
        print(text, file=sys.stderr, flush=True)


@contextmanager
def bar(title: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields `advance(count, remark="")`."""
    if total < _FEWEST or not sys.stderr.isatty() or not _leads():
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
