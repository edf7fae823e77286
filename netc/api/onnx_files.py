"""An entry as an ONNX file, with the metadata that makes the file all that deployment needs."""

from pathlib import Path

from netc.backends.onnx import OnnxModel, build_decoder, build_model, save_model
from netc.diagnostics import error, nearest
from netc.ir import CHANNELS, Graph
from netc.ir.network import Entry, Network
from netc.passes import find_leak, free_maximums, free_minimums, inline
from netc_runtime import data
from netc_runtime.contract import Contract, Generation, Output

from .sources import fields_of

_SCORED = ("class", "mask", "text")


def find_entry(network: Network, name: str | None) -> Entry:
    entries = {entry.name: entry for entry in network.entries}
    if name and name not in entries:
        raise error("unknown-name", f"there is no entry `{name}`", hint=nearest(name, entries))
    return entries[name] if name else network.entries[0]


def _contract(network: Network, entry: Entry, flat: Graph, provenance: data.Provenance) -> Contract:
    outputs = []
    lengths = {size.root: v.name for v in entry.graph.inputs if (size := v.type.lengths_of)}
    taken = {value.name for value in flat.inputs}
    for value, scores in zip(entry.graph.outputs, flat.outputs, strict=True):
        target, found = entry.predicts.get(value.name), value.type
        classifies = target is not None and (
            entry.fields[target]["kind"] in _SCORED or entry.fields[target].get("levels")
        )
        form = "probabilities" if found.probabilities else "logits" if classifies else "numbers"
        axis = found.channel_axis if CHANNELS in found.axes else 0
        ragged = [(axis, lengths[size.root], size.steps) for axis, size in found.ragged.items()]
        if target and entry.fields[target].get("levels") and form == "logits":
            own = next(v for v in flat.inputs if v.name == target) if target in taken else None
            form = "causal logits" if own and find_leak(flat.slice([scores]), own) is None else form
        outputs.append(Output(value.name, target, form, axis, ragged))
    # Lengths come with their input, even where the layers read only a text that is aligned to it.
    names = (value.name for value in entry.graph.inputs)
    owners = (name if name in entry.fields else name.removesuffix("_lengths") for name in names)
    inputs, generation = tuple(dict.fromkeys(owners)), None
    if decoding := entry.decoding:
        inputs = tuple(name for name in inputs if name != decoding.target)
        generation = Generation(
            decoding.target, decoding.max_length, decoding.temperature is not None
        )
        name, is_text = decoding.target, entry.fields[decoding.target]["kind"] == "text"
        outputs = [Output(name, name, "generated", 0, [(0, f"{name}_lengths", ())] * is_text)]
    used = dict.fromkeys([*inputs, *entry.predicts.values()])
    # A split depends on every class column, so evaluation needs them all to find it again.
    used |= {name: None for name, record in entry.fields.items() if record["kind"] == "class"}
    declared = fields_of(entry.fields[name] for name in used)
    fields = tuple(field.inheriting(provenance.fields, overrule=True) for field in declared)
    return Contract(
        f"{network.name}.{entry.name}",
        fields,
        inputs,
        tuple(outputs),
        provenance.trained,
        provenance.holdout,
        free_minimums(flat),
        free_maximums(flat),
        generation,
    )


def entry_model(
    network: Network, entry: Entry, provenance: data.Provenance
) -> tuple[Graph, OnnxModel]:
    flat = inline(entry.graph)
    contract = _contract(network, entry, flat, provenance)
    if entry.decoding:
        return flat, build_decoder(flat, entry.decoding, contract)
    return flat, build_model(
        flat, [output.name for output in contract.outputs], contract.metadata()
    )


def write_entry(
    network: Network, entry: Entry, arrays: data.Arrays, provenance: data.Provenance, path: Path
) -> None:
    save_model(entry_model(network, entry, provenance)[1], arrays, path)
