"""Getting rows onto the device without making it wait."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from . import data

type Rows = NDArray[np.int64]
type Tensors = dict[str, Tensor]

SMALL = 256 << 20  # bytes of a split that are simply kept in the host's memory
_GPU_SHARE = 0.1  # of a GPU's memory, for one split
_CHUNK = 256  # rows


def send(array: NDArray[Any], device: torch.device) -> Tensor:
    """Queues the copy to a GPU. From memory that is not pinned, the host would wait for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _room(device: torch.device) -> float:
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        return min(_GPU_SHARE * total, free / 4)
    return SMALL


def _overlapped(batches: Iterator[data.Arrays], device: torch.device) -> Iterator[Tensors]:
    """A thread pins each batch, and a stream of its own copies it during the step before."""
    copying = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]

    def pin(arrays: data.Arrays) -> Tensors:
        with torch.cuda.device(copying.device):  # a new thread starts on the first GPU
            return {name: torch.from_numpy(array).pin_memory() for name, array in arrays.items()}

    def copy(pinned: Tensors) -> Tensors:
        with torch.cuda.stream(copying):
            return {name: tensor.to(device, non_blocking=True) for name, tensor in pinned.items()}

    copies = map(copy, data.ahead(pin, batches, threads=1, depth=1))
    following = next(copies, None)
    while (batch := following) is not None:
        computing = torch.cuda.current_stream(device)
        computing.wait_stream(copying)  # before the next copy is queued, so not for that one
        for tensor in batch.values():
            tensor.record_stream(computing)  # its memory is not reused until the step is done
        following = next(copies, None)
        yield batch


class Loader:
    """A split's batches on a device. A small split of fixed shapes is moved there once."""

    def __init__(self, examples: data.Examples, device: torch.device) -> None:
        self.examples, self.device = examples, device
        self.resident: Tensors = {}
        if examples.ragged or examples.undecoded:
            return
        first, count = next(self._arrays([examples.rows[:1]])), len(examples.table)
        if count * sum(array.nbytes for array in first.values()) > _room(device):
            return
        for name, array in first.items():
            self.resident[name] = send(array, device).new_empty(count, *array.shape[1:])
        for rows, arrays in examples.in_order(_CHUNK):
            for name, array in arrays.items():
                self.resident[name][send(rows, device)] = send(array, device)

    def batches(self, groups: Sequence[Rows]) -> Iterator[Tensors]:
        """A group with no rows gives tensors with none."""
        filled = [rows if len(rows) else self.examples.rows[:1] for rows in groups]
        for rows, batch in zip(groups, self._tensors(filled), strict=True):
            yield batch if len(rows) else {name: tensor[:0] for name, tensor in batch.items()}

    def _tensors(self, groups: Sequence[Rows]) -> Iterator[Tensors]:
        if self.resident:
            for rows in groups:
                index = send(rows, self.device)
                yield {name: whole.index_select(0, index) for name, whole in self.resident.items()}
        elif self.device.type == "cuda":
            yield from _overlapped(self._arrays(groups), self.device)
        else:
            for arrays in self._arrays(groups):
                yield {name: send(array, self.device) for name, array in arrays.items()}

    def _arrays(self, groups: Sequence[Rows]) -> Iterator[data.Arrays]:
        try:
            yield from (arrays for _, arrays in self.examples.batches(groups))
        except data.Error as error:
            if error.code != "bad-image":
                raise
            message = f"an image that was there when training began cannot be read: {error.message}"
            hint = "put it back, or leave it out; --resume then goes on from the last checkpoint"
            raise data.Error("bad-image", message, hint) from None
