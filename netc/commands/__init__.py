"""The command line. Each command imports what it needs only when it runs."""

import gc
import importlib
import io
import os
import signal
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from netc.diagnostics import error

from .terminal import guarded

_MODULES = {
    "new": "new",
    "check": "check",
    "draw": "draw",
    "build": "build",
    "import": "importing",
    "train": "train",
    "report": "report",
    "export": "export",
    "inspect": "inspect",
    "verify": "verify",
    "run": "run",
    "eval": "evaluate",
    "bench": "bench",
    "schema": "schema",
    "doctor": "doctor",
}


class _Commands(TyperGroup):
    """Reading the options of every command would take longer than running a small model."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # A misspelt name gets its suggestion from among those that are loaded.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            single = typer.Typer(add_completion=False, rich_markup_mode=None)
            single.command(name)(importlib.import_module(f".{_MODULES[name]}", __name__).command)
            self.add_command(typer.main.get_command(single))
        return super().get_command(ctx, cmd_name)


app = typer.Typer(
    name="netc",
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _netc() -> None:
    """A network compiler: YAML in; checked shapes, PyTorch training code and ONNX out."""


def main() -> None:
    # Imports and tables make many objects and little garbage; the default rescans them often.
    gc.set_threshold(50_000)
    # As an exception, so that half-written files are cleared away and a training run is stopped.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.stdout, sys.stderr = guarded(sys.stdout), guarded(sys.stderr)
    try:
        try:
            app(prog_name="netc")
        finally:
            print(end="", flush=True)
    except OSError as failure:  # the commands report their own files, which leaves a full stdout
        if not isinstance(failure, BrokenPipeError):
            print(error("io", f"{failure.filename or 'stdout'}: {failure}"), file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at the end
        sys.exit(1)
    finally:
        gc.freeze()  # or the interpreter would scan every object again as it ends
