"""One stage's optimisers, and its passes over the data."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import nn

from .data import Error, Noise
from .divergence import NotFinite, failure, first_bad_layer
from .hardware import choose_precision, default_generator, is_out_of_memory
from .project import Batch, Measures, Stage, Step
from .tally import Tally, figures


def _scales(model: nn.Module, stage: Stage, step: Step) -> dict[nn.Parameter, float]:
    """What multiplies the rate of each weight that is trained. A tied one has several names."""
    names: dict[nn.Parameter, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        names.setdefault(parameter, []).append(name)

    def holding(parameter: nn.Parameter, paths: Iterable[str]) -> list[str]:
        return [p for p in paths if any(name.startswith(f"{p}.") for name in names[parameter])]

    scales = {}
    for parameter in names:
        updated = not step.update or holding(parameter, step.update)
        if updated and not holding(parameter, stage.freeze):
            innermost = max(holding(parameter, stage.lr_scale), key=len, default="")
            scales[parameter] = stage.lr_scale.get(innermost, 1.0)
    return scales


def _rows(batch: Batch) -> int:
    return len(next(iter(batch.values())))


class Updater:
    """One step's weights, its optimiser, and its figures in this epoch."""

    def __init__(self, model: nn.Module, stage: Stage, step: Step) -> None:
        scales = _scales(model, stage, step)
        if not scales:
            raise Error("training", "every weight is frozen, or the network has none to train")
        self.step, self.clip, self.tally = step, stage.clip, Tally()
        self._trained = list(scales)
        self._held = [parameter for parameter in model.parameters() if parameter not in scales]
        groups: dict[float, list[nn.Parameter]] = {}
        for parameter, scale in scales.items():
            groups.setdefault(scale, []).append(parameter)
        make = step.optimizer or stage.optimizer
        fused = {"fused": True} if "fused" in inspect.signature(make).parameters else {}
        self.optimizer = make([{"params": group} for group in groups.values()], **fused)
        self._rates = [self.optimizer.defaults["lr"] * scale for scale in groups]

    def take_turn(self) -> None:
        """From now on, gradients are computed for this step's weights alone."""
        for parameter in self._trained:
            parameter.requires_grad = True
        for parameter in self._held:
            parameter.requires_grad = False

    def descend(self, scale: float) -> None:
        """Along the gradients that have been gathered, at `scale` times the optimiser's rate."""
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * scale
        if self.clip:
            nn.utils.clip_grad_norm_(self._trained, self.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()


class Learner:
    def __init__(
        self, model: nn.Module, stage: Stage, device: torch.device, noises: Sequence[Noise] = ()
    ) -> None:
        self.model, self.stage, self.device, self.noises = model, stage, device, noises
        self.precision = choose_precision(stage.precision, device)
        self.updaters = [Updater(model, stage, step) for step in stage.steps]
        self.optimizers = [updater.optimizer for updater in self.updaters]
        self._random = default_generator(device)
        self._in_turn: Updater | None = None

    def start_training(self) -> None:
        self.model.train()
        for path in self.stage.freeze:  # no dropout, and batch norm keeps its statistics
            self.model.get_submodule(path).eval()
        for updater in self.updaters:
            updater.tally = Tally()

    def _with_noise(self, batch: Batch, random: torch.Generator) -> Batch:
        for noise in self.noises:
            draw = torch.randn if noise.distribution == "normal" else torch.rand
            drawn = draw(_rows(batch), *noise.shape, device=self.device, generator=random)
            batch = batch | {noise.name: drawn}
        return batch

    def _measure(self, step: Step, batch: Batch) -> Measures:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            return step.measure(self.model, batch)

    def _add_gradients(self, updater: Updater, batch: Batch, examples: int) -> float:
        """Returns this batch's part of the mean loss of `examples` rows."""
        step, state = updater.step, self._random.get_state()

        def again() -> None:
            self._random.set_state(state)  # so that dropout is as it was
            self._measure(step, batch)

        try:
            measures = self._measure(step, batch)
        except (RuntimeError, ValueError) as error:  # some of PyTorch's functions refuse a NaN
            if not is_out_of_memory(error) and (layer := first_bad_layer(self.model, again)):
                raise NotFinite(step.name, math.nan, layer) from error
            raise failure(error, batch) from None
        first, *others = (values.sum() for values in measures.losses.values())
        loss = sum(others, first) / examples
        # Read here, it waits only for the forward pass, and the weights are not yet spoiled.
        if not math.isfinite(value := loss.item()):
            raise NotFinite(step.name, value, first_bad_layer(self.model, again))
        if not loss.requires_grad:
            raise Error("training", "the loss does not depend on any weight that is trained")
        torch.autograd.backward(loss)
        updater.tally.add(measures)
        return value

    def update(self, updater: Updater, batches: Sequence[Batch], rate: float) -> float:
        """One step of an optimiser on the mean loss of these batches, which it returns."""
        if updater is not self._in_turn:
            updater.take_turn()
            self._in_turn = updater
        examples, loss = sum(map(_rows, batches)), 0.0
        for batch in batches:
            loss += self._add_gradients(updater, self._with_noise(batch, self._random), examples)
        updater.descend(rate)
        return loss

    def train_epoch(
        self,
        batches: Iterable[Batch],
        updates: int,
        rate: Callable[[int], float],
        advance: Callable[..., object],
        title: str,
    ) -> dict[str, float]:
        """`rate` gives the schedule's scale for each of the epoch's `updates`.

        A round has as many updates as the most repeated step needs, and the others join its last.
        Rounds are counted from the epoch's end, so that every step runs in every epoch.
        """
        self.start_training()
        batches, longest = iter(batches), max(step.repeat for step in self.stage.steps)
        shown = ""
        for update in range(updates):
            group, scale = list(itertools.islice(batches, self.stage.accumulate)), rate(update)
            to_come = (updates - 1 - update) % longest  # in this round
            due = [updater for updater in self.updaters if to_come < updater.step.repeat]
            try:
                losses = [self.update(updater, group, scale) for updater in due]
            except NotFinite as found:
                raise found.at(f"update {update + 1} of {title}") from None
            shown = shown if to_come else f"loss {sum(losses):.4g}"
            advance(1, shown)
        return figures(updater.tally for updater in self.updaters)

    @torch.no_grad()
    def evaluate(self, batches: Iterable[Batch]) -> dict[str, float]:
        """Always in float32, as the export is, and always with the same noise."""
        self.model.eval()
        tallies = [Tally() for _ in self.updaters]
        random = torch.Generator(self.device).manual_seed(0)
        for batch in batches:
            for step, tally in zip(self.stage.steps, tallies, strict=True):
                try:
                    tally.add(step.measure(self.model, self._with_noise(batch, random)))
                except (RuntimeError, ValueError) as error:
                    raise failure(error, batch) from None
        return figures(tallies)
