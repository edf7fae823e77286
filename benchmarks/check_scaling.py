"""How the time of `netc.check` grows with the number of layers.

python benchmarks/check_scaling.py
"""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import alternate, print_heading, print_row

import netc

START = """
inputs: {x: {type: tensor, shape: [8, 16, 16]}}
blocks:
  residual:
    - conv: {filters: $input.channels, kernel: 3, pad: 1}
    - batchnorm
    - relu
    - conv: {filters: $input.channels, kernel: 1}
    - add: {from: [conv2, input]}
layers:
"""
FORMS: dict[str, Callable[[int], str]] = {
    "written out": lambda layers: "- conv: {filters: 8, kernel: 3, pad: 1, act: relu}\n" * layers,
    "one `repeat`": lambda layers: f"- conv: {{filters: 8, kernel: 1, repeat: {layers}}}\n",
    "blocks of five": lambda layers: "- residual\n" * (layers // 5),
}
SIZES = (100, 1000, 10_000)


def main() -> None:
    print_heading("Layers", *(f"{size:,}" for size in SIZES), "Growth at each step")
    with tempfile.TemporaryDirectory() as scratch:
        for form, layers in FORMS.items():
            paths = [Path(scratch, f"net{size}.yaml") for size in SIZES]
            for path, size in zip(paths, SIZES, strict=True):
                path.write_text(START + layers(size))
            seconds = alternate(
                {path.stem: partial(netc.check, path) for path in paths}, 3, 1
            ).values()
            growth = ", ".join(f"{b / a:.1f}x" for a, b in itertools.pairwise(seconds))
            print_row(form, *(f"{time * 1e3:,.0f} ms" for time in seconds), growth)


if __name__ == "__main__":
    main()
