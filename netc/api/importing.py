"""`netc import`."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from netc import importing
from netc.diagnostics import Diagnostic, Error, error, note
from netc.passes import function_hash, inline
from netc.spec import compile_spec
from netc.spec.document import read_text
from netc_runtime import data
from netc_runtime.contract import read_contract

from . import updates
from .building import build
from .faults import Location, reporting
from .folder import Folder, default_folder
from .sources import fields_of
from .weight_files import write_weights

NETWORK = "network.yaml"


@dataclass(frozen=True)
class Imported:
    folder: Path
    spec: Path
    model: Path
    layers: int
    parameters: int
    difference: float  # from the original's outputs, relative to their largest value
    remarks: tuple[Diagnostic, ...]


def _read_labels(labels: Location | Sequence[str]) -> list[str]:
    """A name that is there twice, as ImageNet's `crane` is, gets its class's number."""
    if isinstance(labels, str | os.PathLike):
        lines = map(str.strip, read_text(Path(labels), None).split("\n"))
        labels = list(filter(None, lines))
    if not labels:
        raise error("label-mismatch", "the list of labels is empty")
    counts = Counter(names := list(map(str, labels)))
    return [f"{name} ({index})" if counts[name] > 1 else name for index, name in enumerate(names)]


def _check_free(folder: Path) -> None:
    """What a killed import has left does not count, unless it had only to move its files."""
    if folder.is_dir():
        Folder(folder)
    own = (data.LOCK, data.PARTIAL)
    if folder.is_file() or any(not path.name.startswith(own) for path in folder.glob("*")):
        hint = "-o names a new or an empty folder"
        raise error("exists", f"{folder} is there already, and is not empty", hint=hint)


@contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Yields an empty folder, whose files move to `folder` if the block ends well."""
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    with data.locked(folder):
        _check_free(folder)
        staging = folder / f"{data.PARTIAL}import"
        try:
            yield staging
        except BaseException:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # something else may have been put there meanwhile
                (folder / data.LOCK).unlink(missing_ok=True)
                for path in made:
                    path.rmdir()
            raise
        (staging / data.LOCK).unlink(missing_ok=True)
        updates.apply(staging, folder)


def _provenance(
    spec: importing.Spec, written: Path, model: Path, known: Sequence[data.Field]
) -> data.Provenance:
    """Labels and vocabularies go with the weights, as they do after training."""
    try:
        network = compile_spec(written)
    except Error as failure:
        first = failure.diagnostics[0]
        line = first.position.text.strip() if first.position else ""
        message = f"{model} cannot be written as a spec: {first.message}"
        raise error(first.code, message, label=line) from None

    def named(field: data.Field) -> data.Field:
        if isinstance(field, data.Class | data.Mask) and spec.target and field.target:
            return replace(field, labels=spec.target.labels or None)
        return field if field.kind == "tensor" else field.inheriting(known, overrule=True)

    fields = tuple(map(named, fields_of(network.fields.values())))
    return data.Provenance(function_hash(inline(network.graph)), fields, trained=True)


@reporting
def import_model(
    model: Location,
    output: Location | None = None,
    *,
    image: bool = False,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    resize: int | None = None,
    bgr: bool = False,
    shape: Sequence[int] | None = None,
    labels: Location | Sequence[str] | None = None,
    classifier: bool | None = None,
) -> Imported:
    """Write a feed-forward ONNX model as a spec, its weights and a build folder.

    The folder, by default `build/<the model's stem>`, is filled only once model.onnx has given
    the original's results. `mean`, `std`, `resize` and `bgr` each imply `image`.
    """
    path, folder = Path(model), Path(output) if output else default_folder(model)
    _check_free(folder)
    if labels is not None and classifier is False:
        raise error("bad-option", "only a classifier has labels")
    names = None if labels is None else _read_labels(labels)
    source = importing.read_source(path)
    importing.check_runnable(source)
    contract = read_contract(source.metadata, path)
    fields = {field.name: field for field in contract.fields} if contract else {}
    is_image = image or bgr or any(value is not None for value in (mean, std, resize))
    picture = importing.Picture(mean, std, resize, bgr) if is_image else None
    inputs = importing.read_inputs(source, fields, shape, picture)
    spec = importing.convert(source, inputs, contract, names, classifier)
    with _filling(folder) as staging:
        weights = staging / "imported.safetensors"
        data.write_text(staging / NETWORK, spec.text)
        provenance = _provenance(spec, staging / NETWORK, path, list(fields.values()))
        write_weights(weights, spec.weights, provenance)
        spec.weights.clear()  # so that they are in memory only once
        built = build(staging / NETWORK, staging, weights=weights)
        weights.unlink()
        result = importing.read_source(built.models[0])
        difference = importing.largest_difference(source, inputs, result, spec)
    before = [*(found.port.name for found in inputs), *source.outputs]
    pairs = zip(before, [*spec.inputs, *spec.outputs], strict=True)
    remarks = [note("imported", f"{old!r} is now `{new}`") for old, new in pairs if old != new]
    if std is None and any(n.kind == "image" and n.port.dtype != "uint8" for n in inputs):
        hint = "--mean and --std say what else it was trained on, in units of 0..255"
        remarks.append(note("imported", "the model is given pixels divided by 255", hint))
    if source.widened:
        remarks.append(note("imported", "the model's float16 is now float32"))
    paths = folder, folder / NETWORK, folder / built.models[0].name
    return Imported(*paths, spec.layers, built.parameters, difference, tuple(remarks))
