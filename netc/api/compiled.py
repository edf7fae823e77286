"""A build folder with its spec compiled: what exporting and verifying start from."""

from dataclasses import dataclass
from pathlib import Path

from netc.diagnostics import error
from netc.ir import Graph
from netc.ir.network import Network
from netc.passes import function_hash, inline
from netc.spec import compile_spec
from netc_runtime import data

from .faults import Location
from .folder import SPEC, WEIGHTS, Folder, stored_provenance


@dataclass(frozen=True)
class CompiledFolder:
    folder: Folder
    network: Network
    flat: Graph
    provenance: data.Provenance

    @classmethod
    def read(cls, location: Location) -> "CompiledFolder":
        folder = Folder.existing(Path(location))
        network = compile_spec(spec := folder.path / SPEC)
        flat, provenance = inline(network.graph), stored_provenance(folder.path)
        if provenance.function != function_hash(flat):
            message = f"{spec} no longer computes the function that the weights were made for"
            hint = "undo the change, or train again; each run keeps its own spec.yaml"
            raise error("changed-function", message, hint=hint)
        return cls(folder, network, flat, provenance)

    @property
    def source(self) -> Path:
        return self.folder.path / "model.py"

    @property
    def weights(self) -> Path:
        return self.folder.path / WEIGHTS
