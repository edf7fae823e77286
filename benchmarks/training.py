"""Epochs of netc's train.py against hand-written scripts, each in a process of its own.

python benchmarks/training.py [SPEC_NAME ...] --imagenette DIR --mnist DIR --multi30k DIR \\
    [--device cuda] [-- ARGUMENTS FOR train.py]

All sides read the same files and validate on the same rows. An epoch's time has its data loading
and its validation, and not its checkpoint. "The rest" is what else the process took:
imports, reading or caching the data, and checkpoints. Every side starts with empty caches, so the
first epoch shows what compiling costs. "Over netc" is a side's later epoch divided by netc's.

With --accuracy it trains each spec in bf16 and in fp32 with three seeds, and times nothing.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path

import data_sets
import torch
from timing import (
    HERE,
    SPECS,
    installed,
    print_columns,
    print_machine,
    print_row,
    run_process,
    shown,
)

import netc
from netc.kit.hardware import has_fast_bf16


@dataclass(frozen=True)
class Job:
    option: str  # that gives its data
    take: Callable[[Path, Path, dict[str, int]], None]
    batch: int
    batches: tuple[int, int]  # in an epoch, on a CPU and on a GPU
    val_share: float
    overrides: tuple[str, ...] = ()

    @property
    def on_images(self) -> bool:
        return self.option == "imagenette"


JOBS = {
    "alexnet": Job("imagenette", data_sets.take_images, 64, (6, 148), 2 / 7),
    "resnet18": Job("imagenette", data_sets.take_images, 64, (3, 148), 2 / 7),
    "mnist_cnn": Job("mnist", data_sets.take_digits, 128, (50, 460), 0.02),
    "attention": Job("multi30k", data_sets.take_pairs, 64, (30, 450), 0.035),
    "gan": Job("mnist", data_sets.take_digits, 64, (100, 920), 0.02),
    "text_cnn": Job(
        "trec", data_sets.take_questions, 50, (60, 400), 0.1, ("data.encoding=latin-1",)
    ),
    "char_rnn": Job("corpus", data_sets.take_windows, 16, (20, 300), 0.1),
    "vae": Job("mnist", data_sets.take_digits, 100, (200, 590), 0.02),
    "pixelcnn": Job("mnist", data_sets.take_digits, 32, (20, 500), 0.02),
}
DEFAULT_JOBS = list(JOBS)[:5]
SEEDS = range(3)


@dataclass(frozen=True)
class Trained:
    epochs: list[dict]  # the rows of metrics.jsonl
    seconds: float  # of the whole process
    busy: float | None  # the GPU's share of the time after the first epoch

    @property
    def later(self) -> float:
        return statistics.median(row["seconds"] for row in self.epochs[1:])


def _epochs(folder: Path) -> list[str]:
    return [
        line for p in folder.glob("runs/*/metrics.jsonl") for line in p.read_text().splitlines()
    ]


@contextlib.contextmanager
def _watching_gpu(folder: Path, epochs: int) -> Iterator[list[float]]:
    """Samples how busy the GPU is, from the end of the first epoch to the end of the last."""
    samples: list[float] = []
    gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    with subprocess.Popen(["nvidia-smi", f"--id={gpu}", *query], stdout=subprocess.PIPE) as tool:

        def watch() -> None:
            for line in tool.stdout:
                if line.strip().isdigit() and 0 < len(_epochs(folder)) < epochs:
                    samples.append(int(line) / 100)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield samples
        finally:
            tool.terminate()
            watcher.join()


def _train(command: Sequence[object], folder: Path, options: argparse.Namespace) -> Trained:
    watched = options.device == "cuda" and not options.accuracy
    with (
        tempfile.TemporaryDirectory() as caches,
        _watching_gpu(folder, options.epochs) if watched else contextlib.nullcontext([]) as samples,
    ):
        epochs = ["--epochs", options.epochs] if options.epochs else []
        process = run_process(
            [sys.executable, *command, *epochs, "--device", options.device],
            XDG_CACHE_HOME=caches,
            TORCHINDUCTOR_CACHE_DIR=options.kernels or Path(caches, "inductor"),
        )
    busy = statistics.mean(samples) if samples else None
    return Trained([json.loads(line) for line in _epochs(folder)], process.seconds, busy)


def _build(name: str, data: Path, folder: Path, *overrides: str) -> None:
    spec = SPECS / f"{name}.yaml"
    netc.build(spec, folder, data=data, overrides=[*JOBS[name].overrides, *overrides])


def _train_with_netc(
    name: str, data: Path, options: argparse.Namespace, *overrides: str
) -> Trained:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _build(name, data, folder, *overrides)
        return _train([folder / "train.py", "--data", data, *options.extra], folder, options)


def _part_of_data(name: str, options: argparse.Namespace, folder: Path) -> tuple[Path, str]:
    """Whole batches by default, as a short last one would be compiled apart."""
    job = JOBS[name]
    count = options.images if job.on_images else options.rows
    count = count or job.batch * job.batches[options.device == "cuda"]
    val = min(count, job.batch * max(round(count * job.val_share / job.batch), 1))
    (data := folder / "data").mkdir()
    job.take(getattr(options, job.option), data, {"train": count, "val": val})
    return data, f"{count:,} training and {val:,} validation rows"


def _peers(name: str, precisions: Sequence[str], device: str) -> Iterator[tuple[str, str, list]]:
    """Each one's title, precision and arguments."""
    if JOBS[name].on_images and not installed("torchvision"):
        return
    workers = 16 if device == "cuda" else min(os.cpu_count() or 1, 16)
    if name == "alexnet":
        yield "the usual script", "fp32", ["--usual", "--workers", min(workers, 4)]
    for precision in precisions:
        arguments = ["--precision", precision, "--workers", workers]
        if name != "alexnet" or device == "cuda":  # on a CPU, its LRN is far slower uncompiled
            yield "the expert's, eager", precision, arguments
        yield "the expert's, with `torch.compile`", precision, [*arguments, "--compile"]


