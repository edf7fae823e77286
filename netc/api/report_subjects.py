"""A run's weights and a bounded sample of its data, made ready for a page to look at."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from netc.ir import Node, Value
from netc.ir.network import Entry, Network
from netc.ops.activations import Identity
from netc.passes import function_hash, inline
from netc.passes.speed import Program
from netc.reporting import FEATURES, Run, Subject, feature_vector
from netc_runtime import Model, data
from netc_runtime.data.downloads import DATASETS
from netc_runtime.data.splits import bind
from netc_runtime.evaluation import find_tables

from .calibrating import Probe
from .faults import Location
from .onnx_files import write_entry
from .sources import fields_of, source_of
from .starting_weights import match
from .weight_files import read_weights


@dataclass(frozen=True)
class Wanted:
    data: Location | None
    split: str | None
    rows: int


def _survey_entry(network: Network, program: Program) -> tuple[Entry, Value | None]:
    """The network's outputs under their own names, and the vector that images are compared by."""
    flat = program.graph
    outputs = {o.name: v for o, v in zip(network.graph.outputs, flat.outputs, strict=True)}
    scores = (
        outputs[o]
        for o, name in network.predicts.items()
        if network.fields[name]["kind"] == "class"
    )
    if features := feature_vector(flat, scores):
        outputs[FEATURES] = features
    copies = [Node(Identity(), (v,), (Value(name, v.type),)) for name, v in outputs.items()]
    graph = replace(flat, nodes=(*flat.nodes, *copies)).slice(node.outputs[0] for node in copies)
    return Entry("report", graph, network.fields, network.predicts), features


def _source(run: Run, network: Network, wanted: Wanted) -> data.Source | None:
    """A data set is downloaded only if it is asked for, or if the run has used it."""
    source = source_of(network.data, wanted.data or run.data)
    unused = str(source.location) in DATASETS and not (wanted.data or run.outcome.run)
    if unused or not (source.location or source.rows):
        run.notes.append("No data was read, so there are no examples. Give some with --data.")
        return None
    return source


def _examples(
    model: Model,
    source: data.Source,
    fields: Sequence[data.Field],
    wanted: Wanted,
    notes: list[str],
) -> tuple[data.Examples, str]:
    tables = find_tables(model, source, fields, wanted.split)
    # A report is looked at again and again, which would use up a test split.
    split = wanted.split or next(s for s in ("val", "all", "test", "train") if s in tables)
    table, total = tables[split], len(tables[split])
    order = np.arange(total) if table.continuous else np.random.default_rng(0).permutation(total)
    table = table.select(order[: wanted.rows])
    examples = data.Examples(bind(table, fields)[1], table)
    examples.scan(1 << 28)
    if examples.unreadable:
        notes.append(data.unreadable_report(examples.unreadable, 3))
    part = "the data" if split == "all" else f"the {split} split"
    place = source.location or "the spec"
    return examples, f"Examples are from {len(table):,} of the {total:,} rows of {part} in {place}."


def open_subject(run: Run, wanted: Wanted, scratch: Path) -> tuple[Subject | None, str | None]:
    """With a line about its examples. Whatever is missing adds to the run's notes."""
    if (network := run.network) is None or run.weights is None:
        return None, None
    flat, found = inline(network.graph), data.read_provenance(run.weights)
    if found is None or found.edited_model or found.function != function_hash(flat):
        run.notes.append(
            "The weights were trained in an edited model.py, or for another function than the"
            " spec's, so the page shows nothing that needs them."
        )
        return None, None
    provenance = found
    program = Program(flat, match(read_weights(run.weights), flat, str(run.weights), False))
    fields = [f.inheriting(found.fields, overrule=True) for f in fields_of(network.fields.values())]
    (entry, features), numbers = _survey_entry(network, program), itertools.count()

    def opened(entry: Entry) -> Model:
        path = scratch / f"{next(numbers)}.onnx"
        write_entry(network, entry, program.arrays, provenance, path)
        return Model(path, "cpu")

    def probe(values: Sequence[Value]) -> Probe:
        return Probe(replace(program, graph=flat.slice(values)), values, scratch)

    model = examples = line = None
    try:
        if source := _source(run, network, wanted):
            if not found.trained:  # labels and vocabularies are fitted as a run would fit them
                _, fields, holdout = data.read_splits(source, fields)
                provenance = replace(found, fields=tuple(fields), holdout=holdout)
            model = opened(entry)
            given = [field for field in fields if not isinstance(field, data.Noise)]
            examples, line = _examples(model, source, given, wanted, run.notes)
    except data.Error as failure:
        if wanted.data or wanted.split:
            raise
        run.notes.append(f"The data cannot be read: {failure.message}. Give it with --data.")
    model = model or opened(entry)
    return Subject(network, program, fields, model, features, examples, probe, opened), line
