"""Every test and benchmark that needs a GPU.

python benchmarks/gpu.py [JOB ...] [--imagenette DIR] [--mnist DIR] [--trec DIR] [--multi30k DIR] \\
    [--photos DIR] [--alexnet BUILD] [--resnet18 WEIGHTS]

Data that is not given is made up, and peers that are not installed are left out. AlexNet and
ResNet-18 are untrained unless their weights are given; the smaller networks train for an epoch.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import made_up
from timing import HERE, SPECS

from netc_runtime.gpu.providers import cuda_obstacle

CUDA = ["--device", "cuda"]
JOBS = ("tests", "inference", "training", "decoders")
SETS = ("imagenette", "mnist", "trec", "multi30k")
PASSED_ON = ("photos", "alexnet", "resnet18")  # to inference.py


def _commands(options: argparse.Namespace, scratch: Path) -> Iterator[list[object]]:
    """Arguments for Python. Each command runs before the next is asked for."""
    data = {name: getattr(options, name) or scratch / name for name in SETS}
    for name in (name for name in SETS if not getattr(options, name)):
        data[name].mkdir()
        getattr(made_up, name)(data[name])
    given = [f"--{name}={path}" for name, path in data.items()]
    sources = {
        "mnist_cnn": [data["mnist"]],
        "text_cnn": [data["trec"] / "TREC", "--set", "data.encoding=latin-1"],
        "attention": [data["multi30k"]],
        "pixelcnn": [data["mnist"]],
    }

    def trained(*names: str) -> Iterator[list[object]]:
        for name in (name for name in names if not (scratch / name).exists()):
            settings = ["-o", scratch / name, "--epochs", 1, *CUDA, "--data", *sources[name]]
            yield ["-m", "netc", "train", SPECS / f"{name}.yaml", *settings]

    jobs = options.jobs or JOBS
    if "tests" in jobs:
        yield ["-m", "pytest", "-m", "gpu", HERE.parent / "tests"]
    if "inference" in jobs:
        small = ("mnist_cnn", "text_cnn", "attention")
        yield from trained(*small)
        weights = [f"--{name.replace('_', '-')}={scratch / name}" for name in small]
        weights += [f"--{name}={value}" for name in PASSED_ON if (value := getattr(options, name))]
        yield [HERE / "inference.py", *CUDA, "--work", scratch / "work", *given, *weights]
    if "training" in jobs:
        yield [HERE / "training.py", *CUDA, *given]
        yield [HERE / "training.py", "mnist_cnn", "--accuracy", *CUDA, *given]
    if "decoders" in jobs:
        yield from trained("attention", "pixelcnn")
        sentences = min(data["multi30k"].glob("val*.de"))
        yield [HERE / "decoding.py", scratch / "attention", sentences, *CUDA]
        yield [HERE / "pixel_sampling.py", scratch / "pixelcnn", *CUDA]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(JOBS)}")
    for name in (*SETS, *PASSED_ON):
        kind = Path if name in SETS else str
        parser.add_argument(f"--{name}", type=kind, help="as inference.py takes it")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    if obstacle := cuda_obstacle():
        sys.exit(f"cannot run on CUDA: {obstacle}")
    with tempfile.TemporaryDirectory() as scratch:
        commands = ([*map(str, command)] for command in _commands(options, Path(scratch)))
        failed = [" ".join(c) for c in commands if subprocess.call([sys.executable, *c])]
    if failed:
        sys.exit("\n  ".join(["these failed:", *failed]))


if __name__ == "__main__":
    main()
