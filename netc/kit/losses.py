"""Reading each batch's loss before it can spoil a weight, without making a GPU idle."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_BEHIND = 2  # batches that the device may have yet to finish


def can_read_late(device: torch.device, optimizers: Sequence[torch.optim.Optimizer]) -> bool:
    """Only a fused optimiser can be held back from the device itself."""
    return device.type == "cuda" and all(one.defaults.get("fused") for one in optimizers)


class LossReader[Source]:
    """Calls `read` with each loss as a number, and with what it came from."""

    def __init__(
        self,
        device: torch.device,
        optimizers: Sequence[torch.optim.Optimizer],
        read: Callable[[float, Source], None],
    ) -> None:
        self._read, self._late = read, can_read_late(device, optimizers)
        self._unread: deque[tuple[Tensor, Any, Source]] = deque()
        self._event = torch.get_device_module(device).Event
        self._spoiled = torch.zeros((), device=device)
        for optimizer in optimizers if self._late else ():
            vars(optimizer)["found_inf"] = self._spoiled  # as GradScaler skips a step

    def add(self, loss: Tensor, source: Source) -> None:
        if not self._late:
            self._read(loss.item(), source)
            return
        self._spoiled.masked_fill_(~loss.isfinite(), 1)
        copy, copied = loss.to("cpu", non_blocking=True), self._event()
        copied.record()
        self._unread.append((copy, copied, source))
        self.catch_up(_BEHIND)

    def catch_up(self, behind: int = 0) -> None:
        while len(self._unread) > behind:
            copy, copied, source = self._unread.popleft()
            copied.synchronize()
            self._read(copy.item(), source)
