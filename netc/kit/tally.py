"""An epoch's figures: the means of its losses and metrics, and the sizes of its gradients."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from .project import Measures

type Sums = dict[str, Any]  # a tally as plain values, which other processes and checkpoints get
_HELD = 64  # batches whose figures wait on the device, to be added up together


class Tally:
    """One step's sums over examples, starting from those of `earlier`."""

    def __init__(self, earlier: Iterable[Sums] = ()) -> None:
        self._sums: Sums = {"count": 0, "losses": {}, "metrics": {}}
        self._held: list[Measures] = []
        for sums in earlier:
            self._sums["count"] += sums["count"]
            for kind in Measures._fields:
                for name, total in sums[kind].items():
                    self._sums[kind][name] = self._sums[kind].get(name, 0.0) + total

    def add(self, measures: Measures) -> None:
        """The tensors are kept for a while, so they must not be written to again."""
        self._held.append(measures)
        if len(self._held) == _HELD:
            self.sums()

    def sums(self) -> Sums:
        held, self._held = self._held, []
        self._sums["count"] += sum(len(next(iter(one.losses.values()))) for one in held)
        for index, kind in enumerate(Measures._fields):
            for name in held[0][index] if held else ():
                values = torch.cat([one[index][name].flatten() for one in held]).cpu().double()
                # One example after another, so that it cannot matter when they were added.
                before = values.new_tensor([self._sums[kind].get(name, 0.0)])
                self._sums[kind][name] = torch.cat([before, values]).cumsum(0)[-1].item()
        return self._sums


def figures(tallies: Iterable[Tally]) -> dict[str, float]:
    """Every step's losses, then `loss`, which is their sum, and then the metrics."""
    losses: dict[str, float] = {}
    metrics: dict[str, float] = {}
    for sums in (tally.sums() for tally in tallies):
        for means, kind in ((losses, "losses"), (metrics, "metrics")):
            means |= {name: total / sums["count"] for name, total in sums[kind].items()}
    return {**losses, "loss": sum(losses.values()), **metrics} if losses else {}


class GradientSizes:
    """The norm of each layer's gradient, at the updates that are sampled."""

    def __init__(self, earlier: Mapping[str, list[float]]) -> None:
        self.samples = {layer: list(norms) for layer, norms in earlier.items()}

    @staticmethod
    def due(update: int, updates: int) -> bool:
        """About four in an epoch. The last is one of them, as every step takes part in it."""
        return (updates - 1 - update) % max(-(-updates // 4), 16) == 0

    def add(self, norms: Mapping[str, Tensor]) -> None:
        for layer, norm in zip(norms, torch.stack(list(norms.values())).tolist(), strict=True):
            self.samples.setdefault(layer, []).append(norm)

    def means(self) -> dict[str, float]:
        means = {layer: sum(norms) / len(norms) for layer, norms in self.samples.items()}
        return {layer: float(f"{mean:.4g}") for layer, mean in means.items()}
