"""One entry for a target and a precision, checked against the plain graph before it is written."""

import tempfile
from dataclasses import replace
from pathlib import Path

from netc.backends.agreement import TOLERANCE, difference
from netc.diagnostics import error, nearest
from netc.passes.speed import TARGETS, Program
from netc.passes.speed.batching import best_rows
from netc_runtime import data
from netc_runtime.contract import Form

from .calibrating import Probe, results
from .comparing import random_inputs
from .onnx_files import Draft
from .precision import PRECISIONS, write_lowered


def checked_form(target: str, precision: str) -> Form:
    for noun, value, known in (
        ("target", target, [*TARGETS]),
        ("precision", precision, ["fp32", *PRECISIONS]),
    ):
        if value not in known:
            raise error("bad-option", f"there is no {noun} `{value}`", hint=nearest(value, known))
    if (target, precision) == ("cuda", "int8"):
        message = "ONNX Runtime's CUDA provider has no integer convolution"
        raise error("bad-option", message, hint="use --precision fp16, or --target cpu")
    return Form(target, precision)


def file_name(name: str, form: Form, any_size: bool) -> str:
    """`model.onnx` becomes `model.cpu.int8.any_size.onnx`."""
    parts = (part for part in (form.target, form.precision) if part not in ("portable", "fp32"))
    return ".".join([name.removesuffix(".onnx"), *parts, *["any_size"] * any_size, "onnx"])


def _check_same(draft: Draft, program: Program, scratch: Path) -> None:
    """The passes are exact in real numbers, and this bounds what they do to the rounding."""
    inputs = random_inputs(draft.plain.graph, draft.contract)
    expected, found = (Probe(one, results(one), scratch)(inputs) for one in (draft.plain, program))
    if (worst := max(map(difference, expected, found))) > TOLERANCE:
        message = f"for `{draft.form.target}`, rounding moves the results by {worst:.1e} relative"
        raise error("mismatch", message, hint="nothing was written; use --target portable")


def write_form(draft: Draft, source: data.Source | None, max_loss: float, path: Path) -> Form:
    if draft.form.target == "cpu":
        draft = replace(draft, form=replace(draft.form, rows=best_rows(draft.plain)))
    # Not in the build folder, where a command that takes the lock clears scratch folders away.
    with tempfile.TemporaryDirectory(prefix="netc-export-") as scratch:
        if draft.form.precision != "fp32":
            return write_lowered(draft, source, max_loss, Path(scratch), path)
        program = draft.specialised(draft.simplified())
        if draft.form.target != "portable":
            _check_same(draft, program, Path(scratch))
        draft.write(program, path)
        return draft.form
