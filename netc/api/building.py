"""`netc build`."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import netc
from netc.backends.pytorch import write_model, write_train
from netc.diagnostics import Diagnostic, error, note, quoted
from netc.ir.network import Network, Record
from netc.passes import function_hash, inline, parameter_count
from netc.spec import Overrides, compile_spec, dump
from netc_runtime import data as data_package

from .faults import Location, reporting
from .folder import INITIAL, WEIGHTS, Folder
from .onnx_files import file_names, write_entry
from .sources import fit_records
from .starting_weights import starting_weights
from .weight_files import find_weights, provenance_of, read_weights, write_weights

_REQUIREMENTS = "numpy>=1.26\npillow>=11.3\nrich>=13.8\nsafetensors>=0.6\ntorch>=2.11\n"


@dataclass(frozen=True)
class Built:
    folder: Path
    models: list[Path]  # the ONNX files
    parameters: int
    trained: bool
    remarks: tuple[Diagnostic, ...]


def default_folder(spec: Location) -> Path:
    return Path("build", Path(spec).stem)


def compile_sized(
    spec: Location,
    overrides: Overrides,
    data: Location | None,
    weights: Location | None,
    download: bool,
) -> Network:
    """Open sizes come from `data`, or else from trained `weights`, or else from the spec's source."""

    def fit(inputs: Sequence[Record], source: Record, needed: bool) -> Sequence[Record] | None:
        stored = provenance_of(find_weights(weights)) if weights and not data else None
        records = {field.name: field.to_json() for field in stored.fields} if stored else {}
        if all(records.get(record["name"], {}).get("kind") == record["kind"] for record in inputs):
            return list(records.values())
        location = source["location"]
        if (
            data
            or source["rows"]
            or (location and (needed or download or os.path.exists(location)))
        ):
            return fit_records(inputs, source, data)
        if needed:
            hint = "pass --data, or write the size in place of `auto`"
            raise error(
                "no-data", "an input takes its size from the data, and there is none", hint=hint
            )
        return None

    return compile_spec(Path(spec), overrides, fit)


def _texts(network: Network, folder: Path) -> dict[str, str]:
    header = "# The spec that this folder was built from, with all that it took from other files.\n"
    texts = {"model.py": write_model(network), "spec.yaml": header + dump(network.resolved)}
    if not network.stages:
        return texts
    texts |= {"train.py": write_train(network, folder), "requirements.txt": _REQUIREMENTS}
    homes = {
        "kit": Path(netc.__file__).with_name("kit"),
        "kit/data": Path(data_package.__file__).parent,
    }
    for target, home in homes.items():
        for path in sorted(home.glob("*.py")):
            if f"{target}/{path.name}" not in ("kit/data.py", "kit/probing.py"):
                texts[f"{target}/{path.name}"] = path.read_text(encoding="utf-8")
    return texts


def _trained_weights(folder: Path, force: bool) -> data_package.Provenance | None:
    """What the folder's weights say of themselves, if they are worth more than a seed."""
    if not (folder / WEIGHTS).exists():
        return None
    try:
        found = data_package.read_provenance(folder / WEIGHTS)
    except data_package.Error:
        found = None
    if found is None and not force:
        message = f"this would replace {folder / WEIGHTS}, which netc did not write that way"
        raise error(
            "edited-file", message, hint="move it away and give it to --weights, or use --force"
        )
    return found if found and found.trained else None


def write_folder(
    network: Network,
    spec: Location,
    path: Path,
    weights: Location | None,
    force: bool,
    mode: str = "build",
) -> Built:
    """`mode` is build, or train or resume, which leave results alone until the run has new ones."""
    folder, flat, remarks = Folder(path), inline(network.graph), list(network.remarks)
    texts, models = _texts(network, path), file_names(network)
    written = dict(texts)
    if (path / "spec.yaml").exists() and (path / "spec.yaml").samefile(spec):
        del written["spec.yaml"]
    if not force and (kept := folder.sort_out(written, list(models))):
        remarks.append(
            note("edited-file", f"kept your changes to {quoted(kept)}", "--force undoes them")
        )
        written = {name: text for name, text in written.items() if name not in kept}
    old = _trained_weights(path, force)
    keep = old is not None and (mode != "build" or not (weights or force))
    if old and mode == "build" and not force:
        keep = _may_keep(old, function_hash(flat), path, replaced=bool(weights))
    # Weights that no run gave come from the spec's modules or from --weights, and may be newer now.
    keep = keep and not (mode == "build" and old and old.run is None and network.pretrained)
    start = None if mode == "resume" else starting_weights(network, weights, mode == "train")
    trained = bool(start and start.provenance.trained)
    with (
        folder.updating(data_package.code_hash(texts["model.py"])) as staging,
        ThreadPoolExecutor() as pool,
    ):
        jobs = []
        if start:
            remarks += start.notes
            name = INITIAL if keep else WEIGHTS
            jobs.append(pool.submit(write_weights, staging / name, start.arrays, start.provenance))
        if start and mode == "build":
            arrays, provenance = start.arrays, start.provenance
            if keep and old:
                arrays, provenance, trained = read_weights(path / WEIGHTS), old, True
                remarks.append(
                    note("weights", "kept the folder's trained weights", "--force starts afresh")
                )
            # Weights from an edited model.py are exported only once they have been verified.
            for name, entry in () if provenance.edited_model else models.items():
                jobs.append(
                    pool.submit(write_entry, network, entry, arrays, provenance, staging / name)
                )
        for name, text in written.items():
            data_package.write_text(staging / name, text)
        for job in jobs:
            job.result()
    if start and not keep:
        (path / INITIAL).unlink(missing_ok=True)
    folder.remove_others(texts)
    return Built(
        path, [path / name for name in models], parameter_count(flat), trained, tuple(remarks)
    )


def _may_keep(old: data_package.Provenance, function: str, path: Path, replaced: bool) -> bool:
    """Whether a rebuild keeps trained weights. It refuses to drop ones that exist nowhere else."""
    if not replaced and old.function == function:
        return True
    in_run = path / "runs" / str(old.run) / "best.safetensors"
    if old.run is None or (replaced and in_run.exists()):
        return False
    where = f"; {in_run.parent} keeps them, with their spec" if in_run.exists() else ""
    raise error(
        "changed-function",
        f"{path} holds trained weights"
        + ("" if replaced else " for a network that computes something else"),
        hint=f"-o builds in another folder; --force replaces them{where}",
    )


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
    kept = path / WEIGHTS if not force and _trained_weights(path, force) else None
    network = compile_sized(spec, overrides, data, weights or kept, download=False)
    return write_folder(network, spec, path, weights, force)
