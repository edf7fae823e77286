"""The command line. Each command imports what it needs only when it runs."""

import io
import signal
import sys

import typer

from . import (
    bench,
    build,
    check,
    doctor,
    draw,
    evaluate,
    export,
    importing,
    inspect,
    new,
    report,
    run,
    schema,
    train,
    verify,
)

app = typer.Typer(
    name="netc",
    help="A network compiler: YAML in; checked shapes, PyTorch training code and ONNX out.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("new")(new.command)
app.command("check")(check.command)
app.command("draw")(draw.command)
app.command("build")(build.command)
app.command("import")(importing.command)
app.command("train")(train.command)
app.command("report")(report.command)
app.command("export")(export.command)
app.command("inspect")(inspect.command)
app.command("verify")(verify.command)
app.command("run")(run.command)
app.command("eval")(evaluate.command)
app.command("bench")(bench.command)
app.command("schema")(schema.command)
app.command("doctor")(doctor.command)


def main() -> None:
    # As an exception, so that half-written files are cleared away and a training run is stopped.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="netc")
