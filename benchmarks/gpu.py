"""Every test and benchmark that needs a GPU.

python benchmarks/gpu.py [--mnist IDX_FOLDER]
"""

import argparse
import subprocess
import sys

from timing import HERE

from netc_runtime.devices import cuda_obstacle


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", help="a folder with MNIST's IDX files, to benchmark on it too")
    options = parser.parse_args()
    if obstacle := cuda_obstacle():
        sys.exit(f"cannot run on CUDA: {obstacle}")
    jobs: list[list[object]] = [
        ["-m", "pytest", "-m", "gpu", HERE.parent / "tests"],
        [HERE / "alexnet.py", "--device", "cuda", "inference", "training"],
        *[[HERE / "mnist.py", options.mnist, "--device", "cuda"]] * bool(options.mnist),
    ]
    statuses = [subprocess.call([sys.executable, *map(str, job)]) for job in jobs]
    sys.exit(int(any(statuses)))


if __name__ == "__main__":
    main()
