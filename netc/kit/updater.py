"""One step of a stage: its loss, the weights that it trains, and their optimiser."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .capturing import Captured, Passes, Recorder
from .data import Error
from .layout import Layout
from .project import Batch, Measures, Stage, Step
from .speedups import Speedups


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


class Loss(nn.Module):
    """A step's `measure` as a `forward`, which is the only method that wrappers of modules see."""

    def __init__(
        self, model: nn.Module, measure: Callable[[Any, Batch], Measures], autocast: str | None
    ) -> None:
        super().__init__()
        self.model, self.measure, self.autocast = model, measure, autocast
        self.compiled = functools.cache(lambda: torch.compile(self._measured, dynamic=False))

    def forward(self, batch: Batch, compiled: bool = False) -> tuple[Tensor, Measures]:
        return (self.compiled() if compiled else self._measured)(batch)

    def _measured(self, batch: Batch) -> tuple[Tensor, Measures]:
        """The sum of all the examples' losses, and the figures without their gradients."""
        if self.autocast:
            with torch.autocast(self.autocast, torch.bfloat16):
                losses, metrics = self.measure(self.model, batch)
        else:
            losses, metrics = self.measure(self.model, batch)
        first, *others = [values.sum() for values in losses.values()]
        return sum(others, first), Measures(
            {name: values.detach() for name, values in losses.items()},
            {name: values.detach() for name, values in metrics.items()},
        )


class Updater:
    def __init__(
        self, model: nn.Module, stage: Stage, step: Step, layout: Layout, speedups: Speedups
    ) -> None:
        scales = _scales(model, stage, step)
        if not scales:
            raise Error("training", "every weight is frozen, or the network has none to train")
        self.step, self._clip, self._layout = step, stage.clip, layout
        self._trained = {name: p for name, p in model.named_parameters() if p in scales}
        self._held = [parameter for parameter in model.parameters() if parameter not in scales]
        groups: dict[float, list[nn.Parameter]] = {}
        for parameter, scale in scales.items():
            groups.setdefault(scale, []).append(parameter)
        make = step.optimizer or stage.optimizer
        fusing = speedups.has("fused") and "fused" in inspect.signature(make).parameters
        fused = {"fused": True} if fusing else {}
        self.optimizer = make([{"params": group} for group in groups.values()], **fused)
        self._rates = [self.optimizer.defaults["lr"] * scale for scale in groups]
        self.loss = Loss(model, step.measure, layout.device.type if speedups.has("bf16") else None)
        self.take_turn()  # a replica exchanges the gradients of the weights that need one now
        self.replica = layout.replicate(self.loss)
        self._full = stage.batch
        self._on_full: Passes = functools.partial(self._passes, compiled=speedups.has("compile"))
        if speedups.has("cuda-graphs"):
            self._on_full = Captured(self._on_full, list(self._trained.values()), Recorder())

    def take_turn(self) -> None:
        """From now on, gradients are computed for this step's weights alone."""
        for parameter in self._trained.values():
            parameter.requires_grad = True
        for parameter in self._held:
            parameter.requires_grad = False

    def both_passes(self, batch: Batch, weight: Tensor, rows: int) -> tuple[Tensor, Measures]:
        """Adds `weight` times the gradients of the batch's summed loss. Nothing here waits.

        An epoch's odd last batch would have to be compiled and recorded anew, so it is not.
        """
        return self._on_full(batch, weight) if rows == self._full else self._passes(batch, weight)

    def _passes(
        self, batch: Batch, weight: Tensor, compiled: bool = False
    ) -> tuple[Tensor, Measures]:
        loss, measures = self.replica(batch, compiled)
        if not loss.requires_grad:
            raise Error("training", "the loss does not depend on any weight that is trained")
        torch.autograd.backward(loss, weight)
        return loss.detach(), measures

    def _gradients(self) -> dict[str, Tensor]:
        return {name: p.grad for name, p in self._trained.items() if p.grad is not None}

    def layer_norms(self) -> dict[str, Tensor]:
        """Of the gradients that have been gathered."""
        layers: dict[str, dict[str, Tensor]] = {}
        for name, gradient in self._gradients().items():
            layers.setdefault(name.rpartition(".")[0] or name, {})[name] = gradient
        return {layer: self._layout.gradient_norm(found) for layer, found in layers.items()}

    def descend(self, scale: float) -> None:
        """Along the gradients that have been gathered, at `scale` times the optimiser's rate."""
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * scale
        if self._clip:
            norm = self._layout.gradient_norm(self._gradients())
            nn.utils.clip_grads_with_norm_(self._trained.values(), self._clip, norm)
        self.optimizer.step()
        for parameter in self._trained.values():
            parameter.grad = None
