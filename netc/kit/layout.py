"""How a run is laid out over processes. The trainer asks its layout for all that depends on them.

Every process makes the same calls in the same order, so any method may talk to the others.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn

from . import hardware
from .data import Error


class Layout:
    """One process, which has the whole network and the whole of each batch."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.rank, self.count = 0, 1  # this process, and how many there are
        self.share = (0, 1)  # which part of each batch this process takes, and of how many

    @property
    def leader(self) -> bool:
        """Whether this is the process that prints, and that reads and writes the run's files."""
        return self.rank == 0

    def splits(self, rows: int) -> bool:
        """A training batch that lacks a row for some share goes whole to every process."""
        return rows >= self.share[1]

    def describe(self) -> str:
        return f"on {self.device.type}"

    def place(self, model: nn.Module) -> nn.Module:
        """From the whole network on the CPU, with its weights, to what this process trains."""
        return hardware.place(model, self.device)

    def whole(self, name: str, tensor: Tensor) -> Tensor:
        """As a checkpoint holds it: the weight or buffer `name`, or its optimiser state."""
        return tensor

    def local(self, name: str, tensor: Tensor) -> Tensor:
        """This process's part of what `whole` gives."""
        return tensor

    def gradient_norm(self, gradients: Mapping[str, Tensor]) -> Tensor:
        """Of the whole gradients of these weights together."""
        return nn.utils.get_total_norm(list(gradients.values()))

    def replicate(self, loss: nn.Module) -> Callable[..., Any]:
        """Have the backward pass of `loss` average the gradients of the shares."""
        return loss

    def passing(
        self, loss: Callable[..., Any], rows: int, last: bool
    ) -> AbstractContextManager[Any]:
        """Around both passes over a batch of `rows` in all, which may be its update's `last`."""
        return nullcontext()

    def total(self, figure: Tensor) -> Tensor:
        """The sum over the shares of a batch."""
        return figure

    def agree(self, *wishes: bool) -> tuple[bool, ...]:
        """For each, whether any process has it."""
        return wishes

    def gather[T](self, value: T) -> list[T]:
        """Every process's, by rank."""
        return [value]

    def lead[T](self, job: Callable[[], T]) -> T:
        """Only the leader does the job. All get its result, or its error."""
        return job()


class Processes(Layout):
    """One of the processes of torch.distributed's default group, which must have been started."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.rank, self.count = dist.get_rank(), dist.get_world_size()

    def agree(self, *wishes: bool) -> tuple[bool, ...]:
        votes = torch.tensor(wishes, dtype=torch.int32)  # on the CPU, so that no GPU is waited for
        dist.all_reduce(votes)
        return tuple(map(bool, votes.tolist()))

    def gather[T](self, value: T) -> list[T]:
        values = [value] * self.count
        dist.all_gather_object(values, value)
        return values

    def lead[T](self, job: Callable[[], T]) -> T:
        outcome: list[object] = [None]
        if self.leader:
            try:
                outcome = [job()]
            except (Error, OSError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], Error | OSError):
            raise outcome[0]
        return cast(T, outcome[0])
