"""Inference by netc's files, against PyTorch and against its exports on other engines.

python benchmarks/inference.py [MODEL ...] --work DIR --imagenette DIR --photos DIR --mnist DIR \\
    --trec DIR --multi30k DIR --alexnet BUILD --resnet18 hf://timm/resnet18.a1_in1k \\
    --mnist-cnn BUILD --text-cnn BUILD --attention BUILD

A model without its data is left out, and so is a peer that is not installed. An image model without
weights is untrained. The build folders are only read.

In each piece of work the sides take turns on the same inputs, and a time is the median of the
rounds. "Over netc" is a side's time divided by netc's, so above 1 netc is the faster. The exit
status is 1 if a side failed, or if on a CPU one in fp32 gave other answers from the same tensors.
Answers are compared with eager PyTorch's, or from files with the first peer's.
"""

import argparse
import os
import sys
import tempfile
import traceback
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import inference_files
import inference_sides
import numpy as np
import torch
from inference_cases import CASES, Case, PhotographCase, TextCase
from inference_sides import FULL, Side
from peer_inputs import stacked
from timing import alternate, compile_netc, print_columns, print_machine, print_row, shown

from netc.kit.hardware import keep_freed_memory

PARTS = ("api", "folder", "command")
TOLERANCE = 1e-3  # of the largest score
GPU_BATCH = 256


@dataclass(frozen=True)
class Timing:
    name: str
    precision: str
    seconds: float
    ours: bool
    headline: bool


@dataclass(frozen=True)
class Race:
    title: str
    sides: Iterable[Side]
    calls: int = 1  # in a side's one pass over the inputs
    brief: bool = False  # then each turn warms up, and makes several passes


def _races(case: Case, scratch: Path) -> Iterator[Race]:
    options, on_gpu = case.options, case.options.device == "cuda"
    if "api" in options.parts:
        large = options.batch or (GPU_BATCH if on_gpu else case.large)
        for size, count in zip((1, large), case.passes, strict=True):
            count = options.calls or count
            rows = case.rows(size * count)
            batches = [stacked(rows[i : i + size]) for i in range(0, len(rows), size)]
            brief = on_gpu or not isinstance(case, PhotographCase)
            yield Race(f"batch {size}", inference_sides.on_tensors(case, batches), count, brief)
    many = options.inputs or case.many
    for count in {1, many}:
        case.write_inputs(scratch / f"{count}{case.suffix}", count)
    if "folder" in options.parts and case.labels_folders:
        paths = sorted((scratch / str(many)).iterdir())
        yield Race(f"{many} JPEGs to labels", inference_sides.on_folder(case, paths), brief=on_gpu)
    if "command" in options.parts:
        for count in sorted({1, many}):
            sides = inference_sides.as_processes(case, scratch / f"{count}{case.suffix}", count)
            yield Race(f"whole process, {count:,} input{'s' * (count > 1)}", sides)


def _agreement(found: Sequence, expected: Sequence) -> tuple[str, bool]:
    """How one side's answers compare with the first's, and whether rounding can explain it."""
    pairs = list(zip(found, expected, strict=True))
    first = expected[0]
    if not isinstance(first, np.ndarray):  # from files, which netc may decode at a reduced size
        return f"{sum(a == b for a, b in pairs)} of {len(pairs)} the same", True
    if first.dtype.kind == "i":
        same = sum(np.array_equal(np.trim_zeros(a, "b"), np.trim_zeros(b, "b")) for a, b in pairs)
        return f"{same} of {len(pairs)} the same", same >= 0.99 * len(pairs)  # a near tie may flip
    ours, theirs = np.stack(found), np.stack(expected)
    same = np.count_nonzero(ours.argmax(1) == theirs.argmax(1))
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    return f"{same} of {len(pairs)} the same, scores within {error:.0e}", error < TOLERANCE


def _run(race: Race, options: argparse.Namespace) -> tuple[list[Timing], bool]:
    """Prints the race's rows. The flag says whether all went well."""
    work, remarks, expected, sound = {}, {}, None, True
    for side in race.sides:
        if any(word in f"{side.name} {side.precision}" for word in options.without):
            continue
        try:
            run, accuracy = side.start()
            answers = run()  # it also compiles, and warms up
            expected = expected or answers
            agreement, close = _agreement(answers, expected)
        except (Exception, SystemExit) as error:  # the others' figures are still wanted
            traceback.print_exc()
            print_row(race.title, side.name, side.precision, f"**{type(error).__name__}**")
            sound = False
            continue
        if side.precision == "fp32" and options.device == "cpu" and not close:
            agreement, sound = f"**differs:** {agreement}", False
        work[side], remarks[side] = run, "; ".join(filter(None, (agreement, accuracy)))
    if options.prepare:
        return [], sound
    seconds = alternate(work, options.rounds, 2 if race.brief else 1, warm_up=race.brief)
    bases = {side.precision not in FULL: seconds[side] for side in work if side.headline}
    for side in sorted(work, key=lambda side: not side.ours):
        ratios = [f"{seconds[side] / bases[b]:.2f}x" if b in bases else "" for b in (False, True)]
        time = shown(seconds[side] / race.calls)
        print_row(race.title, side.name, side.precision, time, *ratios, remarks[side])
    timings = [
        Timing(side.name, side.precision, time / race.calls, side.ours, side.headline)
        for side, time in seconds.items()
    ]
    return timings, sound


