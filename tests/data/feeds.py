"""Folders of images on their way to training."""

from types import SimpleNamespace

import numpy as np
import PIL.Image
import torch

from netc.kit.feeding import Feed, StageFeed
from netc_runtime import data

from .samples import IMAGE, LABEL


def noisy(path, seed, side=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    PIL.Image.fromarray(pixels).save(path)


def photos(folder, count=12, side=4):
    """BMP files, so that all have one size."""
    for index in range(count):
        noisy(folder / "ab"[index % 2] / f"{index:02}.bmp", index, side)
    return folder


def feeding(source, fields=(IMAGE, LABEL), batch=5, augment=(), val=0, device="cpu", cache=True):
    start, device = data.Provenance("", ()), torch.device(device)
    feed = Feed(data.Source(source, val=val), fields, start, device, False, cache)
    stage = SimpleNamespace(batch=batch, examples=None, augment=augment, class_weights={})
    return StageFeed(feed, stage)


def served(feed):
    """The class and the pixels of each example of an epoch."""
    batches = list(feed.training_batches(0))
    return sorted(
        (int(kind), pixels.numpy().tobytes())
        for batch in batches
        for kind, pixels in zip(batch["kind"], batch["photo"], strict=True)
    )


def on_disk(folder):
    """What `served` should give, read with Pillow alone."""
    return sorted(
        ("ab".index(path.parent.name), np.asarray(PIL.Image.open(path)).tobytes())
        for path in folder.glob("*/*.bmp")
    )
