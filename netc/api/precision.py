"""An export in fp16 or int8, with as few layers left in float32 as its accuracy allows."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from netc.diagnostics import error
from netc.ir import Node
from netc.passes.speed import Program, apply, half, int8
from netc_runtime import Model, data
from netc_runtime.contract import Form

from .calibrating import Probe, find_ranges, results
from .onnx_files import Draft
from .yardstick import Measurement, Yardstick

PRECISIONS = {"fp16": half, "int8": int8}
_RANKING_BATCHES = 4


def _by_sensitivity(
    lowered: Callable[[Collection[Node]], Program],
    layers: Sequence[Node],
    batches: Sequence[data.Arrays],
    scratch: Path,
) -> list[Node]:
    """First the layer that moves the results most when it alone is lowered."""

    def run(chosen: Collection[Node]) -> list[np.ndarray]:
        program = lowered(chosen)
        probe = Probe(program, results(program), scratch)
        return [array.astype(np.float64) for batch in batches for array in probe(batch)]

    exact = run([])

    def damage(layer: Node) -> float:
        pairs = zip(exact, run([layer]), strict=True)
        total = sum(np.square(b - a).sum() / (np.square(a).sum() + 1e-30) for a, b in pairs)
        return float(np.nan_to_num(total, nan=np.inf))

    return sorted(layers, key=damage, reverse=True)


def _choices(layers: Sequence[Node], rank: Callable[[], list[Node]]) -> Iterator[Sequence[Node]]:
    """All the layers, and then all but the most sensitive 1, 2, 4 and so on, up to half of them."""
    yield layers
    most = len(layers) // 2
    ranked = rank() if most else []
    for kept in sorted({min(2**power, most) for power in range(most)}):
        yield ranked[kept:]


def _refusal(form: Form, found: Measurement, max_loss: float, reason: str | None) -> Exception:
    answers = f"; data with answers may show less ({reason})" if reason else ""
    return error(
        "accuracy",
        f"{form.precision} loses {found.points_lost:.2f} points, and {max_loss:g} may be lost: "
        f"{found.metric} of `{found.output}` falls from {found.fp32:.4g} to {found.value:.4g} on "
        f"{found.examples:,} examples of `{found.split}`",
        hint=f"nothing was written; --max-loss allows more{answers}",
    )


def write_lowered(
    draft: Draft, source: data.Source | None, max_loss: float, scratch: Path, path: Path
) -> Form:
    """Returns what the file says of itself, which includes how it measured."""
    form, method = draft.form, PRECISIONS[draft.form.precision]
    program = apply(method.BEFORE, draft.simplified())
    layers: list[Node] = method.candidates(program)
    if not layers:
        message = f"`{draft.entry.name}` has no layer that netc can run in {form.precision}"
        raise error("bad-option", message, hint="export it in fp32")
    replace(draft, form=Form()).write(draft.plain, scratch / "reference.onnx")
    yardstick = Yardstick(Model(scratch / "reference.onnx"), source)
    ranges = find_ranges(program, yardstick.calibration(), scratch)

    def lowered(chosen: Collection[Node]) -> Program:
        result: Program = method.lower(program, ranges, set(chosen))
        return result

    def rank() -> list[Node]:
        batches = list(itertools.islice(yardstick.calibration(), _RANKING_BATCHES))
        return _by_sensitivity(lowered, layers, batches, scratch)

    failures = []
    for chosen in _choices(layers, rank):
        final = draft.specialised(lowered(chosen))
        draft.write(final, scratch / "candidate.onnx")
        candidate = Model(scratch / "candidate.onnx")
        found = yardstick.measure(candidate, yardstick.guiding)
        if found.points_lost <= max_loss:
            break
        failures.append(found)
    else:
        found = min(failures, key=lambda failure: failure.points_lost)
    if found.points_lost <= max_loss and yardstick.reported != yardstick.guiding:
        found = yardstick.measure(candidate, yardstick.reported)
    if found.points_lost > max_loss:
        raise _refusal(form, found, max_loss, yardstick.without_answers)
    exact = (n for n in final.graph.nodes if {w.dtype for w in n.weights.values()} == {"float32"})
    comparison = asdict(found) | {
        "device": candidate.device,
        "without_answers": yardstick.without_answers,
        "in_fp32": list(dict.fromkeys(node.layer for node in exact)),
    }
    form = replace(form, comparison=comparison)
    replace(draft, form=form).write(final, path)
    return form
