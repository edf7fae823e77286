"""What a run is told on its command line."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    location: str | None = None  # of the data, in place of the project's
    epochs: int | None = None  # for each stage
    resume: bool = False
    device: str = "auto"
    nproc: int | None = None  # processes that share each batch
    towers: Sequence[str] = ()  # a device for each tower
    cache: bool = True  # keep decoded images on disk
    save_every: float = 120.0  # seconds between the checkpoints inside an epoch
    # A command that starts train.py sets these two.
    parent: int | None = None  # its process, which holds the folder's lock
    store: str | None = None  # a file through which the processes find each other
