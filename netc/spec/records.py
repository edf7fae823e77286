"""Inputs as the fields of the data, with what the layers and the losses ask of each."""

from collections.abc import Iterable, Mapping, Sequence

from netc.ir import Free, Graph, Value
from netc.ir.network import Objective, Record
from netc.ops.encoding import ScalePixels
from netc.ops.sequences import Shift
from netc.passes import free_maximums, free_minimums

from .inputs import Declared

_NUMBERS = ("tensor", "frames")


def input_records(inputs: Mapping[str, Declared], sources: Sequence[str]) -> dict[str, Record]:
    """The inputs as fields of the data; those that are not `sources` are targets."""
    found = {n: {**declared.record, "target": n not in sources} for n, declared in inputs.items()}
    for record in found.values():
        record["target"] &= record["kind"] != "noise"
    image = next((record for record in found.values() if record["kind"] == "image"), {})
    for record in found.values():
        if record["kind"] == "mask" and image:  # a mask is framed as its image is
            size, mask_size = min(image["shape"][1:]), min(record["shape"])
            resize = image["resize"] and image["resize"] * mask_size // size
            record |= {"resize": resize, "fit_by": image["fit_by"]}
    return dict(found)


def with_lengths(fields: Mapping[str, Record], flat: Graph) -> dict[str, Record]:
    """With what the layers ask of each ragged input: its limits, and whether it ends in <eos>."""
    least, most = free_minimums(flat), free_maximums(flat)
    shifted = {node.inputs[0].type.shape[0] for node in flat.nodes if isinstance(node.op, Shift)}
    found = dict(fields)
    for value in flat.inputs:
        if isinstance(size := value.type.ragged.get(0), Free) and value.name in found:
            record = {"shortest": least[size.root], "longest": most.get(size.root)}
            if value.type.is_text:
                record["eos"] = size in shifted and not fields[value.name]["window"]
            found[value.name] = {**fields[value.name], **record}
    return found


def with_ranges(fields: Mapping[str, Record], predicted: Iterable[Value]) -> dict[str, Record]:
    """With what black and white are in each predicted image."""
    found = dict(fields)
    for value in predicted:
        if isinstance(value.type.pending, ScalePixels) and value.name in found:
            black, white = value.type.pending.ends()
            found[value.name] = {**found[value.name], "black": black, "white": white}
    return found


def for_training(
    fields: Mapping[str, Record], objectives: Iterable[Objective]
) -> dict[str, Record]:
    """With the tensors that a loss needs in 0..1. An entry takes any numbers."""
    shares = {name for objective in objectives for name in objective.shares}
    return {
        name: {**record, "shares": True}
        if name in shares and record["kind"] in _NUMBERS
        else record
        for name, record in fields.items()
    }
