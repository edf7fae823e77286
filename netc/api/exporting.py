"""`netc export`."""

import importlib.util
import sys
import tempfile
from pathlib import Path

from netc.backends.pytorch import entry_method
from netc.diagnostics import Error, error, note
from netc.ir.network import Entry, Network
from netc_runtime import data
from netc_runtime.contract import Form

from .bundles import Packing, write_triton, write_web
from .compiled import CompiledFolder
from .faults import Location, reporting
from .folder import WEIGHTS, file_names
from .onnx_files import Draft, find_entry, write_entry
from .sources import source_of
from .starting_weights import match
from .targets import checked_form, file_name, write_form
from .verifying import compare
from .weight_files import read_weights


def _methods(network: Network) -> list[Entry]:
    """One entry for each method of model.py that an entry calls, and for `forward`."""
    forward = Entry("forward", network.graph.slice(network.graph.outputs), network.fields, {})
    entries = [forward, *network.entries]
    return list({entry_method(network, entry): entry for entry in entries}.values())


def _check_model_source(compiled: CompiledFolder, arrays: data.Arrays) -> None:
    """The export is written from the spec, so an edited model.py must still compute the same."""
    source, network, provenance = compiled.source, compiled.network, compiled.provenance
    current = data.code_hash(source.read_bytes())
    hint = "make the change in the spec instead, and train again"
    if provenance.edited_model not in (None, current):
        message = f"the weights were trained in an edited {source}, which has changed again since"
        raise error("edited-model", message, hint=hint)
    if current == compiled.folder.model_hash and provenance.edited_model is None:
        return
    if importlib.util.find_spec("torch") is None:
        message = (
            f"{source} has been edited, and checking that it still matches the spec needs torch"
        )
        raise error("edited-model", message, hint="undo the edit, or install netc's `train` extra")
    with tempfile.TemporaryDirectory(prefix="netc-export-") as scratch:
        path = Path(scratch, "model.onnx")
        for entry in _methods(network):
            write_entry(network, entry, arrays, provenance, path)
            try:
                compare(compiled, path, "cpu", entry)
            except Error as failure:
                message = f"{source} has been edited, and no longer computes what the spec says"
                label = failure.diagnostics[0].message.replace(str(path), f"`{entry.name}`")
                raise error("edited-model", message, label=label, hint=hint) from None


def exportable_weights(compiled: CompiledFolder) -> data.Arrays:
    path = compiled.weights
    arrays = match(read_weights(path), compiled.flat, str(path), skip_new=False)
    _check_model_source(compiled, arrays)
    return arrays


def _data_for(compiled: CompiledFolder, location: Location | None) -> data.Source | None:
    """To calibrate on. By default it is what the weights' run was given, or else the spec's."""
    run, declared = compiled.folder.path / f"runs/{compiled.provenance.run}", compiled.network.data
    if not location and (run / data.LAST).exists():
        location = data.read_run_state(run).get("data")
    has_data = location or declared["location"] or declared["rows"]
    return source_of(declared, location) if has_data else None


def _destination(output: Path, name: str) -> Path:
    if output.is_dir():
        return output / name
    if output.suffix != ".onnx":
        raise error("bad-option", f"the name of an ONNX file ends in .onnx, and {output} does not")
    return output


def _mention_stale(folder: Path) -> None:
    """Files for other targets stay, as they may be deployed, and some need data to be made."""
    patterns = ("*.*.onnx", "web*/model.onnx", "triton/*/1/model.onnx")
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        if path.stat().st_mtime < (folder / WEIGHTS).stat().st_mtime:
            print(note("weights", f"{path} is older than the weights"), file=sys.stderr)


def export_entries(
    compiled: CompiledFolder, arrays: data.Arrays, entries: dict[str, Entry]
) -> None:
    """Replace the folder's own ONNX files."""
    with compiled.folder.updating() as staging:
        for name, entry in entries.items():
            write_entry(compiled.network, entry, arrays, compiled.provenance, staging / name)
    _mention_stale(compiled.folder.path)


@reporting
def export_forms(
    folder: Location,
    output: Location | None,
    entry: str | None,
    form: Form,
    location: Location | None,
    max_loss: float,
    packing: Packing,
) -> dict[Path, Form]:
    """`export`, with what each file says of itself."""
    packing.check()
    if not max_loss >= 0:
        raise error("bad-option", f"`max_loss` must be 0 or more, not {max_loss}")
    if location and form.precision == "fp32":
        hint = "add --precision int8 or fp16"
        raise error("bad-option", "an export in fp32 reads no data", hint=hint)
    compiled = CompiledFolder.read(folder)
    home, network, arrays = compiled.folder.path, compiled.network, exportable_weights(compiled)
    names, plain = file_names(network), form == Form() and packing == Packing()
    if plain and not entry and not output:
        export_entries(compiled, arrays, names)
        return {home / name: form for name in names}

    def write(draft: Draft, path: Path) -> Form:
        source = None if form.precision == "fp32" else _data_for(compiled, location)
        return write_form(draft, source, max_loss, path)

    chosen = find_entry(network, entry)
    draft = Draft.of(network, chosen, arrays, compiled.provenance, form)
    draft = draft.for_any_size() if packing.any_size else draft
    suffix = "" if chosen is network.entries[0] else f"_{chosen.name}"
    if packing.format == "triton":
        path = Path(output or home / "triton", network.name + suffix)
        return {path: write_triton(draft, packing, write, path)}
    if packing.format == "web":
        path = Path(output or home / f"web{suffix}")
        return {path: write_web(draft, packing, write, path)}
    name = next(name for name, candidate in names.items() if candidate is chosen)
    path = _destination(Path(output or home), file_name(name, form, packing.any_size))
    if plain and path.resolve() == (home / name).resolve():
        export_entries(compiled, arrays, {name: chosen})
        return {home / name: form}
    return {path: write(draft, path)}


def export(
    folder: Location,
    output: Location | None = None,
    *,
    entry: str | None = None,
    target: str = "portable",
    precision: str = "fp32",
    data: Location | None = None,
    max_loss: float = 1.0,
    any_size: bool = False,
    format: str = "onnx",
    max_batch: int | None = None,
    web_runtime: Location | None = None,
) -> list[Path]:
    """Write ONNX from a build folder's weights: every entry, or with any option only one.

    Below fp32, it is calibrated and measured on `data`, and may lose `max_loss` points. The formats
    `triton` and `web` write a folder.
    """
    form = checked_form(target, precision)
    packing = Packing(format, any_size, max_batch, web_runtime)
    return list(export_forms(folder, output, entry, form, data, max_loss, packing))
