"""The data that an export below float32 is calibrated on, and what it loses on held-out data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netc.diagnostics import error
from netc_runtime import Model, data
from netc_runtime.data.splits import bind
from netc_runtime.evaluation import evaluate_table, find_tables, held_out, measured_fields
from netc_runtime.sampling import Sampling

_CALIBRATION_ROWS, _MEASURED_ROWS, _BATCH = 256, 5000, 8
# An output's headline is the first of these that it has. Those with a number are better when
# higher, and that many points make 1. For the others, a point is one percent of their value.
_HEADLINES = {"bleu": 1, "mean_iou": 100, "nats_per_token": 0, "top1": 100, "f1": 100}
_HEADLINES |= dict.fromkeys(("rmse", "mse", "nats_per_image", "mean"), 0)


@dataclass(frozen=True)
class Measurement:
    """Of the output that lost most."""

    output: str
    metric: str
    fp32: float
    value: float
    points_lost: float
    split: str
    examples: int


def _some(table: data.Table, count: int) -> tuple[data.Table, data.Table]:
    """At most `count` rows at random, and the others. A corpus is cut in two."""
    rows = np.arange(len(table))
    rows = rows if table.continuous else np.random.default_rng(0).permutation(rows)
    return table.select(np.sort(rows[:count])), table.select(np.sort(rows[count:]))


def _points(metric: str, fp32: float, value: float) -> float:
    unit = _HEADLINES[metric]
    lost = (fp32 - value) * unit if unit else 100 * (value - fp32) / max(abs(fp32), 1e-12)
    return round(float(np.nan_to_num(lost, nan=np.inf, posinf=np.inf)), 6)


class Yardstick:
    """With answers, it takes `netc eval`'s metric. Without, the agreement with float32."""

    def __init__(self, reference: Model, source: data.Source | None) -> None:
        self.reference, contract = reference, reference.contract
        self.without_answers: str | None = None  # why the metric is not `netc eval`'s
        try:
            self.fields = measured_fields(reference)
            tables = self._read(source)
        except data.Error as failure:
            if contract.generation or failure.code not in ("bad-data", "bad-model"):
                raise
            self.fields, self.without_answers = contract.required, failure.message
            tables = self._read(source)
        if not contract.trained and not contract.generation:
            self.without_answers = "the weights are untrained"
        self.reported = held_out(tables)
        name = next(split for split in ("train", "val", self.reported) if split in tables)
        # A table that must serve for both gives a quarter to calibration.
        share = len(tables[name]) // 4 if name == self.reported else _CALIBRATION_ROWS
        self._calibration, rest = _some(tables[name], min(max(share, 1), _CALIBRATION_ROWS))
        tables[name] = rest if len(rest) else tables[name]
        # What to keep in float32 is chosen on a test split only if there is no other.
        self.guiding = "val" if "val" in tables else name
        self._tables = {split: _some(table, _MEASURED_ROWS)[0] for split, table in tables.items()}
        self._baselines: dict[str, dict[str, dict[str, float]]] = {}

    def _read(self, source: data.Source | None) -> dict[str, data.Table]:
        if not self.fields:  # all its inputs are noise
            return {"all": data.Table("the samples", {"": np.zeros((1024, 0))}, named=False)}
        if source is None:
            raise error("no-data", "an export below fp32 needs data", hint="pass --data PATH")
        return find_tables(self.reference, source, self.fields)

    def _examples(self, table: data.Table) -> data.Examples:
        examples = data.Examples(bind(table, self.fields, self.reference.contract.fields)[1], table)
        examples.dither_seed = 0
        return examples

    def calibration(self) -> Iterator[data.Arrays]:
        """Batches of the inputs, the answers and the noise."""
        examples, contract = self._examples(self._calibration), self.reference.contract
        for rows, arrays in examples.in_order(_BATCH, skip=True):
            yield arrays | Sampling(seed=1).feed(contract, rows)

    def measure(self, model: Model, split: str) -> Measurement:
        found = (
            self._agreement(model, split) if self.without_answers else self._metric(model, split)
        )
        return max(found, key=lambda measurement: measurement.points_lost)

    def _metric(self, model: Model, split: str) -> Iterator[Measurement]:
        table = self._tables[split]
        if split not in self._baselines:
            outputs = evaluate_table(self.reference, table, split).outputs
            self._baselines[split] = {name: scores.metrics for name, scores in outputs.items()}
        result = evaluate_table(model, table, split)
        for name, scores in result.outputs.items():
            metric = next(metric for metric in _HEADLINES if metric in scores.metrics)
            pair = self._baselines[split][name][metric], scores.metrics[metric]
            yield Measurement(name, metric, *pair, _points(metric, *pair), split, result.examples)

    def _agreement(self, model: Model, split: str) -> Iterator[Measurement]:
        """The share of top labels that are float32's; for numbers, 1 less their relative error."""
        contract, sampling, count = model.contract, Sampling(seed=0), 0
        sums = {output.name: np.zeros(2) for output in contract.outputs}
        labelling = {
            output.name
            for output in contract.outputs
            if contract.trained and isinstance(contract.target_of(output), data.Class | data.Mask)
        }
        streams = (
            m.stream(self._examples(self._tables[split]), True, sampling)
            for m in (self.reference, model)
        )
        for (rows, _, wanted), (_, _, found) in zip(*streams, strict=True):
            count += len(rows)
            for name in sums:
                if name in labelling:
                    best = [both.probabilities(name).argmax(-1) for both in (wanted, found)]
                    sums[name] += (best[0] != best[1]).sum(), best[0].size
                else:
                    exact = wanted[name].astype(np.float64)
                    sums[name] += np.square(found[name] - exact).sum(), np.square(exact).sum()
        for name, (wrong, total) in sums.items():
            share = float(wrong / max(total, 1e-30)) ** (1 if name in labelling else 0.5)
            metric = "same_top1" if name in labelling else "closeness"
            yield Measurement(
                name, metric, 1, 1 - share, _points("top1", 1, 1 - share), split, count
            )
