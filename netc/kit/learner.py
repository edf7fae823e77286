"""One stage's updates, and its figures."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .data import Noise
from .divergence import NotFinite, failure, first_bad_layer, spoiled_layer
from .hardware import default_generator, is_out_of_memory
from .layout import Layout
from .losses import LossReader
from .processes import lost_a_process
from .project import Batch, Stage
from .speedups import Speedups
from .tally import GradientSizes, Sums, Tally, figures
from .updater import Updater

_SEEDS = 4099  # that each pass has: the first for its noise, then one for each share's dropout


class Part(NamedTuple):
    """This process's share of a batch."""

    batch: Batch
    rows: int  # of the whole batch


class _Pass(NamedTuple):
    """All that it takes to run a batch again."""

    updater: Updater
    part: Part
    seed: int
    update: int


class Learner:
    def __init__(
        self,
        model: nn.Module,
        stage: Stage,
        layout: Layout,
        speedups: Speedups,
        noises: Sequence[Noise],
    ) -> None:
        self.model, self.stage, self.layout, self.noises = model, stage, layout, noises
        self.updaters = [Updater(model, stage, s, layout, speedups) for s in stage.steps]
        self.optimizers = [updater.optimizer for updater in self.updaters]
        self.losses = LossReader(layout.device, self.optimizers, self._read_loss)
        self.latest: dict[Updater, float] = {}  # each step's mean loss on a recent batch
        self._dropout = default_generator(layout.device)
        self._noise = torch.Generator(layout.device)
        self._round = max(step.repeat for step in stage.steps)
        self._weights: dict[float, Tensor] = {}
        self._in_turn: Updater | None = None

    def start_epoch(
        self,
        seed: int,
        updates: int,
        sums: Sequence[Sequence[Sums]] = (),
        gradients: Mapping[str, list[float]] | None = None,
    ) -> None:
        """An epoch that was under way brings its `sums()` and its gradients' sizes."""
        self.model.train()
        for path in self.stage.freeze:  # no dropout, and batch norm keeps its statistics
            self.model.get_submodule(path).eval()
        trained = {p for o in self.optimizers for group in o.param_groups for p in group["params"]}
        for module in self.model.modules():  # nor may a batch norm drift that no step updates
            if hasattr(module, "running_mean") and trained.isdisjoint(module.parameters()):
                module.eval()
        self._seed, self._updates = seed, updates
        rank, count = self.layout.share
        steps = range(len(self.updaters))
        self._tallies = [Tally(share[step] for share in sums[rank::count]) for step in steps]
        self.gradients = GradientSizes(gradients or {})

    def update(self, number: int, parts: Sequence[Part], rate: float) -> None:
        """Each step that is due descends on the mean loss of these batches, at the scale `rate`.

        A round has as many updates as the most repeated step needs, and the others join its last.
        Rounds are counted from the epoch's end, so that every step runs in every epoch.
        """
        to_come, examples = (self._updates - 1 - number) % self._round, sum(p.rows for p in parts)
        for step, updater in enumerate(self.updaters):
            if to_come >= updater.step.repeat:
                continue
            if updater is not self._in_turn:
                updater.take_turn()
                self._in_turn = updater
            for batch, part in enumerate(parts, number * self.stage.accumulate):
                # Each pass has seeds of its own, so no random state needs saving.
                passes = batch * len(self.updaters) + step
                one = _Pass(updater, part, self._seed + passes * _SEEDS, number)
                self._add_gradients(one, self._tallies[step], examples, part is parts[-1])
            if GradientSizes.due(number, self._updates):
                self.gradients.add(updater.layer_norms())
            updater.descend(rate)

    def _with_noise(self, part: Part, split: bool) -> Batch:
        """Noise is drawn for the whole batch, so a row's does not depend on the layout."""
        batch, (rank, count) = part.batch, self.layout.share
        for noise in self.noises:
            draw = torch.randn if noise.distribution == "normal" else torch.rand
            drawn = draw(part.rows, *noise.shape, device=self.layout.device, generator=self._noise)
            own = drawn.tensor_split(count)[rank] if split else drawn
            batch = batch | {noise.name: own}
        return batch

    def _seeded(self, one: _Pass) -> Batch:
        self._dropout.manual_seed(one.seed + 1 + self.layout.share[0])
        if self.noises:
            self._noise.manual_seed(one.seed)
        return self._with_noise(one.part, self.layout.splits(one.part.rows))

    def _add_gradients(self, one: _Pass, tally: Tally, examples: int, last: bool) -> None:
        layout, updater, rows = self.layout, one.updater, one.part.rows
        weight = (layout.share[1] if layout.splits(rows) else 1) / examples  # shares are averaged
        if weight not in self._weights:
            self._weights[weight] = torch.tensor(weight, device=layout.device)
        batch = self._seeded(one)
        try:
            with layout.passing(updater.replica, rows, last):
                loss, measures = updater.both_passes(batch, self._weights[weight], rows)
        except (RuntimeError, ValueError) as error:  # some of PyTorch's functions refuse a NaN
            if is_out_of_memory(error) or lost_a_process(error):
                raise
            if layer := spoiled_layer(self.model) or self._bad_layer(one):
                raise NotFinite(updater.step.name, one.update, math.nan, layer) from error
            raise failure(error, batch) from None
        self.losses.add(layout.total(loss), one)
        if layout.splits(rows) or layout.leader:
            tally.add(measures)

    def _bad_layer(self, one: _Pass) -> str | None:
        batch = self._seeded(one)
        return first_bad_layer(self.model, lambda: one.updater.loss(batch))

    def _read_loss(self, total: float, one: _Pass) -> None:
        """Every process reads the same number, so all look for the cause together."""
        layout, rows = self.layout, one.part.rows
        if math.isfinite(total):
            self.latest[one.updater] = (
                total / rows / (1 if layout.splits(rows) else layout.share[1])
            )
            return
        causes = layout.gather(spoiled_layer(self.model))
        if not any(causes):
            with layout.passing(one.updater.replica, rows, False):
                causes = layout.gather(self._bad_layer(one))
        raise NotFinite(one.updater.step.name, one.update, total, next(filter(None, causes), None))

    def _shares(self, tallies: Sequence[Tally]) -> list[list[Sums]]:
        return self.layout.gather([tally.sums() for tally in tallies])[: self.layout.share[1]]

    def _figures(self, tallies: Sequence[Tally]) -> dict[str, float]:
        return figures(map(Tally, zip(*self._shares(tallies), strict=True)))

    def sums(self) -> list[list[Sums]]:
        """Of the epoch so far: for each share of the batches, each step's."""
        return self._shares(self._tallies)

    def figures(self) -> dict[str, float]:
        return self._figures(self._tallies)

    @torch.no_grad()
    def evaluate(self, parts: Iterable[Part]) -> dict[str, float]:
        """Always in float32, as the export is, and always with the same noise."""
        self.model.eval()
        tallies = [Tally() for _ in self.updaters]
        self._noise.manual_seed(0)
        for part in parts:
            for step, tally in zip(self.stage.steps, tallies, strict=True):
                batch = self._with_noise(part, split=True)
                try:
                    tally.add(step.measure(self.model, batch))
                except (RuntimeError, ValueError) as error:
                    if is_out_of_memory(error) or lost_a_process(error):
                        raise
                    raise failure(error, batch) from None
        return self._figures(tallies)