def _measure(name: str, options: argparse.Namespace) -> tuple[dict[str, list[Timing]], bool]:
    keep_freed_memory()  # or eager PyTorch would page its activations in at every call
    torch.backends.cudnn.benchmark = True
    case = CASES[name](options)
    inference_files.build(case)
    print(f"\n### {case.title}{'' if case.weights else ', untrained'}, on {options.device}\n")
    bases = ("tf32", "fp16") if options.device == "cuda" else ("fp32", "int8")
    print_columns(
        "Work", "Side", "Precision", "Time", *(f"Over netc {b}" for b in bases), "Answers"
    )
    found, sound = {}, True
    with tempfile.TemporaryDirectory() as scratch:
        for race in _races(case, Path(scratch)):
            found[f"{case.title}, {race.title}"], well = _run(race, options)
            sound &= well
    return found, sound


def _print_summary(races: dict[str, list[Timing]]) -> None:
    print("\n### Against the fastest peer\n")
    print_columns("Work", "Precision", "netc", "Fastest peer", "Its precision", "Time", "Ratio")
    for title, timings in races.items():
        for ours in (timing for timing in timings if timing.headline):
            allowed = (*FULL, ours.precision)
            if peers := [t for t in timings if not t.ours and t.precision in allowed]:
                best = min(peers, key=lambda timing: timing.seconds)
                theirs = best.name, best.precision, shown(best.seconds)
                ratio = f"{best.seconds / ours.seconds:.2f}x"
                print_row(title, ours.precision, shown(ours.seconds), *theirs, ratio)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="*", help=f"some of {', '.join(CASES)}")
    add("--work", type=Path, default=Path("build/benchmarks"), help="keeps exports and kernels")
    add("--prepare", action="store_true", help="only fill the work folder, and check the answers")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--without", action="append", default=[], metavar="TEXT", help="leave out such sides")
    add("--rounds", type=int, default=3)
    add("--batch", type=int, help="the large batch")
    add("--calls", type=int, help="how many different batches a round has")
    add("--inputs", type=int, help="how many files or lines a folder or a process gets")
    add("--imagenette", type=Path, help="train/ and val/, with a folder for each class")
    add("--photos", type=Path, help="full-size JPEGs; by default Imagenette's val/")
    add("--mnist", type=Path, help="the four gzipped IDX files")
    add("--trec", type=Path, help="TREC.train.all and TREC.test.all")
    add("--multi30k", type=Path, help="tokenised, train*.de beside train*.en, and so on")
    for name in [name for name in CASES if name != "mobilenet_v2"]:
        add(f"--{name.replace('_', '-')}", metavar="WEIGHTS", help="a trained build folder")
    options = parser.parse_args()
    if unknown := set(options.models) - CASES.keys():
        parser.error(f"there is no model {min(unknown)}")
    options.work = options.work.resolve()
    if options.prepare:
        options.parts = ["api"]  # it uses every file that the others do
    return options


def _missing(case: type[Case], options: argparse.Namespace) -> list[str]:
    needed = [case.data_option, *[case.name] * issubclass(case, TextCase)]
    return [f"--{name.replace('_', '-')}" for name in needed if not getattr(options, name)]


def main() -> None:
    options = _options()
    os.environ |= {
        "TORCHINDUCTOR_CACHE_DIR": str(options.work / "inductor"),
        "TORCHINDUCTOR_FREEZING": "1",
        "CI": "true",  # this and the next turn off the telemetry of OpenVINO and NNCF
        "NNCF_CI": "1",
    }
    compile_netc()
    print_machine()
    races, sound = {}, True
    for name in options.models or CASES:
        if missing := _missing(CASES[name], options):
            print(f"\n{CASES[name].title} is left out: it needs {' and '.join(missing)}.")
            continue
        sys.stdout.flush()
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as process:  # it frees the sessions
            try:
                found, well = process.submit(_measure, name, options).result()
            except Exception:  # the other models' figures are still wanted
                traceback.print_exc()
                found, well = {}, False
        races, sound = races | found, sound and well
    if not options.prepare:
        _print_summary(races)
    sys.exit(int(not sound))


if __name__ == "__main__":
    main()
