"""train.py's command line."""

import argparse
import contextlib
import json
import os
import signal
import sys
from typing import Any

from .data import Error
from .hardware import is_out_of_memory, keep_freed_memory
from .project import Project
from .training import train


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _train(project: Project, options: argparse.Namespace) -> dict[str, Any]:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise Error("training", "this trains in one process", "start it with one process only")
    location = options.data
    if location and os.path.exists(location):
        location = os.path.abspath(location)
    keep_freed_memory()
    try:
        # A print() in model.py must not spoil the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            return train(project, location, options.epochs, options.resume, options.device)
    except OSError as error:
        raise Error("io", str(error)) from None
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        hint = "lower `train.batch`, and raise `train.accumulate` to match"
        raise Error("training", "training ran out of memory", hint) from None


def main(project: Project) -> None:
    parser = argparse.ArgumentParser(description="Trains the network in model.py.")
    parser.add_argument("--data", help="a file, a folder or a data set's name, in place of DATA's")
    parser.add_argument("--epochs", type=_count, help="for each stage")
    parser.add_argument("--resume", action="store_true", help="go on with the last run")
    parser.add_argument("--device", choices=["auto", "cuda", "cpu"], default="auto")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # ends as tidily as Ctrl-C
    try:
        result = _train(project, options)
    except Error as error:
        if not options.json:
            sys.exit(str(error))
        print(json.dumps({"error": vars(error)}))
        sys.exit(1)
    except KeyboardInterrupt:
        print("\ninterrupted; --resume goes on from the last checkpoint", file=sys.stderr)
        sys.exit(130)
    if options.json:
        print(json.dumps(result))
    else:
        folder = project.folder
        print(f"wrote {folder / 'weights.safetensors'}; `netc export {folder}` makes ONNX of it")
