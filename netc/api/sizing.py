"""Compiling a spec that leaves sizes open, such as the number of classes."""

import os
from collections.abc import Sequence
from pathlib import Path

from netc.diagnostics import error
from netc.ir.network import Network, Record
from netc.spec import Overrides, compile_spec
from netc_runtime.data import Field

from .faults import Location
from .sources import fit_records
from .weight_files import find_weights, provenance_of


def _stored_fields(weights: Location | None) -> Sequence[Field]:
    stored = provenance_of(find_weights(weights)) if weights else None
    return stored.fields if stored else ()


def _stored_records(weights: Location | None, inputs: Sequence[Record]) -> list[Record] | None:
    """The inputs as a file of weights knows them, if it knows them all."""
    fields = _stored_fields(weights)
    known = {(field.name, field.kind) for field in fields}
    if all((record["name"], record["kind"]) in known for record in inputs):
        return [field.to_json() for field in fields]
    return None


def compile_sized(
    spec: Location,
    overrides: Overrides,
    data: Location | None,
    weights: Location | None,
    *,
    download: bool = False,
    start: Location | None = None,
) -> Network:
    """Open sizes come from `data`, or else from `weights`, or else from the spec's own source.

    `start` is the weights to go on from: their vocabularies settle `vocab: auto` before all else.
    Without `download`, a named data set is fetched only if the spec cannot do without it.
    """

    def fit(inputs: Sequence[Record], source: Record, needed: bool) -> Sequence[Record] | None:
        if not data and (stored := _stored_records(weights, inputs)):
            return stored
        location = source["location"]
        worth_reading = location and (needed or download or os.path.exists(location))
        if data or source["rows"] or worth_reading:
            return fit_records(inputs, source, data, _stored_fields(start))
        if needed:
            message = "an input takes its size from the data, and there is none"
            raise error("no-data", message, hint="pass --data, or write a size in place of `auto`")
        return None

    return compile_spec(Path(spec), overrides, fit)
