"""`netc check --data`: what training would see, found by reading all of it."""

from dataclasses import dataclass

import numpy as np

from netc.ir.network import Network
from netc_runtime import data
from netc_runtime.data.text import UNKNOWN

from .faults import Location
from .sources import fields_of, source_of


@dataclass(frozen=True)
class SequenceFacts:
    """Of one text or ragged tensor in one split. Lengths count <eos>, and follow `truncate`."""

    median: int
    longest: int
    empty: int  # rows
    unknown: float | None  # the share of a text's tokens that are <unk>


@dataclass(frozen=True)
class DataReport:
    splits: dict[str, int]  # the usable rows of each
    classes: dict[str, dict[str, dict[str, int]]]  # by input, then label, then split
    columns: dict[str, list[str]]  # what each input reads, in a source that has columns
    unreadable: list[str]
    vocabularies: dict[str, int]  # the tokens that each text has ids for, special ones included
    sequences: dict[str, dict[str, SequenceFacts]]  # by input, then split


def _facts(field: data.Sequential, examples: data.Examples) -> SequenceFacts:
    found = examples.ragged[field.name]
    lengths, unknown, ends = found.lengths[examples.rows], None, 0
    if isinstance(field, data.Text):
        unknown = int(np.count_nonzero(found.values == UNKNOWN)) / max(len(found.values), 1)
        ends = field.eos
    empty = int(np.count_nonzero(lengths <= ends))
    return SequenceFacts(int(np.median(lengths)), int(lengths.max()), empty, unknown)


def report_data(network: Network, location: Location) -> DataReport:
    source = source_of(network.data, location)
    tables, fields, _ = data.read_splits(source, fields_of(network.fields.values()))
    train = tables["train"]
    columns = {f.name: read for f in fields if train.named and (read := f.columns(train))}
    vocabularies = {f.name: len(f.vocabulary or ()) for f in fields if isinstance(f, data.Text)}
    report = DataReport({}, {}, columns, [], vocabularies, {})
    for split, table in tables.items():
        examples = data.Examples(fields, table)
        examples.scan(keep_bytes=0)
        report.splits[split] = len(examples)
        report.unreadable.extend(examples.unreadable)
        for field in fields:
            if isinstance(field, data.Sequential):
                report.sequences.setdefault(field.name, {})[split] = _facts(field, examples)
            if isinstance(field, data.Class | data.Labels):
                labels, found = field.labels or (), examples.arrays[field.name][examples.rows]
                ids = found.nonzero()[1] if isinstance(field, data.Labels) else found
                counts = np.bincount(ids, minlength=len(labels))
                for label, count in zip(labels, counts.tolist(), strict=False):
                    report.classes.setdefault(field.name, {}).setdefault(label, {})[split] = count
    return report
