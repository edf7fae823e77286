"""`netc verify`."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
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
from netc_runtime.sampling import Sampling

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

    def size(axis: str) -> int:
        return min(least.get(axis, 1) + 6, model.contract.maximum_sizes.get(axis, 2**31))

    for value in flat.inputs:
        found = value.type
        if found.lengths_of:  # the second row has padding
            root = found.lengths_of.root
            arrays[value.name] = np.array([size(root), max(size(root) - 3, least.get(root, 1))])
            continue
        field = model.contract.field_named(value.name)
        shape = [2, *(n if isinstance(n, int) else size(n) for n in tensor_shape(found)[1:])]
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


def _mismatch(path: Path, folder: Path, layer: str, found: float) -> Exception:
    return error(
        "mismatch",
        f"{path} and {folder / 'model.py'} first differ at `{layer}`, by {found:.1e} relative",
        hint="if the weights have changed, run `netc export`; if model.py has, undo the edit",
    )


def _compare_decoder(model: Model, inputs: data.Arrays, logits_of: Callable[[], Any]) -> float:
    """Let the file write, and compare its scores with those that PyTorch gives what it wrote."""
    generation = model.contract.generation
    assert generation is not None
    name, field = generation.target, model.contract.field_named(generation.target)
    if isinstance(field, data.Text):
        # A prompt of one token makes the rows differ, even where nothing else does.
        prompt, lengths = np.flatnonzero(field.writable)[[-1, 0], None], np.ones(2, np.int64)
        sampling = Sampling(seed=0, max_length=inputs[name].shape[1])
    else:  # drawing the last row shows as much as drawing them all
        prompt, sampling = inputs[name], Sampling(seed=0)
        lengths = np.full(2, generation.max_length - prompt.shape[2])
    feed = {generation.prompt: prompt, f"{generation.prompt}_lengths": lengths}
    written = model.run_batch(sampling.feed(model.contract, np.arange(2)) | inputs | feed)
    inputs |= {key: written[key] for key in (name, f"{name}_lengths") if key in inputs}
    logits, ids = logits_of().astype(np.float64), written[name].astype(np.int64)
    if isinstance(field, data.Text):
        logits, real = np.where(field.writable, logits, -np.inf), ids > 0
    else:
        assert isinstance(field, data.Image) and field.levels
        logits, ids, real = field.level_scores(logits), ids * field.levels // 256, ids >= 0
    totals = np.logaddexp.reduce(logits, -1)
    gains = np.where(real, np.take_along_axis(logits, ids[..., None], -1)[..., 0] - totals, 0)
    expected = gains.reshape(2, -1).sum(1)
    scale = max(np.abs(expected).max(), np.abs(totals).max(), 1)
    worst = np.abs(written[generation.score] - expected).max() / scale
    return float(np.nan_to_num(worst, nan=np.inf))


def compare(folder: Path, network: Network, path: Path, device: str) -> Verified:
    require("torch", "verifying", "train")
    from netc.kit.probing import load_model, trace

    model, provenance = Model(path, device), stored_provenance(folder)
    entry = find_entry(network, model.contract.name.partition(".")[2])
    flat, written = entry_model(network, entry, provenance)
    if {found.name for found in written.proto.graph.input} != model.signature.arguments.keys():
        raise error("mismatch", f"{path} does not take the inputs that {folder / 'model.py'} takes")
    inputs = _sample(flat, model)

    def run_torch() -> tuple[list[Any], Mapping[str, list[Any]]]:
        module = load_model(folder / "model.py", network.name, folder / WEIGHTS)
        return trace(module, entry_method(network, entry), list(inputs.values()))

    if entry.decoding:
        if (worst := _compare_decoder(model, inputs, lambda: run_torch()[0][0])) > TOLERANCE:
            raise _mismatch(path, folder, entry.graph.outputs[0].name, worst)
        return Verified(path, worst, 0, model.device)
    outputs, device = model.run(inputs), model.device
    del model
    expected, calls = run_torch()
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
        # What lies in the padding is nobody's result, and the first row has none.
        (
            layer,
            sure,
            difference(*(x[: 1 if value.type.ragged else None] for x in (array, inner[name]))),
        )
        for value, layer, sure, array in seen
        if array is not None
        and (name := written.tensors[value]) in inner
        and array.shape == inner[name].shape
    ]
    # A softmax can hide a wrong layer below it, so the layers with weights count as well.
    worst = max([*(found for _, found in ends), *(found for _, sure, found in layers if sure)])
    if worst > TOLERANCE:
        ordered = [*((layer, found) for layer, _, found in layers), *ends]
        raise _mismatch(path, folder, *next(pair for pair in ordered if pair[1] > TOLERANCE))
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
