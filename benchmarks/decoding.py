"""Beam search by the exported file, against an eager PyTorch loop with the same weights.

python benchmarks/decoding.py BUILD SENTENCES [--device cuda]

BUILD is attention.yaml's trained folder, and SENTENCES a file of its source language. Both sides go
from text to text, in float32. inference.py has greedy search.
"""

import argparse
import itertools
from pathlib import Path

import torch
from handwritten_translation import Translator
from peer_inputs import SPACES, numbered, sentence, stacked, token_ids
from safetensors.torch import load_file
from timing import alternate, print_ratio, print_ratio_heading, print_row

import netc_runtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    options = parser.parse_args()
    lines = options.sentences.read_text(encoding="utf-8").splitlines()
    peer = Translator().to(options.device).eval()
    peer.load_state_dict(load_file(options.build / "weights.safetensors"))
    model = netc_runtime.load(options.build / "model.onnx", options.device)
    sources, targets = (model.contract.field_named(n).vocabulary for n in ("source", "target"))
    ids = numbered(sources)

    def theirs(texts: list[str]) -> list[str]:
        source = torch.from_numpy(stacked([token_ids(text, SPACES, ids) for text in texts]))
        return [sentence(row, targets) for row in peer.beam(source.to(options.device)).tolist()]

    def ours(texts: list[str]) -> list[str]:
        return model.predict(texts).texts()

    print_ratio_heading()
    for size, count in ((1, 64), (64, 4)):
        batches = [lines[i * size : (i + 1) * size] for i in range(count)]
        work = {f: lambda f=f, b=batches: [f(texts) for texts in b] for f in (ours, theirs)}
        pairs = zip(*(itertools.chain(*run()) for run in work.values()), strict=True)
        same = f"{sum(a == b for a, b in pairs)} of {size * count} translations are the same"
        times = alternate(work, rounds=3, calls=2)
        title = f"Beam of 4, {size} sentence{'s' * (size > 1)}"
        print_ratio(title, times[ours] / count, "eager loop", times[theirs] / count, same)
    _print_growth(netc_runtime.load(options.build / "greedy.onnx", options.device), lines[0])


def _print_growth(model: netc_runtime.Model, text: str) -> None:
    """A prompt keeps the decoder going for as long as is wanted."""
    work = {n: lambda n=n: model.generate(text, prompt="a " * n, max_length=n) for n in (200, 2000)}
    times = alternate(work, rounds=3, calls=2)
    short, long = (f"{seconds * 1e3:.0f} ms" for seconds in times.values())
    print_row("2,000 tokens", long, "200 tokens", short, f"{times[2000] / times[200]:.1f}x", "")


if __name__ == "__main__":
    main()