def _compare_speed(name: str, options: argparse.Namespace, scratch: Path) -> None:
    data, size = _part_of_data(name, options, scratch)
    precisions = (
        options.precision or ["bf16", "fp32"][not has_fast_bf16(torch.device(options.device)) :]
    )
    _build(name, data, scratch / "start")
    inputs = ["--data", data, "--weights", scratch / "start" / "weights.safetensors"]

    def peer(arguments: list) -> Trained:
        with tempfile.TemporaryDirectory() as output:
            command = [HERE / "peer_training.py", name, *inputs, "--output", output, *arguments]
            return _train(command, Path(output), options)

    ours = " ".join(["netc", *options.extra])
    sides = {
        (ours, p): partial(_train_with_netc, name, data, options, f"train.precision={p}")
        for p in precisions
    }
    for side, precision, arguments in _peers(name, precisions, options.device):
        if not any(word in f"{side} {precision}" for word in options.without):
            sides[side, precision] = partial(peer, arguments)
    rounds = [{key: run() for key, run in sides.items()} for _ in range(options.rounds)]
    runs = {key: min((one[key] for one in rounds), key=attrgetter("later")) for key in sides}
    print(f"\n### `{name}`: {size}, {options.epochs} epochs, on {options.device}\n")
    print_columns(
        *("Side", "Precision", "First epoch", "Later epoch", "The rest", "Whole process"),
        *(f"Over netc {precision}" for precision in precisions),
        *["GPU busy"] * (options.device == "cuda"),
        "Last training loss",
    )
    for (side, precision), run in runs.items():
        rest = run.seconds - sum(row["seconds"] for row in run.epochs)
        times = map(shown, (run.epochs[0]["seconds"], run.later, rest, run.seconds))
        ratios = [f"{run.later / runs[ours, p].later:.2f}x" for p in precisions]
        busy = ["" if run.busy is None else f"{run.busy:.0%}"] * (options.device == "cuda")
        print_row(side, precision, *times, *ratios, *busy, f"{run.epochs[-1]['train']['loss']:.4g}")


def _compare_accuracy(name: str, options: argparse.Namespace, scratch: Path) -> None:
    job = JOBS[name]
    data, size = getattr(options, job.option).resolve(), "all of the data"
    if options.images if job.on_images else options.rows:
        data, size = _part_of_data(name, options, scratch)
    elif job.option == "trec":
        data /= "TREC"
    print(f"\n### `{name}`: {size}, validated after the last epoch, on {options.device}\n")
    print_columns("Precision", "Figure", *(f"Seed {seed}" for seed in SEEDS), "Mean", "Deviation")
    for precision in ("bf16", "fp32"):
        settings = ([f"train.precision={precision}", f"train.seed={seed}"] for seed in SEEDS)
        runs = [_train_with_netc(name, data, options, *s).epochs[-1]["val"] for s in settings]
        for figure in runs[0]:
            values = [run[figure] for run in runs]
            values += [statistics.mean(values), statistics.stdev(values)]
            print_row(precision, figure, *(f"{value:.4f}" for value in values))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help=f"some of {', '.join(JOBS)}; by default the first five")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--accuracy", action="store_true", help="compare bf16 with fp32")
    add(
        "--precision",
        action="append",
        choices=["bf16", "fp32"],
        help="by default, all that are fast",
    )
    add("--rounds", type=int, default=1, help="the sides take turns, and each one's best counts")
    add("--epochs", type=int, help="3 by default, or with --accuracy the spec's")
    add("--images", type=int, help="training images; they repeat if the folder has fewer")
    add("--rows", type=int, help="training rows of the other data")
    add("--kernels", type=Path, help="keep torch.compile's cache here, for a warm first epoch")
    add("--without", action="append", default=[], metavar="TEXT", help="leave out such peers")
    add("--imagenette", type=Path, help="train/ and val/, with a folder for each class")
    add("--mnist", type=Path, help="the four gzipped IDX files")
    add("--multi30k", type=Path, help="tokenised, train*.de beside train*.en, and so on")
    add("--trec", type=Path, help="TREC.train.all and TREC.test.all")
    add("--corpus", type=Path, help="a file of text")
    arguments = [*sys.argv[1:], "--"]
    end = arguments.index("--")
    options = parser.parse_args(arguments[:end])
    options.extra = arguments[end + 1 : -1]
    if unknown := set(options.names) - JOBS.keys():
        parser.error(f"there is no benchmark for {min(unknown)}")
    if not options.accuracy:
        options.epochs = options.epochs or 3
        if options.epochs < 2:
            parser.error("a later epoch needs --epochs 2 or more")
    return options


def main() -> None:
    options, failed = _options(), False
    compare = _compare_accuracy if options.accuracy else _compare_speed
    print_machine()
    for name in options.names or DEFAULT_JOBS:
        if not getattr(options, JOBS[name].option):
            print(f"\n`{name}` is left out: it needs --{JOBS[name].option}.")
            continue
        with tempfile.TemporaryDirectory() as scratch:
            try:
                compare(name, options, Path(scratch))
            except SystemExit as failure:  # of one process; the other specs are still wanted
                print(failure, file=sys.stderr)
                failed = True
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
