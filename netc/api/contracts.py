"""What an entry's ONNX file says about itself: how to feed it, and how to read it."""

from collections.abc import Iterator
from dataclasses import replace

from netc.ir import CHANNELS, Graph, Value
from netc.ir.network import Decoding, Entry, Network, Record
from netc.passes import find_leak, free_maximums, free_minimums
from netc_runtime import data
from netc_runtime.contract import Contract, Generation, Output

from .sources import fields_of


def _form(flat: Graph, scores: Value, target: Record | None) -> str:
    if scores.type.probabilities:
        return "probabilities"
    if target and target.get("levels"):
        pixels = next((value for value in flat.inputs if value.name == target["name"]), None)
        causal = pixels and find_leak(flat.slice([scores]), pixels) is None
        return "causal logits" if causal else "logits"
    scored = target and target["kind"] in ("class", "labels", "mask", "text")
    return "logits" if scored else "numbers"


def _outputs(entry: Entry, flat: Graph) -> Iterator[Output]:
    lengths = {size.root: v.name for v in entry.graph.inputs if (size := v.type.lengths_of)}
    for value, scores in zip(entry.graph.outputs, flat.outputs, strict=True):
        target, found = entry.predicts.get(value.name), value.type
        form = _form(flat, scores, entry.fields[target] if target else None)
        class_axis = found.channel_axis if CHANNELS in found.axes else 0
        ragged = [(axis, lengths[size.root], size.steps) for axis, size in found.ragged.items()]
        yield Output(value.name, target, form, class_axis, ragged)


def _generated(entry: Entry, decoding: Decoding) -> Output:
    name = decoding.target
    ragged = [(0, f"{name}_lengths", ())] if entry.fields[name]["kind"] == "text" else []
    return Output(name, name, "generated", ragged=ragged)


def _inputs(entry: Entry) -> tuple[str, ...]:
    """Lengths come with their input, even where the layers read only a text aligned to it."""
    names = (value.name for value in entry.graph.inputs)
    owners = (name if name in entry.fields else name.removesuffix("_lengths") for name in names)
    generated = entry.decoding and entry.decoding.target
    return tuple(name for name in dict.fromkeys(owners) if name != generated)


def _fields(entry: Entry, provenance: data.Provenance) -> tuple[data.Field, ...]:
    """In the spec's order. A split depends on every class, so evaluation needs them all."""
    used = {*_inputs(entry), *entry.predicts.values()}
    records = (r for name, r in entry.fields.items() if name in used or r["kind"] == "class")
    return tuple(field.inheriting(provenance.fields, overrule=True) for field in fields_of(records))


def entry_contract(
    network: Network, entry: Entry, flat: Graph, provenance: data.Provenance
) -> Contract:
    if decoding := entry.decoding:
        samples = decoding.temperature is not None
        generation = Generation(decoding.target, decoding.max_length, samples)
        outputs = [_generated(entry, decoding)]
    else:
        generation, outputs = None, list(_outputs(entry, flat))
    return Contract(
        f"{network.name}.{entry.name}",
        _fields(entry, provenance),
        _inputs(entry),
        tuple(outputs),
        provenance.trained,
        provenance.holdout and replace(provenance.holdout, marks=""),  # only training needs them
        free_minimums(flat),
        free_maximums(flat),
        generation,
    )
