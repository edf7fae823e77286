"""The weights that a build starts with: pre-trained ones, and the rest drawn from a seed."""

import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netc.diagnostics import Diagnostic, error, note, quoted
from netc.ir import Graph, Weight, show
from netc.ir.graph import join
from netc.ir.network import Network
from netc.ops.dense import Embed
from netc.passes import function_hash, inline, weights_of
from netc_runtime import data

from .faults import Location
from .sources import fields_of
from .weight_files import find_weights, provenance_of, read_weights

_CHUNK = 1 << 22  # values that share a random stream, and so a thread


def draw(weights: Mapping[str, Weight], seed: int) -> data.Arrays:
    """Each weight has streams of its own, so no layer's values depend on another layer."""
    arrays = {name: np.empty(weight.shape, weight.dtype) for name, weight in weights.items()}

    def fill(name: str, offset: int) -> None:
        values: NDArray[Any] = arrays[name].reshape(-1)[offset : offset + _CHUNK]
        start = weights[name].start.given(*weights[name].fans)
        if start.kind == "constant":
            values[:] = start.scale
            return
        random = np.random.Generator(np.random.SFC64([seed, zlib.crc32(name.encode()), offset]))
        if start.kind == "normal":
            random.standard_normal(dtype=np.float32, out=values)
            values *= start.scale
        else:
            random.random(dtype=np.float32, out=values)
            values *= 2 * start.scale
            values -= start.scale

    chunks = [(name, at) for name, array in arrays.items() for at in range(0, array.size, _CHUNK)]
    # More threads than cores: once started, they go on while another holds the interpreter lock.
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(lambda chunk: fill(*chunk), chunks))
    return arrays


def _under_own_names(found: data.Arrays, wanted: Mapping[str, Weight]) -> data.Arrays:
    """Without DataParallel's or torch.compile's prefix, and with a tied weight's first name."""
    wrapped = all(name.startswith(("module.", "_orig_mod.")) for name in found)
    if wrapped and not found.keys() & wanted.keys():
        found = {name.partition(".")[2]: array for name, array in found.items()}
    # Savers that refuse shared tensors keep just one of the names.
    return {w.tied_to: found[n] for n, w in wanted.items() if w.tied_to and n in found} | found


def match(found: data.Arrays, flat: Graph, origin: str, skip_new: bool) -> data.Arrays:
    """A file's arrays for a network's weights. Anything missing, spare or misshapen is an error."""
    wanted = weights_of(flat)
    found = _under_own_names(found, wanted)
    new = tuple(f"{node.module}." for node in flat.nodes if node.new and node.weights and skip_new)
    taken, problems = {}, []
    for name, weight in wanted.items():
        if name.startswith(new):
            continue
        if name not in found:
            if not weight.tied_to and not name.endswith("num_batches_tracked"):
                problems.append(f"{name}: missing from the file")
        elif found[name].shape != weight.shape:
            problems.append(
                f"{name}: {show(found[name].shape)} in the file, {show(weight.shape)} in the spec"
            )
        elif not np.isfinite(array := np.require(found[name], weight.dtype, "C")).all():
            problems.append(f"{name}: holds values that are not finite")
        elif weight.tied_to in found and not np.array_equal(found[name], found[weight.tied_to]):
            problems.append(
                f"{name}: tied to {weight.tied_to} in the spec, and different in the file"
            )
        else:
            taken[name] = array
    spare = [name for name in found if name not in wanted and not name.startswith(new)]
    problems += [f"{name}: in the file, and not in the spec" for name in spare]
    if problems:
        more = [f"and {len(problems) - 12:,} more"] * (len(problems) > 12)
        raise error(
            "weights-mismatch",
            f"{origin} does not fit the spec; {len(taken):,} of {len(wanted):,} tensors match",
            label="\n".join([*problems[:12], *more]),
            hint="name the layers as the file does, or give `new: true` to one that starts afresh",
        )
    return taken


@dataclass
class StartingWeights:
    arrays: data.Arrays
    provenance: data.Provenance
    notes: list[Diagnostic] = field(default_factory=list)
    untrained: set[str] = field(default_factory=set)  # arrays from files that were only built


def _changed_function(origin: str) -> Exception:
    return error(
        "changed-function",
        f"{origin} was trained in a network that computes something else",
        hint="use the spec that it was trained with (each run keeps its spec.yaml), or go on "
        "training it with `netc train --weights`",
    )


def _from_file(
    location: Location, flat: Graph, declared: data.Provenance, for_training: bool
) -> StartingWeights:
    path = find_weights(location)
    old = provenance_of(path)
    same = old is not None and old.function == declared.function
    arrays = match(read_weights(path), flat, str(location), skip_new=not same)
    message = f"{len(arrays):,} of {len(weights_of(flat)):,} tensors come from {location}"
    notes = [note("weights", message)]
    if old is None:
        return StartingWeights(arrays, declared, notes)
    whole = not any(node.new for node in flat.nodes)
    if (old.edited_model or not same) and whole and not for_training:
        raise _changed_function(str(location))
    fields = tuple(  # another network's answers have labels and scales of their own
        field.inheriting(old.fields, overrule=same) if same or not field.target else field
        for field in declared.fields
    )
    provenance = replace(declared, fields=fields, trained=old.trained, holdout=old.holdout)
    return StartingWeights(arrays, provenance, notes, set(() if old.trained else arrays))


def _from_modules(network: Network, flat: Graph, declared: data.Provenance) -> StartingWeights:
    start, wanted = StartingWeights({}, declared), weights_of(flat)
    for part in network.pretrained:
        path, whole = find_weights(part.location, part.position), inline(part.whole)
        old = provenance_of(path)
        arrays = match(read_weights(path), whole, part.location, skip_new=old is None)
        if old and (old.edited_model or old.function != function_hash(whole)):
            raise _changed_function(part.location)
        named = {join(part.module, name): array for name, array in arrays.items()}
        used = {name: array for name, array in named.items() if name in wanted}
        message = f"`{part.module}` takes {len(used):,} tensors from {part.location}"
        start.notes.append(note("weights", message))
        start.arrays |= used
        if old and not old.trained:
            start.provenance = replace(declared, trained=False)
            start.untrained.update(used)
    return start


def starting_weights(
    network: Network, location: Location | None, for_training: bool
) -> StartingWeights:
    """A file at `location` takes the place of the modules' own weights."""
    flat = inline(network.graph)
    fields = fields_of(network.fields.values())
    declared = data.Provenance(function_hash(flat), fields, trained=True)
    if location:
        start = _from_file(location, flat, declared, for_training)
    else:
        start = _from_modules(network, flat, declared)
    wanted = weights_of(flat)
    fresh = {name: w for name, w in wanted.items() if name not in start.arrays and not w.tied_to}
    layers = dict.fromkeys(name.rpartition(".")[0] for name, w in fresh.items() if w.learned)
    if start.arrays and layers:
        start.notes.append(note("weights", f"these layers start afresh: {quoted(layers)}"))
    if layers or any(name.endswith("_scale.mean") for name in fresh):
        start.provenance = replace(start.provenance, trained=False)
    learned = start.arrays.keys() - start.untrained
    embeddings = {node.module for node in flat.nodes if isinstance(node.op, Embed)}
    kept = sorted(module for module in embeddings if join(module, "weight") in learned)
    start.provenance = replace(start.provenance, learned_embeddings=kept)
    arrays = draw(fresh, network.seed) | start.arrays
    start.arrays = {name: arrays[weight.tied_to or name] for name, weight in wanted.items()}
    return start
