"""Every test and benchmark that needs a GPU.

python benchmarks/gpu.py [--mnist IDX_FOLDER] [--multi30k FOLDER]

With the data, it also trains a PixelCNN or a translator for an epoch, and times its decoder.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import HERE, SPECS

from netc_runtime.devices import cuda_obstacle

CUDA = ["--device", "cuda"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", help="a folder with MNIST's IDX files, to benchmark on it too")
    parser.add_argument("--multi30k", help="a folder with tokenised Multi30k, .de beside .en")
    options = parser.parse_args()
    if obstacle := cuda_obstacle():
        sys.exit(f"cannot run on CUDA: {obstacle}")
    scratch = tempfile.TemporaryDirectory()
    jobs: list[list[object]] = [
        ["-m", "pytest", "-m", "gpu", HERE.parent / "tests"],
        [HERE / "alexnet.py", *CUDA, "inference", "training"],
    ]

    def trained(name: str, data: str) -> Path:
        folder = Path(scratch.name, name)
        jobs.append(
            [
                "-m",
                "netc",
                "train",
                SPECS / f"{name}.yaml",
                "--data",
                data,
                "-o",
                folder,
                "--epochs",
                1,
            ]
        )
        jobs.append([HERE / "training_loops.py", name, data, *CUDA])
        return folder

    if options.mnist:
        jobs.append([HERE / "mnist.py", options.mnist, *CUDA])
        jobs += [[HERE / "training_loops.py", n, options.mnist, *CUDA] for n in ("vae", "gan")]
        jobs.append([HERE / "pixel_sampling.py", trained("pixelcnn", options.mnist), *CUDA])
    if options.multi30k:
        sentences = next(Path(options.multi30k).glob("val*.de"))
        jobs.append(
            [HERE / "decoding.py", trained("attention", options.multi30k), sentences, *CUDA]
        )
    with scratch:
        statuses = [subprocess.call([sys.executable, *map(str, job)]) for job in jobs]
    sys.exit(int(any(statuses)))


if __name__ == "__main__":
    main()
