"""The grid of images that a run saves after each epoch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from . import data
from .feeding import StageFeed
from .project import Samples

_COUNT, _DECODED_COUNT = 64, 16


def decoded(model: nn.Module, samples: Samples, arguments: list[Tensor], levels: int) -> Tensor:
    """Draws every pixel anew from the same noise, until none changes. As each depends only on those
    before it, that gives what drawing them in turn would, in far fewer passes."""
    place = samples.inputs.index(samples.image)
    image = arguments[place] = torch.zeros_like(arguments[place])
    gumbel = np.random.default_rng(0).gumbel(size=(*image.shape, levels))
    noise = torch.from_numpy(gumbel).float().to(image.device)
    for _ in range(image[0].numel()):
        logits = getattr(model, samples.method)(*arguments).movedim(1, 3).reshape(*image.shape, -1)
        if logits.shape[4] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], 4)
        drawn = ((logits + noise).argmax(4) * 255 // (levels - 1)).to(image.dtype)
        if torch.equal(drawn, image):
            break
        image.copy_(drawn)
    return image


@torch.no_grad()
def draw_samples(model: nn.Module, samples: Samples, feed: StageFeed) -> NDArray[np.uint8]:
    """From the same rows and the same noise each time, so that epochs can be compared."""
    model.eval()
    batch = feed.fixed_batch(_DECODED_COUNT if samples.decoded else _COUNT)
    random, count = np.random.default_rng(0), len(batch[samples.image])
    arguments = [
        batch[x]
        if isinstance(x, str)
        else torch.from_numpy(x.draw(random, count)).to(feed.feed.device)
        for x in samples.inputs
    ]
    field = next(field for field in feed.feed.fields if field.name == samples.image)
    assert isinstance(field, data.Image)
    if samples.decoded:
        pixels = decoded(model, samples, arguments, field.levels or 256).cpu().numpy()
    else:
        outputs = getattr(model, samples.method)(*arguments)
        values = outputs[samples.output] if isinstance(outputs, tuple) else outputs
        pixels = field.greys(values.cpu().numpy(), samples.logits)
    return data.grid(pixels)
