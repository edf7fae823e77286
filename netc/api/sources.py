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
    inputs: Sequence[Record],
    source: Record,
    location: Location | None,
    known: Sequence[data.Field] = (),
) -> list[Record]:
    """The inputs with their sizes. A text takes that of a `known` vocabulary, to inherit it."""
    tables, fields, _ = data.find_splits(source_of(source, location), fields_of(inputs))

    def sized(field: data.Field) -> data.Field:
        if isinstance(field, data.Text):
            if field.size:  # nothing is open, and fitting a vocabulary takes long
                return field
            if (old := field.counterpart(known)) and old.vocabulary and old.tokens == field.tokens:
                return old
        return field.fit(tables["train"])

    return [sized(field).to_json() for field in fields]
