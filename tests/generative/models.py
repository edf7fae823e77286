"""Tiny models of pixels, and a sampler that is written the slow and obvious way."""

import numpy as np
import torch

from tests.support import Compiled

HEIGHT, WIDTH = 4, 3
LABEL = {"type": "class", "classes": 3}


def masked(filters, kernel, mask="B", **options):
    return {"maskedconv": {"filters": filters, "kernel": kernel, "mask": mask, **options}}


def pixel_model(*middle, colours=1, levels=2, size=(HEIGHT, WIDTH), logits=None, **inputs):
    """Mask A, the `middle` layers, and a logit for each level."""
    image = {"type": "image", "shape": [colours, *size], "levels": levels, "mean": 128, "std": 64}
    logits = logits or colours * (1 if levels == 2 else levels)
    first = masked(6, 3, "A", name="first", act="tanh", **{"from": "image"})
    return {
        "name": "Net",
        "inputs": {"image": image, **inputs},
        "defaults": {
            op: {"colours": colours} for op in ("maskedconv", "row_lstm", "diagonal_lstm")
        },
        "layers": [first, *middle, masked(logits, 1, name="logits", predicts="image")],
    }


def sampler(document, device="cpu", **search):
    entries = {"sample": {"generate": "image", **search}}
    return Compiled(document | {"entries": entries}, device=device)


def conditioned(*layers):
    """Adds what these layers make of the class to the first layer's result."""
    return [
        {"one_hot": {"from": "label"}},
        *layers,
        {"add": {"from": ["first", "condition"], "broadcast": True, "act": "tanh"}},
    ]


CONVOLUTIONS = [masked(6, 3, name="second", act="tanh"), {"add": {"from": ["first", "second"]}}]
EVERYWHERE = conditioned({"dense": 6}, {"reshape": {"name": "condition", "shape": [6, 1, 1]}})
BY_PLACE = conditioned(
    {"dense": 6 * HEIGHT * WIDTH}, {"reshape": {"name": "condition", "shape": [6, HEIGHT, WIDTH]}}
)
MODELS = {
    "binary": pixel_model(*CONVOLUTIONS),
    "two logits": pixel_model(logits=2),
    "grey": pixel_model(masked(6, 7, act="tanh"), levels=8),
    "dilated": pixel_model(masked(6, 3, dilation=2), masked(6, 5, dilation=3), levels=4),
    "colour": pixel_model(*CONVOLUTIONS, colours=3, levels=256),
    "binary colour": pixel_model({"row_lstm": 3}, colours=3),
    "row": pixel_model({"row_lstm": 4}, {"row_lstm": {"size": 2, "kernel": 5}}, levels=4),
    "one column": pixel_model({"row_lstm": {"size": 2, "kernel": 5}}, size=(5, 1), levels=4),
    "diagonal": pixel_model({"diagonal_lstm": 4}, levels=4),
    "diagonal colour": pixel_model({"diagonal_lstm": 3}, {"diagonal_lstm": 6}, colours=3),
    "diagonal column": pixel_model({"diagonal_lstm": 2}, size=(5, 1), levels=4),
    "class": pixel_model(*EVERYWHERE, *CONVOLUTIONS[:1], levels=4, label=LABEL),
    "class by place": pixel_model(*BY_PLACE, levels=4, label=LABEL),
}


@torch.no_grad()
def draw(model, noise, levels, choose, others=(), prompt=None, kept=0):
    """Reruns the network for each colour of each pixel. Gives the images and log-likelihoods."""
    count, height, width, colours = noise.shape[:4]
    image, total = torch.zeros(noise.shape[:4], dtype=torch.uint8), np.zeros(count)
    for y, x, colour in np.ndindex(height, width, colours):
        logits = model(image, *others)[:, :, y, x].reshape(count, colours, -1)[:, colour].double()
        if logits.shape[1] == 1:
            logits = torch.cat([torch.zeros_like(logits), logits], 1)
        scores = logits.log_softmax(1).numpy()
        level = choose(scores, noise[:, y, x, colour])
        if prompt is not None:
            given = prompt[:, y, x, colour].astype(int) * levels // 256
            level = np.where(y * width + x < kept, given, level)
        image[:, y, x, colour] = torch.from_numpy(level * 255 // (levels - 1))
        total += scores[np.arange(count), level]
    return image.numpy(), total


def by_cumulative_share(scores, noise, temperature=1.0):
    odds = np.exp(scores / temperature)
    return (odds.cumsum(1) > noise[:, None] * odds.sum(1, keepdims=True)).argmax(1)
