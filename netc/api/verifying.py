"""`netc verify`."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netc.backends.agreement import TOLERANCE, difference
from netc.backends.onnx import OnnxModel
from netc.backends.pytorch import entry_method
from netc.diagnostics import error
from netc.ir import Graph
from netc.ir.network import Entry
from netc_runtime import Model, data
from netc_runtime.contract import Form

from .comparing import (
    Gap,
    decisive_modules,
    decoder_difference,
    first_edited_layer,
    first_stale_layer,
    layer_gaps,
    random_inputs,
)
from .compiled import CompiledFolder
from .faults import Location, reporting, require
from .folder import file_names
from .onnx_files import Draft, find_entry


@dataclass(frozen=True)
class Verified:
    model: Path
    difference: float  # the largest, relative to the largest value in its tensor
    layers: int  # compared, besides the outputs
    device: str


def _mismatch(path: Path, source: Path, where: str, found: float) -> Exception:
    return error(
        "mismatch",
        f"{path} and {source} {where}, by {found:.1e} relative",
        hint="if the weights have changed, run `netc export`; if model.py has, undo the edit",
    )


def _arrays(compiled: CompiledFolder) -> data.Arrays:
    from netc.kit.checkpoints import read_tensors

    # PyTorch maps the file, so only the weights that a pass looks at are read.
    return {name: tensor.numpy() for name, tensor in read_tensors(compiled.weights).items()}


def _as_exported(compiled: CompiledFolder, entry: Entry, form: Form) -> tuple[Graph, OnnxModel]:
    """The entry's plain graph, and the names that an export gives to its values."""
    draft = Draft.of(compiled.network, entry, _arrays(compiled), compiled.provenance, form)
    return draft.plain.graph, draft.model(draft.specialised(draft.simplified()).graph)


def compare(
    compiled: CompiledFolder, path: Path, device: str, entry: Entry | None = None
) -> Verified:
    """By default, with the method of the entry that the file names."""
    require("torch", "verifying", "train")
    from netc.kit.probing import load_model, trace

    model, network, source = Model(path, device, tf32=False), compiled.network, compiled.source
    chosen = entry or find_entry(network, model.contract.name.partition(".")[2])
    if model.form.precision != "fp32":
        message = f"{path} is in {model.form.precision}, so it cannot match PyTorch to rounding"
        raise error("bad-option", message, hint="`netc eval` measures it")
    flat, written = _as_exported(compiled, chosen, model.form)
    if {found.name for found in written.proto.graph.input} != model.signature.arguments.keys():
        raise error("mismatch", f"{path} does not take the inputs that {source} takes")
    inputs, device = random_inputs(flat, model.contract), model.device

    def run_torch(
        arrays: data.Arrays, count: int, only: Container[str] | None = None
    ) -> tuple[list[Any], dict[str, list[Any]]]:
        module = load_model(source, network.name, compiled.weights)
        outputs, calls = trace(module, entry_method(network, chosen), list(arrays.values()), only)
        if len(outputs) != count or any(array is None for array in outputs):
            message = f"{path} does not give the outputs that {source} gives"
            hint = "if an earlier netc wrote model.py, run `netc build` again; undo any edit to it"
            raise error("mismatch", message, hint=hint)
        return outputs, calls

    if generation := model.contract.generation:
        worst = decoder_difference(model, generation, inputs, lambda x: run_torch(x, 1, ())[0][0])
        if worst > TOLERANCE:
            arrays = _arrays(compiled)
            layer = first_stale_layer(path, flat, arrays)
            layer = layer or first_edited_layer(flat, arrays, inputs, run_torch(inputs, 1)[1])
            where = f"score `{generation.target}` differently" + f" from `{layer}` on" * bool(layer)
            raise _mismatch(path, source, where, worst)
        return Verified(path, worst, 0, device)
    fed = model.contract.with_margins(inputs)
    outputs = model.run(fed)
    del model  # so that the weights are in memory only once
    # A softmax can hide a wrong layer below it, so the layers with weights count as well.
    expected, calls = run_torch(inputs, len(outputs), decisive_modules(flat))
    layers = list(layer_gaps(path, device, flat, written.tensors, fed, calls))
    pairs = zip(expected, outputs.items(), strict=True)
    ends = [Gap(name, difference(wanted, found)) for wanted, (name, found) in pairs]
    if (worst := max(gap.difference for gap in (*layers, *ends))) > TOLERANCE:
        _, calls = run_torch(inputs, len(outputs))  # the layers between, to name the place
        closer = layer_gaps(path, device, flat, written.tensors, fed, calls)
        first = next(gap for gap in (*closer, *layers, *ends) if gap.difference > TOLERANCE)
        layer = first_stale_layer(path, flat, _arrays(compiled)) or first.layer
        raise _mismatch(path, source, f"first differ at `{layer}`", first.difference)
    return Verified(path, worst, len({gap.layer for gap in layers}), device)


def verify_entries(compiled: CompiledFolder, device: str) -> list[Verified]:
    paths = (compiled.folder.path / name for name in file_names(compiled.network))
    return [compare(compiled, path, device) for path in paths]


@reporting
def verify(
    folder: Location, model: Location | None = None, *, device: str = "auto"
) -> list[Verified]:
    """Compare model.py with each of the folder's ONNX files, or with `model`. A mismatch raises."""
    compiled = CompiledFolder.read(folder)
    return [compare(compiled, Path(model), device)] if model else verify_entries(compiled, device)
