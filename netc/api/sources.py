"""From a spec's records to the data readers' own objects."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace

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
    origin, declared = source_of(source, location), fields_of(inputs)
    if all(isinstance(field, data.Picture | data.Class) for field in declared):
        origin = replace(origin, val=0, test=0)  # no size depends on it, and it takes long
    tables, fields, _ = data.find_splits(origin, declared)
    train = tables["train"]
    unbound = {field.name for field in declared if field.bind is None}

    def sized(field: data.Field) -> data.Field:
        old = field.counterpart(known)
        if old and isinstance(old.bind, tuple) and field.name in unbound:
            same = all(map(train.find, old.bind))  # the weights go on reading the columns they did
            field = replace(field, bind=old.bind) if same else field
        if isinstance(field, data.Text):
            if field.size:  # nothing is open, and fitting a vocabulary takes long
                return field
            if isinstance(old, data.Text) and old.vocabulary and old.tokens == field.tokens:
                return old
        return field.fit(train)

    return [sized(field).to_json() for field in fields]
