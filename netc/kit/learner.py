"""One stage's optimiser, and its passes over the data."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from .data import Error
from .hardware import choose_precision
from .project import Batch, Measures, Stage


def _inside(name: str, path: str) -> bool:
    return name.startswith(f"{path}.")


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
        named = list(model.named_parameters(remove_duplicate=False))
        frozen = {p for name, p in named if any(_inside(name, path) for path in stage.freeze)}
        groups: dict[float, list[nn.Parameter]] = {}
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(parameter not in frozen)
            if parameter.requires_grad:
                paths = [path for path in stage.lr_scale if _inside(name, path)]
                scale = stage.lr_scale[max(paths, key=len)] if paths else 1.0
                groups.setdefault(scale, []).append(parameter)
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

    def update(self, batches: Iterable[Batch], examples: int, tally: Tally) -> None:
        """One step of the optimiser, on the mean loss of `examples` rows in these batches."""
        for batch in batches:
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
                measures = self.stage.measure(self.model, batch)
            loss = tally.add(measures).sum() / examples
            if not loss.requires_grad:
                raise Error("training", "the loss does not depend on any weight that is trained")
            loss.backward()  # type: ignore[no-untyped-call]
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
            tally.add(self.stage.measure(self.model, batch))
        return tally.means()
