"""How reading a folder of images scales, on made-up JPEG files that are hard links to a few.

    python benchmarks/large_data.py listing FOLDER   # seconds for 1.3 million files
    python benchmarks/large_data.py memory FOLDER    # at 1 and 10 times Imagenette's count

The files are made under FOLDER once, and kept. `memory` also needs 21 GB there while it runs.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image

from netc_runtime import data

IMAGENETTE = 9_469


def tree(folder: Path, count: int, classes: int) -> Path:
    """Class folders with names like ImageNet's."""
    root, staged = folder / str(count), folder / f"{count}.partial"
    if root.exists():
        return root
    random = np.random.default_rng(0)
    for label in range(classes):
        name = f"n{label:08}"
        (staged / name).mkdir(parents=True)
        first, *rest = (f"{staged}/{name}/{name}_{i}.JPEG" for i in range(label, count, classes))
        colours = PIL.Image.fromarray(random.integers(256, size=(8, 10, 3), dtype=np.uint8))
        colours.resize((320, 256)).save(first)
        for path in rest:
            os.link(first, path)
    return staged.rename(root)


def fields(side: int) -> list[data.Field]:
    crop = side * 7 // 8
    return [data.Image("image", (3, crop, crop), side), data.Class("label", target=True)]


def listing(folder: Path, count: int) -> None:
    from netc.kit.caching import stamps_of

    root = tree(folder, count, 1000)
    began = time.perf_counter()
    tables, fitted, _ = data.read_splits(data.Source(root), fields(256))
    splits = [data.Examples(fitted, table) for table in tables.values()]
    listed = time.perf_counter()
    for table in tables.values():
        stamps_of(fitted[0].cells(table), table.base)
    checked = time.perf_counter()
    print(f"{sum(map(len, splits)):,} files listed, split and fitted in {listed - began:.1f} s")
    print(f"checked for changes in {checked - listed:.1f} s more")


def _epoch(root: Path, side: int) -> str:
    import torch

    from netc.kit.augment import Crop, Mirror
    from netc.kit.feeding import Feed, StageFeed

    began = time.perf_counter()
    start, cpu = data.Provenance("", ()), torch.device("cpu")
    feed = Feed(data.Source(root, val=0), fields(side), start, cpu, resuming=False)
    stage = SimpleNamespace(batch=64, examples=None, augment=(Crop(), Mirror()), class_weights={})
    batches = StageFeed(feed, stage).training_batches(seed=0)
    ready = time.perf_counter()
    count = sum(len(batch["label"]) for batch in batches)
    rate = count / (time.perf_counter() - ready)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    size = count * side * side * 3 / 1e9
    return f"| {count:,} | {size:.1f} | {ready - began:.1f} | {rate:,.0f} | {peak:,.0f} |"


def memory(folder: Path, side: int) -> None:
    """Each size twice, in fresh processes: the first fills the cache, and the second finds it."""
    print("| Images | Cache, GB | Start, s | Images/s | Peak resident, MiB |\n" + "|---" * 5 + "|")
    for count in (IMAGENETTE, 10 * IMAGENETTE):
        root = tree(folder, count, 10)
        with tempfile.TemporaryDirectory(dir=folder) as cache:
            os.environ["XDG_CACHE_HOME"] = cache
            for _ in range(2):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    print(pool.submit(_epoch, root, side).result(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["listing", "memory"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1_300_000, help="of files, for `listing`")
    parser.add_argument("--side", type=int, default=256, help="of cached images, for `memory`")
    options = parser.parse_args()
    if options.what == "listing":
        listing(options.folder, options.count)
    else:
        memory(options.folder, options.side)
