"""Augmentation of whole batches of [N, H, W, C] pixels. A mask moves with its image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .data import Error, Image, Picture

Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Chance:
    """Draws numbers for all `count` rows of a batch, and gives those of the rows in `part`."""

    random: np.random.Generator
    count: int
    part: slice

    def uniform(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.random.random((self.count, *shape), np.float32)[self.part])

    def normal(self, *shape: int) -> Tensor:
        drawn = self.random.standard_normal((self.count, *shape), np.float32)
        return torch.from_numpy(drawn[self.part])


Apply = Callable[[Batch, Chance], Batch]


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
                room = torch.tensor([pixels.shape[1] - height + 1, pixels.shape[2] - width + 1])
                corners = (places * room).long().minimum(room - 1).tolist()
                cut[field.name] = torch.stack(
                    [
                        row[y : y + height, x : x + width]
                        for row, (y, x) in zip(pixels, corners, strict=True)
                    ]
                )
            return batch | cut

        return crop


@dataclass(frozen=True)
class Mirror(Augmentation):
    """Left and right change places in half of the examples."""

    def prepare(self, pictures: Sequence[Picture], sample: Callable[[], Batch]) -> Apply:
        def mirror(batch: Batch, chance: Chance) -> Batch:
            chosen = (chance.uniform() < 0.5).nonzero().flatten()
            for field in pictures:
                pixels = batch[field.name]
                rows = chosen.to(pixels.device)
                batch = batch | {field.name: pixels.index_copy(0, rows, pixels[rows].flip(2))}
            return batch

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
                shifts[field.name] = (255 * self.std * vectors * values).T.float()

        def shift(batch: Batch, chance: Chance) -> Batch:
            for name, components in shifts.items():
                pixels = batch[name]
                drawn = chance.normal(1, 1, 3) @ components
                # Spread along a row first: broadcasting three values at a time is slow.
                drawn = drawn.to(pixels.device).repeat(1, 1, pixels.shape[2], 1)
                batch = batch | {name: pixels + drawn}
            return batch

        return shift
