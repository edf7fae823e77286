"""`netc verify`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from netc.backends.onnx.graph import tensor_shape
from netc.backends.pytorch import entry_method
from netc.diagnostics import error
from netc.ir import Graph, Value
from netc.ir.network import Network
from netc.ops._towers import Towered
from netc.ops.dense import Dense
from netc.ops.normalisation import LayerNorm
from netc.spec import compile_spec
from netc_runtime import Model, data
from netc_runtime.devices import open_session

from .faults import Location, reporting, require
from .folder import SPEC, WEIGHTS, Folder, file_names
from .onnx_files import entry_model, find_entry

TOLERANCE = 1e-4  # of the largest value in the tensor


@dataclass(frozen=True)
class Verified:
    model: Path
    difference: float  # the largest, relative to the largest value in its tensor
    layers: int  # compared, besides the outputs
    device: str


def stored_provenance(folder: Path) -> data.Provenance:
    if (found := data.read_provenance(folder / WEIGHTS)) is None:
        hint = "bring in weights from elsewhere with `netc build SPEC --weights FILE`"
        raise error("bad-weights", f"netc did not write {folder / WEIGHTS}", hint=hint)
    return found


def difference(expected: NDArray[Any], found: NDArray[Any]) -> float:
    """Both sides may hold an infinity or a NaN, as a logarithm of noise does, but not one side."""
    finite = np.isfinite(expected)
    if expected.shape != found.shape or not np.array_equal(finite, np.isfinite(found)):
        return np.inf
    expected, found = expected[finite].astype(np.float64), found[finite]
    return float(
        np.abs(expected - found).max(initial=0) / max(np.abs(expected).max(initial=0), 1e-3)
    )


def _sample(flat: Graph, model: Model) -> data.Arrays:
    random, least = np.random.default_rng(0), model.contract.minimum_sizes
    arrays = {}
    for value in flat.inputs:
        found, field = value.type, model.contract.field_named(value.name)
        shape = [
            2,
            *(n if isinstance(n, int) else least.get(n, 1) + 6 for n in tensor_shape(found)[1:]),
        ]
        if found.dtype != "float32":
            arrays[value.name] = random.integers(found.classes or 256, size=shape).astype(
                found.dtype
            )
            continue
        numbers = random.standard_normal(shape)
        if isinstance(field, data.Tensor) and field.mean and field.std:
            column = [-1, *[1] * (found.rank - 1 - found.channel_axis)]
            numbers = numbers * np.reshape(field.std, column) + np.reshape(field.mean, column)
        arrays[value.name] = numbers.astype(np.float32)
    return arrays


def _seen_by_modules(
    flat: Graph, calls: Mapping[str, list[Any]]
) -> Iterator[tuple[Value, str, bool, Any]]:
    """Values that a module took or gave just as the graph has them: (value, layer, sure, array)."""
    nodes = flat.slice(flat.outputs).nodes
    layers = {value: node.layer for node in nodes for value in node.outputs}
    counts, seen = Counter(node.module for node in nodes), Counter[str]()
    for node in nodes:
        if (
            not node.module
            or not node.inputs
            or len(calls.get(node.module, ())) != counts[node.module]
        ):
            continue
        taken, given = calls[node.module][seen[node.module]]
        seen[node.module] += 1
        in_order = node.outputs[0].type.axes[:1] == ("C",) and not isinstance(node.op, LayerNorm)
        if in_order or isinstance(node.op, Dense):
            if node.inputs[0] in layers and node.inputs[0].type.dtype == "float32":
                yield node.inputs[0], layers[node.inputs[0]], False, taken
            yield node.outputs[0], node.layer, isinstance(node.op, Towered), given


def _inner_values(path: Path, names: set[str], inputs: data.Arrays, device: str) -> data.Arrays:
    proto = onnx.load(path, load_external_data=False)
    present = names & {name for node in proto.graph.node for name in node.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(present))
    return open_session(proto.SerializeToString(), device, path.parent).run(inputs)


def compare(folder: Path, network: Network, path: Path, device: str) -> Verified:
    require("torch", "verifying", "train")
    from netc.kit.probing import load_model, trace

    model, provenance = Model(path, device), stored_provenance(folder)
    entry = find_entry(network, model.contract.name.partition(".")[2])
    flat, written = entry_model(network, entry, provenance)
    if model.contract.inputs != tuple(value.name for value in flat.inputs):
        raise error("mismatch", f"{path} does not take the inputs that {folder / 'model.py'} takes")
    inputs = _sample(flat, model)
    outputs, device = model.run(inputs), model.device
    del model
    module = load_model(folder / "model.py", network.name, folder / WEIGHTS)
    expected, calls = trace(module, entry_method(network, entry), list(inputs.values()))
    if len(expected) != len(outputs) or any(array is None for array in expected):
        raise error(
            "mismatch", f"{path} does not give the outputs that {folder / 'model.py'} gives"
        )
    ends = [
        (name, difference(a, b)) for a, (name, b) in zip(expected, outputs.items(), strict=True)
    ]
    seen = list(_seen_by_modules(flat, calls))
    inner = _inner_values(path, {written.tensors[value] for value, *_ in seen}, inputs, device)
    layers = [
        (layer, sure, difference(array, inner[name]))
        for value, layer, sure, array in seen
        if array is not None
        and (name := written.tensors[value]) in inner
        and array.shape == inner[name].shape
    ]
    # A softmax can hide a wrong layer below it, so the layers with weights count as well.
    worst = max([*(found for _, found in ends), *(found for _, sure, found in layers if sure)])
    if worst > TOLERANCE:
        ordered = [*((layer, found) for layer, _, found in layers), *ends]
        layer, found = next(pair for pair in ordered if pair[1] > TOLERANCE)
        raise error(
            "mismatch",
            f"{path} and {folder / 'model.py'} first differ at `{layer}`, by {found:.1e} relative",
            hint="if the weights have changed, run `netc export`; if model.py has, undo the edit",
        )
    return Verified(path, worst, len({layer for layer, *_ in layers}), device)


@reporting
def verify(
    folder: Location, model: Location | None = None, *, device: str = "auto"
) -> list[Verified]:
    """Compare model.py with each of the folder's ONNX files, or with `model`. A mismatch raises."""
    path = Folder.existing(Path(folder)).path
    network = compile_spec(path / SPEC)
    models = [Path(model)] if model else [path / name for name in file_names(network)]
    return [compare(path, network, found, device) for found in models]
