"""An entry as an ONNX file, with the metadata that makes the file all that deployment needs."""

from pathlib import Path

from netc.backends.onnx import OnnxModel, build_decoder, build_model, save_model
from netc.diagnostics import error, nearest
from netc.ir import Graph
from netc.ir.network import Entry, Network
from netc.passes import inline
from netc_runtime import data

from .contracts import entry_contract


def find_entry(network: Network, name: str | None) -> Entry:
    entries = {entry.name: entry for entry in network.entries}
    if name and name not in entries:
        raise error("unknown-name", f"there is no entry `{name}`", hint=nearest(name, entries))
    return entries[name] if name else network.entries[0]


def entry_model(
    network: Network, entry: Entry, provenance: data.Provenance
) -> tuple[Graph, OnnxModel]:
    flat = inline(entry.graph)
    contract = entry_contract(network, entry, flat, provenance)
    if entry.decoding:
        return flat, build_decoder(flat, entry.decoding, contract)
    names = [output.name for output in contract.outputs]
    return flat, build_model(flat, names, contract.metadata())


def write_entry(
    network: Network, entry: Entry, arrays: data.Arrays, provenance: data.Provenance, path: Path
) -> None:
    save_model(entry_model(network, entry, provenance)[1], arrays, path)
