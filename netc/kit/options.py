"""What a run is told on its command line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from .data import Error, listing


@dataclass(frozen=True)
class Options:
    SPEEDUPS: ClassVar = ("bf16", "channels-last", "fused", "compile", "cuda-graphs")

    location: str | None = None  # of the data, in place of the project's
    epochs: int | None = None  # for each stage
    resume: bool = False
    device: str = "auto"
    nproc: int | None = None  # processes that share each batch
    towers: Sequence[str] = ()  # a device for each tower
    cache: bool = True  # keep decoded images on disk
    save_every: float = 120.0  # seconds between the checkpoints inside an epoch
    without: Sequence[str] = ()  # some of SPEEDUPS
    compile: bool = False  # even if the run is short
    # A command that starts train.py sets these two.
    parent: int | None = None  # its process, which holds the folder's lock
    store: str | None = None  # a file through which the processes find each other

    def check(self) -> None:
        if unknown := listing(name for name in self.without if name not in self.SPEEDUPS):
            hint = f"--without takes {listing(self.SPEEDUPS)}"
            raise Error("bad-option", f"there is no speed-up {unknown}", hint)
        if self.compile and (self.towers or "compile" in self.without):
            other = "--towers" if self.towers else "--without compile"
            raise Error("bad-option", f"--compile does not go with {other}")
