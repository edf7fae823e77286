"""Random inputs, as a model takes them and as its import does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .inputs import Input, Values
from .planning import Tensor, planned
from .source import Array, Source


def _lengths_of(source: Source, found: Input) -> str | None:
    name = f"{found.port.name}_lengths"
    return name if any(port.name == name for port in source.inputs) else None


def _batch(inputs: Sequence[Input], rows: int) -> int:
    return next((n for found in inputs if isinstance(n := found.port.shape[0], int)), rows)


def planned_for(
    source: Source, inputs: Sequence[Input], rows: int, sizes: Mapping[str, int]
) -> Source:
    batch, tensors = _batch(inputs, rows), dict[str, Tensor]()
    for found in inputs:
        if lengths := _lengths_of(source, found):
            tensors.setdefault(lengths, Tensor.of("int64", (batch,)))
        tensors[found.port.name] = Tensor.of(found.port.dtype, found.shape(batch, sizes))
    if (key := tuple(tensors.items())) not in source.plans:
        source.plans[key] = planned(source, tensors)
    return source.plans[key]


@dataclass(frozen=True)
class Trial:
    source: Source  # planned for these sizes
    feeds: list[dict[str, Array]]  # for the model, in batches of the size that it takes
    values: list[Array]  # of each input, for the import
    lengths: list[Array]
    kind: Values

    @classmethod
    def draw(
        cls,
        source: Source,
        inputs: Sequence[Input],
        rows: int,
        sizes: Mapping[str, int],
        kind: Values = "normal",
        ragged: bool = False,
    ) -> "Trial":
        """At least this many rows."""
        source, batch = planned_for(source, inputs, rows, sizes), _batch(inputs, rows)
        rows, random = -(-rows // batch) * batch, np.random.default_rng(rows)
        feed, values, lengths = {}, [], []
        for found in inputs:
            feed[found.port.name], own = found.draw(random, found.shape(rows, sizes), kind)
            counts = np.full(rows, own.shape[1] if own.ndim > 1 else 1)
            if name := _lengths_of(source, found):
                counts -= np.arange(rows) * 5 * ragged
                feed.setdefault(name, counts)
            values.append(own)
            lengths.append(counts)
        feeds = [{n: a[at : at + batch] for n, a in feed.items()} for at in range(0, rows, batch)]
        return cls(source, feeds, values, lengths, kind)

    def run(self, wanted: Sequence[str]) -> list[Array]:
        batches = zip(*self.source.run(self.feeds, wanted), strict=True)
        return [np.concatenate(list(map(np.atleast_1d, parts))) for parts in batches]

    def own_feed(self, names: Sequence[str], imported: Source) -> dict[str, Array]:
        feed = dict(zip(names, self.values, strict=True))
        feed |= {f"{n}_lengths": counts for n, counts in zip(names, self.lengths, strict=True)}
        return {port.name: feed[port.name] for port in imported.inputs}
