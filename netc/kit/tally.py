"""A stage's figures: the means of its losses and metrics over a pass."""

from collections.abc import Iterable

import torch
from torch import Tensor

from .project import Measures


class Tally:
    """One step's sums over examples. They stay on the device until they are read."""

    def __init__(self) -> None:
        self.losses: dict[str, Tensor] = {}
        self.metrics: dict[str, Tensor] = {}
        self.count = 0

    def add(self, measures: Measures) -> None:
        for sums, found in ((self.losses, measures.losses), (self.metrics, measures.metrics)):
            for name, values in found.items():
                total = values.detach().sum(dtype=torch.float64)
                sums[name] = sums[name] + total if name in sums else total
        self.count += len(next(iter(measures.losses.values())))


def figures(tallies: Iterable[Tally]) -> dict[str, float]:
    """Every step's losses, then `loss`, which is their sum, and then the metrics."""
    losses: dict[str, float] = {}
    metrics: dict[str, float] = {}
    for tally in tallies:
        for means, sums in ((losses, tally.losses), (metrics, tally.metrics)):
            means |= {name: total.item() / tally.count for name, total in sums.items()}
    return {**losses, "loss": sum(losses.values()), **metrics} if losses else {}
