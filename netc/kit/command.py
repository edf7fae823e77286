"""train.py's command line."""

import argparse
import contextlib
import json
import os
import re
import signal
import sys
from typing import Any

from . import processes
from .data import Error
from .hardware import is_out_of_memory, keep_freed_memory
from .interrupts import end_with
from .launcher import launch
from .options import Options
from .project import Project
from .training import holding, run


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d+\.?\d*(e[-+]?\d+)?", text):
        raise argparse.ArgumentTypeError("must be a number of seconds, 0 or more")
    return float(text)


def _location(text: str) -> str:
    return os.path.abspath(text) if os.path.exists(text) else text


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Trains the network in model.py.", argument_default=argparse.SUPPRESS
    )
    add = parser.add_argument
    add(
        "--data",
        dest="location",
        type=_location,
        metavar="PATH",
        help="a file, a folder or a data set's name, in place of DATA's",
    )
    add("--epochs", type=_count, metavar="N", help="for each stage")
    add("--resume", action="store_true", help="go on with the last run")
    add("--device", help="auto, cpu, cuda or cuda:N")
    add("--nproc", type=_count, metavar="N", help="share each batch among N processes")
    add(
        "--towers",
        type=_names,
        metavar="DEVICES",
        help="a device for each tower, such as cuda:0,cuda:1",
    )
    add("--no-cache", dest="cache", action="store_false", help="keep no decoded images on disk")
    add("--save-every", type=_seconds, metavar="SECONDS", help="inside an epoch; 120 by default")
    add("--without", type=_names, metavar="NAMES", help=f"any of {','.join(Options.SPEEDUPS)}")
    add("--compile", action="store_true", help="use torch.compile, even if the run is short")
    add("--json", action="store_true", help="print the result as JSON")
    add("--parent", type=int, help=argparse.SUPPRESS)
    add("--store", help=argparse.SUPPRESS)
    return parser


def _train(project: Project, options: Options) -> dict[str, Any]:
    options.check()
    if options.parent:
        end_with(options.parent)
    try:
        count = processes.wanted(options) or 1
        if count > 1 and processes.started() == 1:
            processes.wanted_tower(project, options)  # these two refuse before anything starts
            processes.devices(options, count)
            with holding(project, options):
                return launch([sys.executable, *sys.argv], count)
        keep_freed_memory()
        # A print() in model.py must not spoil the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            return run(project, options)
    except OSError as error:
        raise Error("io", str(error)) from None
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        hint = "lower `train.batch` and raise `train.accumulate` to match; --resume allows that"
        raise Error("training", "training ran out of memory", hint) from None


def main(project: Project) -> None:
    given = vars(_parser().parse_args())
    as_json, options = given.pop("json", False), Options(**given)
    leader = processes.started() == 1 or os.environ.get("RANK") == "0"
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # ends as tidily as Ctrl-C
    try:
        result = _train(project, options)
    except Error as error:
        if not as_json:
            sys.exit(str(error))
        print(json.dumps({"error": vars(error)}))
        sys.exit(1)
    except KeyboardInterrupt:
        for number in (signal.SIGINT, signal.SIGTERM):  # a parent passes them on a moment later
            signal.signal(number, signal.SIG_IGN)
        if leader and not options.store:
            print("\ninterrupted; --resume goes on from the last checkpoint", file=sys.stderr)
        sys.exit(130)
    if leader and as_json:
        print(json.dumps(result))
    elif leader:
        folder = project.folder
        print(f"wrote {folder / 'weights.safetensors'}; `netc export {folder}` makes ONNX of it")
