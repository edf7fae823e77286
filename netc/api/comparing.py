"""How far an ONNX file's results lie from those of PyTorch, on the same random inputs."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from netc.backends.agreement import TOLERANCE, difference
from netc.backends.onnx import build_model, save_model
from netc.backends.onnx.graph import tensor_shape
from netc.ir import Graph, Value
from netc.ir.graph import join
from netc.ops._towers import Towered
from netc.ops.dense import Dense
from netc.ops.normalisation import LayerNorm
from netc_runtime import Model, data
from netc_runtime.contract import Contract, Generation
from netc_runtime.data.text import END
from netc_runtime.devices import open_session
from netc_runtime.sampling import Sampling
from netc_runtime.skeletons import with_mapped_weights


@dataclass(frozen=True)
class Gap:
    layer: str
    difference: float


def random_inputs(flat: Graph, contract: Contract) -> data.Arrays:
    random, least = np.random.default_rng(0), contract.minimum_sizes
    arrays = {}

    def size(axis: str) -> int:
        return min(least.get(axis, 1) + 6, contract.maximum_sizes.get(axis, 2**31))

    for value in flat.inputs:
        found = value.type
        if found.lengths_of:  # the second row has padding
            root = found.lengths_of.root
            arrays[value.name] = np.array([size(root), max(size(root) - 3, least.get(root, 1))])
            continue
        field = contract.field_named(value.name)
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
        if isinstance(field, data.Tensor) and field.missing:
            numbers[1, ::2] = np.nan
        arrays[value.name] = numbers.astype(np.float32)
    return arrays


def decisive_modules(flat: Graph) -> set[str]:
    """Convolutions and dense layers. Elsewhere the back ends may rightly differ, as in padding."""
    return {node.module for node in flat.nodes if isinstance(node.op, Towered)}


def _seen_by_modules(
    flat: Graph, calls: Mapping[str, list[Any]]
) -> Iterator[tuple[Value, str, Any]]:
    """Values that a module took or gave just as the graph has them: (value, layer, array)."""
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
                yield node.inputs[0], layers[node.inputs[0]], taken
            yield node.outputs[0], node.layer, given


def layer_gaps(
    path: Path,
    device: str,
    flat: Graph,
    tensors: Mapping[Value, str],
    inputs: data.Arrays,
    calls: Mapping[str, list[Any]],
) -> Iterator[Gap]:
    """Inside the network. `calls` holds what each of PyTorch's modules took and gave."""
    seen = [found for found in _seen_by_modules(flat, calls) if found[-1] is not None]
    lean = with_mapped_weights(path)  # parsed and serialised, the weights would be three copies
    proto = onnx.load_from_string(lean if isinstance(lean, bytes) else lean.read_bytes())
    present = {name for node in proto.graph.node for name in node.output}
    wanted = sorted(present & {tensors.get(value, "") for value, *_ in seen})
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted)
    inner = open_session(proto.SerializeToString(), device, path.parent, tf32=False).run(inputs)
    for value, layer, expected in seen:
        found = inner.get(tensors.get(value, ""))
        if found is not None and expected.shape == found.shape:
            rows = slice(1 if value.type.ragged else None)  # only the first row has no padding
            yield Gap(layer, difference(expected[rows], found[rows]))


def first_stale_layer(path: Path, flat: Graph, arrays: data.Arrays) -> str | None:
    """The first layer of which the file holds other weights."""
    stored = {tensor.name: tensor for tensor in onnx.load(path).graph.initializer}
    for node in flat.nodes:
        for name in stored.keys() & {join(node.module, own) for own in node.weights}:
            if not np.array_equal(onnx.numpy_helper.to_array(stored[name]), arrays[name]):
                return node.layer
    return None


def first_edited_layer(
    flat: Graph, arrays: data.Arrays, inputs: data.Arrays, calls: Mapping[str, list[Any]]
) -> str | None:
    """Where PyTorch parts from the graph itself. A decoder's loop would hide its layers' values."""
    plain = build_model(flat, ["verify:scores"], {})
    with tempfile.TemporaryDirectory() as scratch:
        save_model(plain, arrays, Path(scratch, "plain.onnx"))
        gaps = layer_gaps(Path(scratch, "plain.onnx"), "cpu", flat, plain.tensors, inputs, calls)
        return next((gap.layer for gap in gaps if gap.difference > TOLERANCE), None)


def _decode(model: Model, generation: Generation, inputs: data.Arrays) -> data.Arrays:
    """The first row of a text is all prompt, so that no early <eos> can hide a layer's memory."""
    prompt, field = inputs[generation.target], model.contract.generated
    if isinstance(field, data.Text):
        words = np.setdiff1d(np.flatnonzero(field.writable), END)
        prompt, lengths = words[prompt % len(words)], [prompt.shape[1], 1]
        sampling = Sampling(seed=0, max_length=prompt.shape[1])
    else:  # drawing the last row of pixels shows as much as drawing them all
        sampling, lengths = Sampling(seed=0), [generation.max_length - prompt.shape[2]] * 2
    prompts = {generation.prompt: prompt, f"{generation.prompt}_lengths": np.array(lengths)}
    return model.run_batch(sampling.feed(model.contract, np.arange(2)) | inputs | prompts)


def decoder_difference(
    model: Model,
    generation: Generation,
    inputs: data.Arrays,
    logits_of: Callable[[data.Arrays], NDArray[Any]],
) -> float:
    """Let the file write, and compare its scores with those that PyTorch gives what it wrote."""
    written, field = _decode(model, generation, inputs), model.contract.generated
    logits = logits_of({name: written.get(name, array) for name, array in inputs.items()})
    ids = written[generation.target].astype(np.int64)
    if isinstance(field, data.Text):
        if logits.shape != (*ids.shape, field.size):
            return np.inf
        logits, real = np.where(field.writable, logits, -np.inf), ids > 0
    else:
        assert isinstance(field, data.Image) and field.levels
        sizes = [field.shape[0] * n for n in (field.levels, *[1] * (field.levels == 2))]
        if logits.shape not in [(2, size, *field.size) for size in sizes]:
            return np.inf
        logits, ids, real = field.level_scores(logits), ids * field.levels // 256, ids >= 0
    totals = np.logaddexp.reduce(logits.astype(np.float64), -1)
    gains = np.where(real, np.take_along_axis(logits, ids[..., None], -1)[..., 0] - totals, 0)
    expected = gains.reshape(2, -1).sum(1)
    scale = max(np.abs(expected).max(), np.abs(totals).max(), 1)
    worst = np.abs(written[generation.score] - expected).max() / scale
    return float(np.nan_to_num(worst, nan=np.inf, posinf=np.inf))
