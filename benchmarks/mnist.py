"""specs/mnist_cnn.yaml against a DataLoader loop, and its test accuracy from the ONNX file.

python benchmarks/mnist.py IDX_FOLDER [--device cpu|cuda] [--keep DIR]
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from timing import HERE, NETC, SPECS, print_ratio, print_ratio_heading, run_process


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder with MNIST's four gzipped IDX files")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--keep", type=Path, help="the build folder, by default a temporary one")
    options = parser.parse_args()
    common = ["--data", options.data, "--device", options.device, "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        trained = run_process([*NETC, "train", SPECS / "mnist_cnn.yaml", "-o", folder, *common])
        scores = json.loads(run_process([*NETC, "eval", folder / "model.onnx", *common]).output)
    peer = run_process(
        [sys.executable, HERE / "handwritten_mnist.py", options.data, 1, options.device]
    )
    epoch = statistics.median(row["seconds"] for row in json.loads(trained.output)["history"])
    accuracy = scores["outputs"]["probs"]["metrics"]["top1"]
    remark = (
        f"{accuracy:.2%} on {scores['split']}; `netc train` took {trained.seconds:.0f} s in all"
    )
    print_ratio_heading()
    title = f"`mnist_cnn`, one epoch, {options.device}"
    print_ratio(title, epoch, "a DataLoader loop, fp32", float(peer.output), remark)


if __name__ == "__main__":
    main()
