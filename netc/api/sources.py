"""From a spec's records to the data readers' own objects."""

import os
from collections.abc import Iterable, Sequence

from netc.ir.network import Record
from netc_runtime import data

from .faults import Location


def fields_of(records: Iterable[Record]) -> tuple[data.Field, ...]:
    return tuple(data.field_from_json(dict(record)) for record in records)


def source_of(record: Record, location: Location | None) -> data.Source:
    return data.Source(**{**record, **({"location": os.fspath(location)} if location else {})})


def fit_records(
    inputs: Sequence[Record], source: Record, location: Location | None
) -> list[Record]:
    _, fields, _ = data.read_splits(source_of(source, location), fields_of(inputs))
    return [field.to_json() for field in fields]
