"""Running a model and its import on the same random values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from netc.diagnostics import Error, error
from netc.ir import show

from .inputs import Input, free_sizes
from .source import Array, Source

TOLERANCE = 1e-4
MOST = 1e-2  # for a model in float16, or one that magnifies its own rounding
_ODD_AFTER_HALVINGS = (1, 2, 4, 8, 16, 31)  # added to a free size, to show any rounding of it
_SQUASHING = ("Softmax", "Sigmoid")
_REARRANGING = ("Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")


@dataclass(frozen=True)
class Trial:
    feeds: list[dict[str, Array]]  # for the model, in batches of the size that it takes
    values: list[Array]  # of each input, for the import
    lengths: list[Array]

    @classmethod
    def draw(
        cls,
        source: Source,
        inputs: Sequence[Input],
        rows: int,
        sizes: Mapping[str, int],
        positive: bool = False,
        ragged: bool = False,
    ) -> "Trial":
        """At least this many rows."""
        batch = next((n for found in inputs if isinstance(n := found.port.shape[0], int)), rows)
        rows, random = -(-rows // batch) * batch, np.random.default_rng(rows)
        feed, values, lengths = {}, [], []
        for found in inputs:
            feed[found.port.name], own = found.draw(random, rows, sizes, positive)
            counts = np.full(rows, own.shape[1] if own.ndim > 1 else 1)
            if any(port.name == f"{found.port.name}_lengths" for port in source.inputs):
                counts -= np.arange(rows) * 5 * ragged
                feed.setdefault(f"{found.port.name}_lengths", counts)
            values.append(own)
            lengths.append(counts)
        starts = range(0, rows, batch)
        return cls(
            [{n: a[at : at + batch] for n, a in feed.items()} for at in starts], values, lengths
        )

    def own_feed(self, names: Sequence[str], imported: Source) -> dict[str, Array]:
        feed = dict(zip(names, self.values, strict=True))
        feed |= {f"{n}_lengths": counts for n, counts in zip(names, self.lengths, strict=True)}
        return {port.name: feed[port.name] for port in imported.inputs}


def _before_squashing(source: Source, output: str) -> str:
    """The logits of an output of probabilities, and otherwise the output."""
    producers, name = {node.output[0]: node for node in source.nodes}, output
    while (node := producers.get(name)) and node.op_type in _REARRANGING:
        name = node.input[0]
    return node.input[0] if node and node.op_type in _SQUASHING else output


def _difference(expected: Array, found: Array) -> float:
    """Relative to the largest value. Where one is not finite, the other must not be."""
    expected, found = (np.asarray(a, np.float64).reshape(len(a), -1) for a in (expected, found))
    finite = np.isfinite(expected)
    if expected.shape != found.shape or (finite != np.isfinite(found)).any():
        return np.inf
    gap = np.abs(expected[finite] - found[finite]).max(initial=0)
    return float(gap / max(np.abs(expected[finite]).max(initial=0), 1e-30))


def _sorted_rows(array: Array) -> Array:
    return np.sort(array.reshape(len(array), -1))


def _rounding(source: Source, trial: Trial, output: str) -> float:
    """How far the model's own output moves when its inputs change in their last few bits."""
    random = np.random.default_rng(0)

    def nudged(array: Array) -> Array:
        if array.dtype.kind != "f":
            return array
        return (array * random.uniform(1 - 1e-6, 1 + 1e-6, array.shape)).astype(array.dtype)

    others = [{name: nudged(array) for name, array in feed.items()} for feed in trial.feeds]
    results = [found[0] for found in source.run([*trial.feeds, *others], [output])]
    return _difference(
        np.concatenate(results[: len(others)]), np.concatenate(results[len(others) :])
    )


def _trials(
    source: Source, inputs: Sequence[Input], wanted: Sequence[str]
) -> Iterator[tuple[Trial, list[Array]]]:
    """With the model's results. Free axes take other sizes than they had while it was converted."""

    def run(*trials: Trial) -> Iterator[tuple[Trial, list[Array]]]:
        results = iter(source.run([feed for trial in trials for feed in trial.feeds], wanted))
        for trial in trials:
            batches = [next(results) for _ in trial.feeds]
            yield (
                trial,
                [
                    np.concatenate(list(map(np.atleast_1d, parts)))
                    for parts in zip(*batches, strict=True)
                ],
            )

    yield from run(
        Trial.draw(source, inputs, 3, free_sizes(inputs, 32), ragged=True),
        Trial.draw(source, inputs, 1, free_sizes(inputs), positive=True),
    )
    for more in _ODD_AFTER_HALVINGS if free_sizes(inputs) else ():
        with suppress(Error):  # the model does not take this size
            yield from run(Trial.draw(source, inputs, 1, free_sizes(inputs, more)))


def largest_difference(
    source: Source, inputs: Sequence[Input], imported: Source, names: Sequence[str]
) -> float:
    """`names` are the import's for the inputs. Raises if the two compute different things."""
    wanted, own_wanted = (
        [*model.outputs, *(_before_squashing(model, name) for name in model.outputs)]
        for model in (source, imported)
    )
    trials = list(_trials(source, inputs, wanted))
    free = bool(free_sizes(inputs))
    try:
        results = imported.run([trial.own_feed(names, imported) for trial, _ in trials], own_wanted)
    except Error as failure:
        raise _mismatch(source, "fail where it runs", failure.diagnostics[0].label, free) from None
    half = any(array.dtype == np.float16 for array in source.arrays.values())
    tolerance, count, worst = MOST if half else TOLERANCE, len(source.outputs), 0.0
    for index, output in enumerate(source.outputs):
        if not any(np.isfinite(expected[index]).all() for _, expected in trials):
            message = f"{source.path} gives no finite {output!r}, so its import cannot be checked"
            raise error("bad-model", message)
        for (trial, expected), found in zip(trials, results, strict=True):
            gap, at = _difference(expected[index], found[index]), count + index
            if wanted[at] != output and own_wanted[at] != own_wanted[index]:
                # A softmax can hide a fault in the logits, and magnifies their rounding.
                gap /= max(1.0, float(np.nan_to_num(np.abs(expected[at]), posinf=0).max()))
                gap = max(gap, _difference(*map(_sorted_rows, (expected[at], found[at]))))
            if gap > tolerance and gap > min(10 * _rounding(source, trial, wanted[at]), MOST):
                shapes = ", ".join(show(array.shape) for array in trial.feeds[0].values())
                label = f"they differ by {gap:.1e} relative, on {shapes}"
                raise _mismatch(source, f"give another {output!r}", label, free)
            worst = max(worst, gap)
    return worst


def _mismatch(source: Source, fault: str, label: str, free: bool) -> Error:
    message = f"the import of {source.path} would {fault}, so nothing was written"
    hint = "--shape imports it for one size" if free else None
    return error("mismatch", message, label=label, hint=hint)
