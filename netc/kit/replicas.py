"""Data parallelism: each process has the whole network, and a share of each batch."""

import functools
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel

from .layout import Processes


def _summed(tensor: Tensor) -> Tensor:
    total = tensor.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


class _Sum(torch.autograd.Function):
    """Over the processes. Each one's loss depends on every term, so gradients are summed too."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        return _summed(tensor)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _summed(gradient)


def shared_batch_norm(norm: _BatchNorm, x: Tensor) -> Tensor:
    """Training's batch norm, over the rows of all processes. SyncBatchNorm needs a GPU."""
    dims, column = [0, *range(2, x.ndim)], [-1, *[1] * (x.ndim - 2)]
    exact, own = x.float(), x.numel() // x.shape[1]
    centre = (exact.detach().sum(dims) / max(own, 1)).double()
    centred = exact - centre.float().view(column)  # so that the squares lose no precision
    first, second = centred.sum(dims).double(), centred.square().sum(dims).double()
    moments = [first + own * centre, second + centre * (2 * first + own * centre)]
    count, total, squares = _Sum.apply(torch.stack([torch.full_like(centre, own), *moments]))
    mean = total / count
    variance = (squares / count - mean.square()).clamp(min=0)
    if norm.running_mean is not None and norm.running_var is not None:
        with torch.no_grad():
            seen = norm.get_buffer("num_batches_tracked").add_(1)
            rate = 1 / seen.item() if norm.momentum is None else norm.momentum
            norm.running_mean.lerp_(mean.float(), rate)
            norm.running_var.lerp_((variance * count / (count - 1)).float(), rate)
    scale = (variance + norm.eps).rsqrt() * (norm.weight if norm.affine else 1)
    shift = (centre - mean) * scale + (norm.bias if norm.affine else 0)
    return torch.addcmul(shift.float().view(column), centred, scale.float().view(column)).to(
        x.dtype
    )


class DataParallel(Processes):
    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.share = (self.rank, self.count)
        self._split = False  # whether the batch that is passing is split over the processes

    def describe(self) -> str:
        return f"in {self.count} processes {super().describe()}"

    def place(self, model: nn.Module) -> nn.Module:
        for module in model.modules():
            if isinstance(module, _BatchNorm):
                vars(module)["forward"] = functools.partial(self._normalise, module)
        return super().place(model)

    def _normalise(self, norm: _BatchNorm, x: Tensor) -> Tensor:
        if norm.training and self._split:
            return shared_batch_norm(norm, x)
        return type(norm).forward(norm, x)

    def replicate(self, loss: nn.Module) -> Callable[..., Any]:
        # Weights and buffers start equal and stay so. A weight that the loss does not reach must
        # get no gradient, as in one process, or decay would move it.
        with warnings.catch_warnings():  # older releases lack the name that newer ones suggest
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
            return DistributedDataParallel(
                loss, broadcast_buffers=False, init_sync=False, find_unused_parameters=True
            )

    @contextmanager
    def passing(self, loss: Callable[..., Any], rows: int, last: bool) -> Iterator[None]:
        assert isinstance(loss, DistributedDataParallel)
        self._split = self.splits(rows)
        try:
            with nullcontext() if last else loss.no_sync():
                yield
        finally:
            self._split = False

    def total(self, figure: Tensor) -> Tensor:
        return _summed(figure)
