"""Sizes and names that a spec leaves open, taken from data or from trained weights."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from netc.diagnostics import Diagnostic, error
from netc.ir.network import Record

from .bindings import bare_param
from .document import Item
from .inputs import ASSUMED_SIZE, open_key
from .overrides import SET, assign
from .report import Report

# It takes the inputs' records, the data's, and whether the spec cannot do without the data.
# It returns the inputs' records as fitted, or None if there is no data.
type Fit = Callable[[Sequence[Record], Record, bool], Sequence[Record] | None]


def with_data_sizes(
    document: Item, records: Mapping[str, Record], data: Record, fit: Fit | None, report: Report
) -> Item | None:
    """The document with the sizes that the data gives, if there is data.

    Those are each `auto`, and a `classes` that is a param which --set has not given.
    """
    items, params = document.section("inputs"), document.section("params")
    automatic = {name: key for name, record in records.items() if (key := open_key(record))}
    open_keys, wanted = dict(automatic), dict(records)
    for name, record in records.items():
        param = bare_param(items[name].get("classes"), params)
        is_default = param and params[param].at.source.name != SET and not record.get("labels")
        if record["kind"] in ("class", "labels") and is_default:
            open_keys[name], wanted[name] = "classes", {**record, "count": None}
    if not open_keys:
        return None
    found = fit(list(wanted.values()), data, bool(automatic)) if fit else None
    if found is None:
        for name, key in automatic.items():
            message = f"`{name}` takes its `{key}` from the data; {ASSUMED_SIZE} is assumed here"
            at = (items[name].get(key) or items[name]).at
            report.add(Diagnostic("assumed-size", message, at, hint="pass --data", severity="note"))
        return None
    for record in found:
        if key := open_keys.get(name := record["name"]):
            written = items[name].get(key)
            at, param = (written or items[name]).at, bare_param(written, params)
            value = Item.of(record[{"classes": "count", "vocab": "size"}.get(key, key)], at)
            keys = ("params", param) if param else ("inputs", name, key)
            document = assign(document, keys, value)
    return document


def with_trained_inputs(document: Item, weights: Item) -> Item:
    """Write what a module's weights learned about its inputs into its spec."""
    from netc_runtime import data  # NumPy is slow to import, and most specs never need it

    try:
        provenance = data.read_provenance(Path(weights.value))
    except data.Error as failure:
        raise error(failure.code, failure.message, weights.at, hint=failure.hint) from None
    inputs = document.section("inputs")
    for field in provenance.fields if provenance else ():
        if field.name not in inputs:
            continue
        record, item = field.to_json(), inputs[field.name]
        item.mapping(f"the input `{field.name}`")
        fitted = {key: record.get(key) for key in ("vocabulary", "segmenter", "bind")}
        if (vocab := item.get("vocab")) and vocab.value == "auto":
            fitted["vocab"] = record.get("size")
        if labels := record.get("labels"):
            fitted["classes"] = [*labels, *(f"#{i}" for i in range(len(labels), record["count"]))]
        if (param := bare_param(item.get("classes"), document.section("params"))) and labels:
            document = assign(document, ("params", param), Item(record["count"], weights.at))
        shape = item.get("shape")
        if field.kind == "tensor" and (shape is None or shape.value == "auto"):
            fitted["shape"] = record["shape"]
        item = item.updated({k: Item.of(v, weights.at) for k, v in fitted.items() if v is not None})
        document = assign(document, ("inputs", field.name), item)
    return document
