"""An export that is a folder: a model for Triton, or a web page."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from netc.backends import triton, web
from netc.backends.interface import interface_of
from netc.diagnostics import error, nearest, quoted
from netc_runtime import data
from netc_runtime.contract import Form

from .faults import Location
from .onnx_files import Draft

FORMATS = ("onnx", "triton", "web")
_MANIFEST = ".netc-export.json"
_MAX_BATCH = 32

type WriteModel = Callable[[Draft, Path], Form]


@dataclass(frozen=True)
class Packing:
    """How a model is handed over, whatever its target and precision."""

    format: str = "onnx"
    any_size: bool = False
    max_batch: int | None = None
    web_runtime: Location | None = None

    def check(self) -> None:
        if self.format not in FORMATS:
            hint = nearest(self.format, FORMATS)
            raise error("bad-option", f"there is no format `{self.format}`", hint=hint)
        for option, owner in (("max_batch", "triton"), ("web_runtime", "web")):
            if getattr(self, option) is not None and self.format != owner:
                raise error("bad-option", f"`{option}` needs --format {owner}")
        most = self.max_batch
        if most is not None and not (type(most) is int and 0 <= most < 2**31):
            raise error("bad-option", f"`max_batch` must be a whole number, 0 or more, not {most}")


def _digests(folder: Path) -> dict[str, str]:
    """A link counts as a file that netc never wrote."""
    found = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        elif path.is_symlink() or not path.is_dir():
            found[name] = ""
    found.pop(_MANIFEST, None)
    return found


def _check_replaceable(folder: Path) -> None:
    hint = "-o names a new or empty folder"
    if not folder.exists():
        return
    if not folder.is_dir():
        raise error("bad-option", f"this export is a folder, and {folder} is a file", hint=hint)
    try:
        written = dict(json.loads((folder / _MANIFEST).read_bytes()))
        theirs = [name for name, found in _digests(folder).items() if written.get(name) != found]
    except (FileNotFoundError, ValueError, TypeError):
        theirs = sorted(path.name for path in folder.iterdir())
    if theirs:
        message = f"this would replace {folder}, with your own {quoted(theirs, 3)}"
        raise error("edited-file", message, hint=hint)
    if Path.cwd().is_relative_to(folder.resolve()):
        message = f"this would replace {folder.resolve()}, which holds the working directory"
        raise error("bad-option", message, hint="run it from outside that folder")


@contextmanager
def _replacing_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `folder` if the block ends well."""
    _check_replaceable(folder)
    real = folder.resolve()
    work = real.with_name(f".{real.name}.partial")
    new, old = work / "new", work / "old"

    def tidy() -> None:
        """After this export, and first after one that was killed."""
        if old.exists() and not real.exists():
            old.rename(real)
        for path in filter(Path.exists, (new, old)):
            shutil.rmtree(path)

    with data.locked(work):
        try:
            tidy()
            new.mkdir()
            yield new
            data.write_text(new / _MANIFEST, json.dumps(_digests(new), indent=1) + "\n")
            _check_replaceable(folder)  # again, as calibration can take minutes
            if real.exists():
                for path in filter(Path.is_file, new.rglob("*")):
                    data.flush(path)
                real.rename(old)
            new.rename(real)
        finally:
            tidy()
            shutil.rmtree(work, ignore_errors=True)  # Windows keeps the lock's file


def write_triton(draft: Draft, packing: Packing, write: WriteModel, folder: Path) -> Form:
    """`folder` is the model's own, inside the repository."""
    max_batch = _MAX_BATCH if packing.max_batch is None else packing.max_batch
    interface = interface_of(draft.model(draft.plain.graph).proto, folder)
    with _replacing_folder(folder) as staging:
        form = write(draft, staging / triton.MODEL)
        for name, text in triton.triton_files(folder.name, interface, form, max_batch).items():
            data.write_text(staging / name, text)
    return form


def write_web(draft: Draft, packing: Packing, write: WriteModel, folder: Path) -> Form:
    web.check_for_page(draft.contract)
    draft = draft.for_any_size() if draft.contract.required else draft
    copies = web.runtime_files(Path(packing.web_runtime)) if packing.web_runtime else {}
    with _replacing_folder(folder) as staging:
        form = write(draft, staging / "model.onnx")
        if any(staging.glob("*.data")):
            raise error("too-large", "a page cannot load a model of 2 GB", hint="try int8")
        for name, text in web.page_files(draft.contract, draft.plain.graph, bool(copies)).items():
            data.write_text(staging / name, text)
        for name, source in copies.items():
            (staging / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source, staging / name)
    return form
