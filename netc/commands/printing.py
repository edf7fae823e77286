"""Results go to stdout; errors, notes and progress go to stderr."""

import dataclasses
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from netc.diagnostics import Diagnostic, Error

if TYPE_CHECKING:
    from netc_runtime import Model


def plain(value: Any) -> Any:
    """What JSON can hold. It has no NaN, so that becomes null."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str):
        return value
    if isinstance(value, Diagnostic):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return str(value) if isinstance(value, Path) else value


def json_line(value: Any) -> str:
    return json.dumps(plain(value), default=str)


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2, default=str))


def remark(*remarks: Diagnostic | str) -> None:
    for found in remarks:
        print(found, file=sys.stderr)


@contextmanager
def reported(as_json: bool) -> Iterator[None]:
    """Show a fault of the user's, and end with status 1."""
    try:
        with redirect_stdout(sys.stderr):  # libraries and an edited model.py may print
            yield
    except Error as failure:
        remark(str(failure))
        if as_json:
            print_json({"errors": failure.diagnostics})
        raise typer.Exit(1) from None


def describe_model(model: "Model") -> None:
    remark(f"device: {model.device} ({model.device_reason})")
    if model.signature.contract and not model.trained:
        remark(f"warning: the weights of {model.path} are untrained, so its results mean nothing")


def print_table(rows: Iterable[Sequence[object]], align: str) -> None:
    """`align` has < or > for each column."""
    cells = [[f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, align, widths, strict=True)).rstrip())
