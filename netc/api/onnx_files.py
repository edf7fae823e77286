"""An entry as an ONNX file, with the metadata that makes the file all that deployment needs."""

from pathlib import Path

from netc.backends.onnx import OnnxModel, build_model, save_model
from netc.diagnostics import error, nearest
from netc.ir import CHANNELS, Graph
from netc.ir.network import Entry, Network
from netc.passes import free_minimums, inline
from netc_runtime import data
from netc_runtime.contract import Contract, Output

from .sources import fields_of


def find_entry(network: Network, name: str | None) -> Entry:
    entries = {entry.name: entry for entry in network.entries}
    if name and name not in entries:
        raise error("unknown-name", f"there is no entry `{name}`", hint=nearest(name, entries))
    return entries[name] if name else network.entries[0]


def _contract(network: Network, entry: Entry, flat: Graph, provenance: data.Provenance) -> Contract:
    outputs = []
    for value in entry.graph.outputs:
        target, found = entry.predicts.get(value.name), value.type
        classifies = target is not None and entry.fields[target]["kind"] != "tensor"
        form = "probabilities" if found.probabilities else "logits" if classifies else "numbers"
        axis = found.channel_axis if CHANNELS in found.axes else 0
        outputs.append(Output(value.name, target, form, axis))
    inputs = tuple(value.name for value in entry.graph.inputs)
    used = dict.fromkeys([*inputs, *entry.predicts.values()])
    # A split depends on every class column, so evaluation needs them all to find it again.
    used |= {name: None for name, record in entry.fields.items() if record["kind"] == "class"}
    declared = fields_of(entry.fields[name] for name in used)
    fields = tuple(field.inheriting(provenance.fields, overrule=True) for field in declared)
    minimums = free_minimums(flat)
    name = f"{network.name}.{entry.name}"
    return Contract(
        name, fields, inputs, tuple(outputs), provenance.trained, provenance.holdout, minimums
    )


def entry_model(
    network: Network, entry: Entry, provenance: data.Provenance
) -> tuple[Graph, OnnxModel]:
    flat = inline(entry.graph)
    metadata = _contract(network, entry, flat, provenance).metadata()
    return flat, build_model(flat, [value.name for value in entry.graph.outputs], metadata)


def write_entry(
    network: Network, entry: Entry, arrays: data.Arrays, provenance: data.Provenance, path: Path
) -> None:
    save_model(entry_model(network, entry, provenance)[1], arrays, path)
