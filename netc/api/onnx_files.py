"""An entry as an ONNX file, with the metadata that makes the file all that deployment needs."""

from dataclasses import dataclass, replace
from pathlib import Path

from netc.backends.onnx import OnnxModel, add_framing, build_decoder, build_model, save_model
from netc.diagnostics import error, nearest
from netc.ir import Graph
from netc.ir.network import Entry, Network
from netc.passes import dependents, inline
from netc.passes.speed import TARGETS, Program, apply
from netc_runtime import data
from netc_runtime.contract import Contract, Form

from .contracts import entry_contract


def find_entry(network: Network, name: str | None) -> Entry:
    entries = {entry.name: entry for entry in network.entries}
    if name and name not in entries:
        raise error("unknown-name", f"there is no entry `{name}`", hint=nearest(name, entries))
    return entries[name] if name else network.entries[0]


@dataclass(frozen=True)
class Draft:
    """An entry on its way to a file."""

    entry: Entry
    plain: Program  # as the spec has it
    contract: Contract
    form: Form

    @classmethod
    def of(
        cls,
        network: Network,
        entry: Entry,
        arrays: data.Arrays,
        provenance: data.Provenance,
        form: Form,
    ) -> "Draft":
        flat = inline(entry.graph)
        generated = [v for v in flat.inputs if entry.decoding and v.name == entry.decoding.target]
        looped = {v for target in generated for n in dependents(flat, target) for v in n.outputs}
        plain = Program(flat, dict(arrays), frozenset(looped))
        return cls(entry, plain, entry_contract(network, entry, flat, provenance), form)

    def for_any_size(self) -> "Draft":
        contract = replace(self.contract, any_size=True)
        if not contract.resized:
            raise error("bad-option", f"`{self.entry.name}` takes no image to resize")
        for image in contract.resized:
            if image.shape[0] == 4:
                message = f"`{image.name}` has an alpha channel, which ONNX's Resize does not weigh"
                raise error("bad-option", message, hint="export it as ONNX, at its fixed size")
        return replace(self, contract=contract)

    def simplified(self) -> Program:
        return apply(TARGETS[self.form.target].simplify, self.plain)

    def specialised(self, program: Program) -> Program:
        return apply(TARGETS[self.form.target].specialise, program)

    def model(self, graph: Graph) -> OnnxModel:
        if self.entry.decoding:
            model = build_decoder(graph, self.entry.decoding, self.contract)
        else:
            names = [output.name for output in self.contract.outputs]
            model = build_model(graph, names, self.contract.metadata())
        add_framing(model.proto.graph, self.contract.resized)
        for key, value in self.form.metadata().items():
            model.proto.metadata_props.add(key=key, value=value)
        return model

    def write(self, program: Program, path: Path) -> None:
        save_model(self.model(program.graph), program.arrays, path)


def write_entry(
    network: Network, entry: Entry, arrays: data.Arrays, provenance: data.Provenance, path: Path
) -> None:
    """For any engine, in float32."""
    draft = Draft.of(network, entry, arrays, provenance, Form())
    draft.write(draft.simplified(), path)
