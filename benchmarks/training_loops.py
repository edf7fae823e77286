"""An epoch of a shipped spec's emitted train.py, against a hand-written loop on the same rows.

python benchmarks/training_loops.py SPEC_NAME DATA [--rows N] [--device cuda] [--set KEY=VALUE]

Both sides start from rows in memory, in float32, and share netc's allocator settings.
"""

import argparse
import importlib
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import handwritten_loops
import numpy as np
import torch
from timing import SPECS, alternate, print_ratio, print_ratio_heading

import netc
import netc_runtime.data

NAMES = ["attention", "text_cnn", "char_rnn", "vae", "gan", "pixelcnn"]


def _for_peer(examples, device: str) -> dict:
    rows = examples.rows
    found = {name: torch.from_numpy(a[rows]).to(device) for name, a in examples.arrays.items()}
    for name, ragged in examples.ragged.items():
        found[name] = [ragged.take(np.array([row]))[0][0].tolist() for row in rows]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=6400)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        netc.build(SPECS / f"{options.name}.yaml", folder, data=options.data, overrides=options.set)
        sys.path.insert(0, folder)
        modules = ("train", "kit.feeding", "kit.hardware", "kit.learner")
        train, feeding, hardware, learning = map(importlib.import_module, modules)
        start = netc_runtime.data.read_provenance(Path(folder, "weights.safetensors"))
    hardware.keep_freed_memory()
    device, name = torch.device(options.device), train.STAGES[0].steps[0].measure.__annotations__
    stage = replace(train.STAGES[0], examples=options.rows, precision="fp32")
    source = replace(train.DATA, location=options.data)
    feed = feeding.StageFeed(feeding.Feed(source, train.INPUTS, start, device, False), stage)
    noises = [field for field in train.INPUTS if field.kind == "noise"]
    rows, by_hand = (
        _for_peer(feed.train, options.device),
        getattr(handwritten_loops, f"{options.name}_epoch"),
    )

    def ours() -> None:
        learner = learning.Learner(hardware.place(name["model"](), device), stage, device, noises)
        learner.train_epoch(
            feed.training_batches(0), len(feed.sizes()), lambda _: 0.2, lambda *_: None, ""
        )

    times = alternate({"ours": ours, "theirs": lambda: by_hand(options.device, **rows)}, 2, 2)
    print_ratio_heading()
    title = f"`{options.name}`, {len(feed.train):,} rows"
    print_ratio(title, times["ours"], "hand-written loop", times["theirs"])


if __name__ == "__main__":
    main()
