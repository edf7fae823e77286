"""Running a model and its import on the same random values."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from netc.backends.agreement import TOLERANCE, difference
from netc.diagnostics import Error, error
from netc.ir import show

from .inputs import Input, free_sizes
from .source import Array, Source
from .trials import Trial, planned_for
from .writing import Spec

_MOST_MAGNIFIED = 1e-2
_WHEN_LARGE = 1e-3  # such values look for clipping and LRN, and round more coarsely on their way
_TINY = 1e-30  # an output may be of any size, so nothing counts as small
_LARGEST_ROWS, _LARGEST_MORE = 3, 32
_ODD_AFTER_HALVINGS = (1, 2, 4, 8, 16, 31)  # added to a free size, to show any rounding of it
_SQUASHING = ("Softmax", "Sigmoid")
_REARRANGING = ("Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")


def check_limits(source: Source, inputs: Sequence[Input]) -> None:
    """For the largest run that an import makes, so that the smaller ones are not made in vain."""
    planned_for(source, inputs, _LARGEST_ROWS, free_sizes(inputs, _LARGEST_MORE))


def _wanted(source: Source) -> list[str]:
    """The outputs; then for each, its logits if it is probabilities, and otherwise itself."""
    producers, logits = {node.output[0]: node for node in source.nodes if node.output}, []
    for output in source.outputs:
        name = output
        while (node := producers.get(name)) and node.op_type in _REARRANGING:
            name = node.input[0]
        logits.append(node.input[0] if node and node.op_type in _SQUASHING else output)
    return [*source.outputs, *logits]


def _rows(array: Array, sort: bool = False) -> Array:
    """The import may leave out axes of size 1, and may hold its logits in another order."""
    rows = np.atleast_1d(array).reshape(len(array), -1)
    return np.sort(rows) if sort else rows


def _nudged(trial: Trial) -> Trial:
    """With its inputs changed in their last few bits."""
    random = np.random.default_rng(0)

    def nudge(array: Array) -> Array:
        if array.dtype.kind != "f":
            return array
        return (array * random.uniform(1 - 1e-6, 1 + 1e-6, array.shape)).astype(array.dtype)

    return replace(trial, feeds=[{n: nudge(a) for n, a in feed.items()} for feed in trial.feeds])


def _is_rounding(expected: Array, found: Array, nudged: Array) -> bool:
    """Whether the import strays no more than the model does, in most values as in the worst."""
    finite = np.isfinite(expected)
    own, models = (
        np.quantile(np.abs(expected[finite] - other[finite]), (0.5, 0.9, 0.99, 1))
        for other in (found, nudged)
    )
    return bool((own <= np.maximum(10 * models, TOLERANCE * np.abs(expected[finite]).max())).all())


def _trials(source: Source, inputs: Sequence[Input]) -> Iterator[tuple[Trial, list[Array]]]:
    """With the model's results. Free axes take other sizes than they had while it was converted."""
    sizes, largest = free_sizes(inputs), free_sizes(inputs, _LARGEST_MORE)
    for trial in (
        Trial.draw(source, inputs, _LARGEST_ROWS, largest, ragged=True),
        Trial.draw(source, inputs, 1, sizes, "positive"),
        Trial.draw(source, inputs, 1, sizes, "large"),
    ):
        yield trial, trial.run(_wanted(source))
    for more in _ODD_AFTER_HALVINGS if sizes else ():
        with suppress(Error):  # the model does not take this size
            trial = Trial.draw(source, inputs, 1, free_sizes(inputs, more))
            yield trial, trial.run(_wanted(source))


def _gap(trial: Trial, name: str, expected: Array, found: Array, sort: bool) -> tuple[float, bool]:
    """How far apart two results are, and whether rounding explains that."""
    expected, found = _rows(expected, sort), _rows(found, sort)
    gap = difference(expected, found, _TINY)
    allowed = _WHEN_LARGE if trial.kind == "large" else TOLERANCE
    if not allowed < gap <= _MOST_MAGNIFIED:
        return gap, gap <= allowed
    return gap, _is_rounding(expected, found, _rows(_nudged(trial).run([name])[0], sort))


def largest_difference(
    source: Source, inputs: Sequence[Input], imported: Source, spec: Spec
) -> float:
    """Raises if the two compute different things."""
    wanted, own_wanted, trials = _wanted(source), _wanted(imported), list(_trials(source, inputs))
    feeds = [trial.own_feed(spec.inputs, imported) for trial, _ in trials]
    try:
        results = imported.run(feeds, own_wanted)
    except Error as failure:
        raise _mismatch(source, "fail where it runs", failure.diagnostics[0].label) from None
    if spec.target and spec.target.axis > 1:
        for found in results:
            found[0] = np.moveaxis(found[0], 1, spec.target.axis)
    worst = 0.0
    for index, output in enumerate(source.outputs):
        if not any(np.isfinite(expected[index]).all() for _, expected in trials):
            message = f"{source.path} gives no finite {output!r}, so its import cannot be checked"
            raise error("bad-model", message)
        for (trial, expected), found in zip(trials, results, strict=True):
            logits = len(source.outputs) + index
            if wanted[logits] != output and own_wanted[logits] != own_wanted[index]:
                # A softmax can hide a fault in the logits, and magnifies their rounding.
                gap, agree = _gap(trial, wanted[logits], expected[logits], found[logits], True)
                size = float(np.nan_to_num(np.abs(expected[logits]), posinf=0).max(initial=1))
                after = difference(_rows(expected[index]), _rows(found[index]), _TINY) / size
                agree, gap = agree and after <= max(TOLERANCE, 2 * gap), max(gap, after)
            else:
                gap, agree = _gap(trial, output, expected[index], found[index], False)
            if not agree:
                shapes = ", ".join(show(array.shape) for array in trial.feeds[0].values())
                label = f"they differ by {gap:.1e} relative, on {shapes}"
                raise _mismatch(source, f"give another {output!r}", label)
            worst = max(worst, gap)
    return worst


def _mismatch(source: Source, fault: str, label: str) -> Error:
    message = f"the import of {source.path} would {fault}, so nothing was written"
    return error("mismatch", message, label=label, hint=source.hint)
