"""One stage's optimiser, and its passes over the data."""

import inspect
import itertools
import traceback
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from .data import Error
from .hardware import choose_precision, is_out_of_memory
from .project import Batch, Measures, Stage


def _scales(model: nn.Module, stage: Stage) -> dict[nn.Parameter, float]:
    """What multiplies the rate of each weight that is trained. A tied one has several names."""
    names: dict[nn.Parameter, list[str]] = {}
    for name, parameter in model.named_parameters(remove_duplicate=False):
        names.setdefault(parameter, []).append(name)

    def holding(parameter: nn.Parameter, paths: Iterable[str]) -> list[str]:
        return [p for p in paths if any(name.startswith(f"{p}.") for name in names[parameter])]

    scales = {}
    for parameter in names:
        if not holding(parameter, stage.freeze):
            innermost = max(holding(parameter, stage.lr_scale), key=len, default="")
            scales[parameter] = stage.lr_scale.get(innermost, 1.0)
    return scales


def _failure(error: Exception, batch: Batch) -> Error:
    """Names the line of model.py or train.py, in place of a traceback through PyTorch."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).name in ("model.py", "train.py")]
    place = f"{own[-1].filename}, line {own[-1].lineno}," if own else "the network"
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


class Learner:
    def __init__(self, model: nn.Module, stage: Stage, device: torch.device) -> None:
        self.model, self.stage, self.device = model, stage, device
        self.precision = choose_precision(stage.precision, device)
        scales = _scales(model, stage)
        if not scales:
            raise Error("training", "every weight is frozen, or the network has none to train")
        groups: dict[float, list[nn.Parameter]] = {}
        for parameter in model.parameters():
            parameter.requires_grad_(parameter in scales)
            if parameter in scales:
                groups.setdefault(scales[parameter], []).append(parameter)
        fused = {"fused": True} if "fused" in inspect.signature(stage.optimizer).parameters else {}
        self.optimizer = stage.optimizer([{"params": group} for group in groups.values()], **fused)
        self._rates = [self.optimizer.defaults["lr"] * scale for scale in groups]

    def set_rate(self, scale: float) -> None:
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * scale

    def start_training(self) -> None:
        self.model.train()
        for path in self.stage.freeze:  # no dropout, and batch norm keeps its statistics
            self.model.get_submodule(path).eval()

    def _measure(self, batch: Batch) -> Measures:
        try:
            return self.stage.measure(self.model, batch)
        except (RuntimeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise _failure(error, batch) from error

    def update(self, batches: Iterable[Batch], examples: int, tally: Tally) -> None:
        """One step of the optimiser, on the mean loss of `examples` rows in these batches."""
        for batch in batches:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
                measures = self._measure(batch)
            loss = tally.add(measures).sum() / examples
            if not loss.requires_grad:
                raise Error("training", "the loss does not depend on any weight that is trained")
            torch.autograd.backward(loss)
        if self.stage.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.stage.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def train_epoch(
        self,
        batches: Iterable[Batch],
        sizes: Sequence[int],
        rate: Callable[[int], float],
        after_update: Callable[[int, Tally], None],
    ) -> dict[str, float]:
        """`rate` gives the schedule's scale for each of the epoch's updates."""
        self.start_training()
        tally, batches, count = Tally(), iter(batches), self.stage.accumulate
        for update, start in enumerate(range(0, len(sizes), count)):
            self.set_rate(rate(update))
            self.update(itertools.islice(batches, count), sum(sizes[start : start + count]), tally)
            after_update(update, tally)
        return tally.means()

    @torch.no_grad()
    def evaluate(self, batches: Iterable[Batch]) -> dict[str, float]:
        """Always in float32, as the export is."""
        self.model.eval()
        tally = Tally()
        for batch in batches:
            tally.add(self._measure(batch))
        return tally.means()
