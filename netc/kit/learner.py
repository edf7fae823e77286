"""One stage's optimisers, and its passes over the data."""

import inspect
import itertools
import math
import traceback
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from .data import Error, Noise
from .divergence import diverged, first_bad_layer, own_line
from .hardware import choose_precision, is_out_of_memory
from .project import Batch, Measures, Stage, Step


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


def _failure(error: Exception, batch: Batch) -> Error:
    """Names the line of model.py or train.py, in place of a traceback through PyTorch."""
    line = own_line(traceback.extract_tb(error.__traceback__))
    place = f"{line}," if line else "the network"
    shapes = ", ".join(f"`{name}` is {list(tensor.shape)}" for name, tensor in batch.items())
    return Error("training", f"{place} fails on a batch in which {shapes}: {error}")


class Tally:
    """Means over examples. The sums stay on the device until they are read."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor] = {}
        self.count = 0

    def add(self, measures: Measures) -> Tensor:
        """Returns each example's total loss."""
        loss = torch.stack(list(measures.losses.values())).sum(0)
        for name, values in {**measures.losses, "loss": loss, **measures.metrics}.items():
            self.sums[name] = self.sums.get(name, 0) + values.detach().sum(dtype=torch.float64)
        self.count += len(loss)
        return loss

    def means(self) -> dict[str, float]:
        return {name: total.item() / self.count for name, total in self.sums.items()}


def _figures(tallies: Sequence[Tally]) -> dict[str, float]:
    """All the steps' figures. `loss` is the sum of theirs."""
    means = [tally.means() for tally in tallies if tally.count]
    total = {"loss": sum(found["loss"] for found in means)} if means else {}
    return {name: mean for found in means for name, mean in found.items()} | total


class _Updater:
    """One step's optimiser."""

    def __init__(self, model: nn.Module, stage: Stage, step: Step) -> None:
        self.step, self.scales = step, _scales(model, stage, step)
        if not self.scales:
            raise Error("training", "every weight is frozen, or the network has none to train")
        groups: dict[float, list[nn.Parameter]] = {}
        for parameter, scale in self.scales.items():
            groups.setdefault(scale, []).append(parameter)
        make = step.optimizer or stage.optimizer
        fused = {"fused": True} if "fused" in inspect.signature(make).parameters else {}
        self.optimizer = make([{"params": group} for group in groups.values()], **fused)
        self._rates = [self.optimizer.defaults["lr"] * scale for scale in groups]

    def set_rate(self, scale: float) -> None:
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * scale


class Learner:
    def __init__(
        self, model: nn.Module, stage: Stage, device: torch.device, noises: Sequence[Noise] = ()
    ) -> None:
        self.model, self.stage, self.device, self.noises = model, stage, device, noises
        self.precision = choose_precision(stage.precision, device)
        self._updaters = [_Updater(model, stage, step) for step in stage.steps]
        self.optimizers = [updater.optimizer for updater in self._updaters]
        self._parameters = list(model.parameters())

    def start_training(self) -> None:
        self.model.train()
        for path in self.stage.freeze:  # no dropout, and batch norm keeps its statistics
            self.model.get_submodule(path).eval()

    def _with_noise(self, batch: Batch, generator: torch.Generator | None = None) -> Batch:
        rows, drawn = len(next(iter(batch.values()))), {}
        for noise in self.noises:
            draw = torch.randn if noise.distribution == "normal" else torch.rand
            drawn[noise.name] = draw(rows, *noise.shape, device=self.device, generator=generator)
        return batch | drawn

    def _measure(self, step: Step, batch: Batch, precision: str = "fp32") -> Measures:
        try:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16"):
                return step.measure(self.model, batch)
        except (RuntimeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise _failure(error, batch) from error

    def update(
        self, batches: Iterable[Batch], examples: int, tally: Tally, step: int = 0, when: str = ""
    ) -> None:
        """One step of an optimiser, on the mean loss of `examples` rows in these batches.

        With `when`, which says how far training has come, a loss that is not finite is an error.
        """
        updater = self._updaters[step]
        for parameter in self._parameters:
            parameter.requires_grad_(parameter in updater.scales)
        for batch in map(self._with_noise, batches):
            measure = partial(self._measure, updater.step, batch, self.precision)
            random = torch.get_rng_state()
            loss = tally.add(measure()).sum() / examples
            if when and not math.isfinite(total := tally.sums["loss"].item()):
                torch.set_rng_state(random)  # so that dropout is as it was
                whose = f" of the step `{updater.step.name}`" * bool(updater.step.name)
                layer = first_bad_layer(self.model, measure)
                where = f"; the first bad layer is {layer}" if layer else ""
                raise diverged(f"the loss{whose} is {total} by {when}{where}")
            if not loss.requires_grad:
                raise Error("training", "the loss does not depend on any weight that is trained")
            torch.autograd.backward(loss)
        if self.stage.clip:
            nn.utils.clip_grad_norm_(list(updater.scales), self.stage.clip)
        updater.optimizer.step()
        updater.optimizer.zero_grad()

    def train_epoch(
        self,
        batches: Iterable[Batch],
        sizes: Sequence[int],
        rate: Callable[[int], float],
        advance: Callable[..., object],
        title: str,
    ) -> dict[str, float]:
        """`rate` gives the schedule's scale for each of the epoch's updates.

        A round has as many batches as the most repeated step needs, and the others take its last.
        """
        self.start_training()
        tallies, batches, count = (
            [Tally() for _ in self._updaters],
            iter(batches),
            self.stage.accumulate,
        )
        starts, longest = range(0, len(sizes), count), max(step.repeat for step in self.stage.steps)
        for update, start in enumerate(starts):
            group, left = list(itertools.islice(batches, count)), len(starts) - 1 - update
            check = self.device.type == "cpu" or left % 16 == 0  # it makes the CPU wait for a GPU
            when = f"update {update + 1} of {title}" * check
            for index, updater in enumerate(self._updaters):
                if left % longest < updater.step.repeat:
                    updater.set_rate(rate(update))
                    self.update(
                        group, sum(sizes[start : start + count]), tallies[index], index, when
                    )
            advance(1, *([f"loss {_figures(tallies)['loss']:.4g}"] if check else []))
        return _figures(tallies)

    @torch.no_grad()
    def evaluate(self, batches: Iterable[Batch]) -> dict[str, float]:
        """Always in float32, as the export is, and always with the same noise."""
        self.model.eval()
        tallies, generator = [Tally() for _ in self._updaters], torch.Generator(self.device)
        generator.manual_seed(0)
        for batch in batches:
            for step, tally in zip(self.stage.steps, tallies, strict=True):
                tally.add(self._measure(step, self._with_noise(batch, generator)))
        return _figures(tallies)
