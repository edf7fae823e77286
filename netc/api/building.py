"""`netc build`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from netc.diagnostics import Diagnostic, error, note
from netc.ir.network import Network
from netc.passes import function_hash, inline, parameter_count
from netc.spec import Overrides
from netc_runtime.data import BEST, Provenance

from .faults import Location, reporting
from .folder import INITIAL, WEIGHTS, Folder, default_folder, file_names
from .project_files import plan_files
from .sizing import compile_sized
from .starting_weights import starting_weights
from .weight_files import read_weights, write_weights


@dataclass(frozen=True)
class Built:
    folder: Path
    models: list[Path]  # the ONNX files
    parameters: int
    trained: bool
    remarks: tuple[Diagnostic, ...]


def _keeps(old: Provenance, network: Network, path: Path, replaced: bool, force: bool) -> bool:
    """Whether a rebuild keeps the folder's trained weights. Only `force` drops the last copy."""
    fits = old.function == function_hash(inline(network.graph))
    if old.run is None:  # they came from --weights or from modules, whose files may be newer now
        return fits and not replaced and not network.pretrained
    if fits and not replaced:
        return not (force and old.edited_model)  # the edit that they were trained in is undone
    in_run = path / "runs" / str(old.run) / BEST
    if force or (replaced and in_run.exists()):
        return False
    other = "" if replaced else " for a network that computes something else"
    where = f"; {in_run.parent} keeps them, with their spec" if in_run.exists() else ""
    hint = f"-o builds in another folder; --force replaces them{where}"
    raise error("changed-function", f"{path} holds trained weights{other}", hint=hint)


@reporting
def build(
    spec: Location,
    output: Location | None = None,
    *,
    weights: Location | None = None,
    data: Location | None = None,
    overrides: Overrides = (),
    force: bool = False,
) -> Built:
    """Write the build folder, by default `build/<the spec's stem>`."""
    path = Path(output) if output else default_folder(spec)
    folder = Folder(path)
    old = folder.trained_weights(force)
    stored = weights or (path / WEIGHTS if old else None)
    network = compile_sized(spec, overrides, data, stored, start=weights)
    files = plan_files(network, spec, folder, force)
    kept = old if old and _keeps(old, network, path, bool(weights), force) else None
    with ThreadPoolExecutor() as pool:
        drawing = pool.submit(starting_weights, network, weights, for_training=False)
        from .onnx_files import write_entry  # importing onnx takes as long as drawing AlexNet

        start = drawing.result()
    provenance = kept or start.provenance
    remarks = [note("weights", "kept the folder's trained weights")] if kept else start.notes
    # Weights from an edited model.py are left to `export`, which verifies them first.
    models = {} if provenance.edited_model else file_names(network)
    removed = files.unused if kept else [*files.unused, INITIAL]
    with folder.updating(files.model_hash, removed) as staging, ThreadPoolExecutor() as pool:
        target, arrays = staging / (INITIAL if kept else WEIGHTS), start.arrays
        jobs = [pool.submit(write_weights, target, arrays, start.provenance)]
        if kept:
            jobs.pop().result()
            arrays.clear()  # so that one set of weights is in memory at a time
            arrays = read_weights(path / WEIGHTS)
        for name, entry in models.items():
            jobs.append(
                pool.submit(write_entry, network, entry, arrays, provenance, staging / name)
            )
        files.write(staging)
        for job in jobs:
            job.result()
    return Built(
        path,
        [path / name for name in models],
        parameter_count(inline(network.graph)),
        provenance.trained,
        (*network.remarks, *files.remarks, *remarks),
    )
