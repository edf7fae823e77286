"""`netc check --data`: what training would see, found by reading all of it."""

from dataclasses import dataclass

import numpy as np

from netc.ir.network import Network
from netc_runtime import data

from .faults import Location
from .sources import fields_of, source_of


@dataclass(frozen=True)
class DataReport:
    splits: dict[str, int]  # the usable rows of each
    classes: dict[str, dict[str, dict[str, int]]]  # by input, then label, then split
    columns: dict[str, list[str]]  # what each input reads, in a source that has columns
    unreadable: list[str]


def report_data(network: Network, location: Location) -> DataReport:
    source = source_of(network.data, location)
    tables, fields, _ = data.read_splits(source, fields_of(network.fields.values()))
    columns = {f.name: f.columns(tables["train"]) for f in fields if tables["train"].named}
    report = DataReport({}, {}, columns, [])
    for split, table in tables.items():
        examples = data.Examples(fields, table)
        examples.scan(keep_bytes=0)
        report.splits[split] = len(examples)
        report.unreadable.extend(examples.unreadable)
        for field in fields:
            if isinstance(field, data.Class):
                labels = field.labels or ()
                counts = np.bincount(
                    examples.arrays[field.name][examples.rows], minlength=len(labels)
                )
                for label, count in zip(labels, counts.tolist(), strict=False):
                    report.classes.setdefault(field.name, {}).setdefault(label, {})[split] = count
    return report
