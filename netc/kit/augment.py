"""Augmentation of whole batches of [N, H, W, C] pixels. A mask moves with its image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from .data import Error, Image, Picture
from .loading import send

type Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Chance:
    """Draws numbers for all `count` rows of a batch, and gives those of the rows in `part`.

    They are drawn on the host, so a seed gives the same batches on every device.
    """

    random: np.random.Generator
    count: int
    part: slice
    device: torch.device

    def uniform(self, *shape: int) -> Tensor:
        return self._given(self.random.random((self.count, *shape), np.float32))

    def normal(self, *shape: int) -> Tensor:
        return self._given(self.random.standard_normal((self.count, *shape), np.float32))

    def below(self, limit: int, *shape: int) -> Tensor:
        return self._given(self.random.integers(limit, size=(self.count, *shape), dtype=np.uint8))

    def _given(self, drawn: NDArray[Any]) -> Tensor:
        return send(drawn[self.part], self.device)


type Apply = Callable[[Batch, Chance], Batch]


class Augmentation:
    def prepare(self, pictures: Sequence[Picture], sample: Callable[[], Batch]) -> Apply:
        """`sample` gives some of the training images, for those that learn from them."""
        raise NotImplementedError


@dataclass(frozen=True)
class Crop(Augmentation):
    """A crop at a random place in the resized image, after `pad` black pixels on each side."""

    pad: int = 0

    def prepare(self, pictures: Sequence[Picture], sample: Callable[[], Batch]) -> Apply:
        if not self.pad and all(field.uncropped() == field for field in pictures):
            hint = "give the image a `resize` larger than its shape, or write `crop: {pad: 4}`"
            raise Error("bad-option", "`crop` has no room to move in", hint)

        def crop(batch: Batch, chance: Chance) -> Batch:
            places = chance.uniform(2)
            cut = {}
            for field in pictures:
                pixels, (height, width) = batch[field.name], field.size
                if self.pad:
                    pad = self.pad * height // pictures[0].size[0]
                    pixels = F.pad(pixels, (0, 0) * (pixels.dim() - 3) + (pad,) * 4)
                cut[field.name] = _windows(pixels, places, height, width)
            return batch | cut

        return crop


@dataclass(frozen=True)
class Mirror(Augmentation):
    """Left and right change places in half of the examples."""

    def prepare(self, pictures: Sequence[Picture], sample: Callable[[], Batch]) -> Apply:
        def mirror(batch: Batch, chance: Chance) -> Batch:
            chosen = chance.uniform() < 0.5
            return batch | {field.name: _mirrored(batch[field.name], chosen) for field in pictures}

        return mirror


@dataclass(frozen=True)
class PcaColour(Augmentation):
    """Adds to each image its colours' principal components, times eigenvalue times N(0, `std`)."""

    std: float = 0.1

    def prepare(self, pictures: Sequence[Picture], sample: Callable[[], Batch]) -> Apply:
        images, shifts = sample(), {}
        for field in pictures:
            if isinstance(field, Image) and field.shape[0] == 3 and not field.target:
                colours = images[field.name].reshape(-1, 3).cpu()
                colours = colours[:: len(colours) // 1_000_000 + 1].double() / 255
                values, vectors = torch.linalg.eigh(colours.T.cov(correction=0))
                components = (255 * self.std * vectors * values).T.float()
                shifts[field.name] = components.to(images[field.name].device)

        def shift(batch: Batch, chance: Chance) -> Batch:
            for name, components in shifts.items():
                pixels = batch[name]
                # Not a matrix product, whose rounding may depend on the number of rows.
                drawn = (chance.normal(1, 1, 3, 1) * components).sum(-2)
                # Spread along a row first: broadcasting three values at a time is slow.
                drawn = drawn.repeat(1, 1, pixels.shape[2], 1)
                batch = batch | {name: pixels + drawn}
            return batch

        return shift


def dither(batch: Batch, names: Sequence[str], chance: Chance) -> Batch:
    """Each pixel of those images becomes white as often as its grey says, and otherwise black."""
    white = {name: chance.below(255, *batch[name].shape[1:]) < batch[name] for name in names}
    return batch | {name: pixels.to(torch.uint8) * 255 for name, pixels in white.items()}


def forget(batch: Batch, names: Sequence[str], chance: Chance) -> Batch:
    """One in 32 of those classes becomes <unk>, so that the network learns to do without it."""
    return batch | {name: batch[name] * (chance.below(32) > 0) for name in names}


def _windows(pixels: Tensor, places: Tensor, height: int, width: int) -> Tensor:
    """From each image, the window at its place, which is two numbers from 0 up to 1."""
    every = pixels.unfold(1, height, 1).unfold(2, width, 1).movedim((-2, -1), (3, 4))  # a view
    tops, lefts = ((places[:, axis] * every.shape[axis + 1]).long() for axis in (0, 1))
    rows = torch.arange(len(pixels), device=pixels.device)
    if pixels.is_cpu:  # NumPy copies whole lines, and PyTorch one number at a time
        return torch.from_numpy(every.numpy()[rows.numpy(), tops.numpy(), lefts.numpy()])
    return every[rows, tops, lefts].contiguous()


def _mirrored(pixels: Tensor, chosen: Tensor) -> Tensor:
    if pixels.is_cpu:  # flips only the chosen, which a GPU would have to stop and count
        array, rows = pixels.numpy().copy(), chosen.numpy()
        array[rows] = torch.from_numpy(array[rows]).flip(2).numpy()
        return torch.from_numpy(array)
    return torch.where(chosen.view(-1, *[1] * (pixels.dim() - 1)), pixels.flip(2), pixels)
