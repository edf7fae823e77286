"""What a page knows of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from netc.ir.network import Network

type Row = Mapping[str, Any]  # a line of metrics.jsonl
type Status = Literal["finished", "unfinished", "diverged", "failed", "no run"]


@dataclass(frozen=True)
class Outcome:
    folder: Path
    status: Status
    run: int | None = None
    kept: Row | None = None  # the epoch whose weights were kept, or else the last
    error: str | None = None  # of a sweep's variant


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    network: Network | None = None  # None if a variant failed before it was built
    weights: Path | None = None
    history: Sequence[Row] = ()
    data: str | None = None  # these two are the command line's
    epochs: int | None = None
    samples: Sequence[Path] = ()  # the grids that it saved, in order
    notes: list[str] = field(default_factory=list)


def figures(row: Row | None) -> dict[str, float]:
    """By such names as `val loss`, those of validation first."""
    return {
        f"{s} {name}": x for s in ("val", "train") for name, x in (row or {}).get(s, {}).items()
    }
