"""What tower.py calls to move values between towers. Each tower is one process, in rank order.

A value is either in parts, split along its channels, or whole in every tower. A whole value has
its whole gradient in every tower too, so layers that are not split stay alike without any message.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


def _swap(outgoing: Mapping[int, Tensor], sources: Sequence[int], like: Tensor) -> list[Tensor]:
    """Send each tower its tensor, and return what each of `sources` sends to this one."""
    rank = dist.get_rank()
    incoming = {tower: like.new_zeros(like.shape) for tower in sources if tower != rank}
    messages = [
        *(dist.P2POp(dist.isend, x.contiguous(), t) for t, x in outgoing.items() if t != rank),
        *(dist.P2POp(dist.irecv, x, tower) for tower, x in incoming.items()),
    ]
    for request in dist.batch_isend_irecv(messages) if messages else ():
        request.wait()
    return [outgoing[rank] if tower == rank else incoming[tower] for tower in sources]


def _from_all(x: Tensor) -> list[Tensor]:
    towers = range(dist.get_world_size())
    return _swap(dict.fromkeys(towers, x), towers, x)


def _own(x: Tensor, dim: int = -1) -> Tensor:
    return x.chunk(dist.get_world_size(), dim)[dist.get_rank()]


# These take the channels last: that is how images lie in memory, so they are sent as they are.


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        return torch.cat(_from_all(part), -1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _own(grad)


class _OwnPart(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: Tensor) -> Tensor:
        return _own(whole).clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.cat(_from_all(grad), -1)


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: Tensor) -> Tensor:
        return whole.view_as(whole)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return torch.stack(_from_all(grad)).sum(0)  # in one order, so all towers round alike


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor, reads: Sequence[Sequence[int]]) -> Tensor:
        rank = dist.get_rank()
        ctx.row, ctx.readers = reads[rank], [t for t, row in enumerate(reads) if rank in row]
        return torch.cat(_swap(dict.fromkeys(ctx.readers, part), ctx.row, part), -1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        parts = grad.chunk(len(ctx.row), -1)
        returned = _swap(dict(zip(ctx.row, parts, strict=True)), ctx.readers, parts[0])
        first, *others = returned or [torch.zeros_like(parts[0])]
        return sum(others, first), None


def gather(part: Tensor, dim: int) -> Tensor:
    """The whole value, for layers that every tower runs alike."""
    whole: Tensor = _Gather.apply(part.movedim(dim, -1))
    return whole.movedim(-1, dim)


def own_part(whole: Tensor, dim: int) -> Tensor:
    """This tower's channels of a whole value."""
    part: Tensor = _OwnPart.apply(whole.movedim(dim, -1))
    return part.movedim(-1, dim)


def shared(whole: Tensor) -> Tensor:
    """A whole value that each tower's part of a layer reads, so that their gradients add up."""
    result: Tensor = _Shared.apply(whole)
    return result


def read_towers(part: Tensor, dim: int, reads: Sequence[Sequence[int]] | None = None) -> Tensor:
    """The channels of the towers in this tower's row of `reads`; by default, of all."""
    count = dist.get_world_size()
    read: Tensor = _Read.apply(part.movedim(dim, -1), reads or [range(count)] * count)
    return read.movedim(-1, dim)


def part_dropout(part: Tensor, rate: float, training: bool, dim: int) -> Tensor:
    """Every tower draws the mask of the whole value and uses its own part of it.

    So the parts are independent, while the towers' generators stay in step for whole values.
    """
    if not training or not rate:
        return part
    shape = list(part.shape)
    shape[dim] *= dist.get_world_size()
    mask = F.dropout(torch.ones(shape, device=part.device), rate)
    return (part * _own(mask, dim)).to(part.dtype)


class PartDropout(nn.Module):
    def __init__(self, rate: float, dim: int) -> None:
        super().__init__()
        self.rate, self.dim = rate, dim

    def forward(self, x: Tensor) -> Tensor:
        return part_dropout(x, self.rate, self.training, self.dim)


class OwnLayer(nn.ModuleList):
    """A layer for each tower. Those of the others keep their weights' names, and no numbers."""

    def __init__(self, layers: list[nn.Module]) -> None:
        super().__init__(layers)
        self.others = [layer for tower, layer in enumerate(layers) if tower != dist.get_rank()]
        for layer in self.others:
            for name, weight in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(weight.new_empty(0, *weight.shape[1:])))

    def forward(self, x: Tensor) -> Tensor:
        # This zero gives the empty weights gradients, so all towers have the same optimiser state.
        zero = sum(weight.sum() for layer in self.others for weight in layer.parameters())
        y: Tensor = self[dist.get_rank()](x)
        return y + zero
