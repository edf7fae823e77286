"""A build folder: what netc wrote there, what the user has changed, and replacing it safely."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from netc.backends.external_data import remove_stale_data
from netc.diagnostics import error, quoted
from netc.ir.network import Entry, Network
from netc_runtime import data
from netc_runtime.data import INITIAL as INITIAL
from netc_runtime.data import SPEC as SPEC
from netc_runtime.data import WEIGHTS as WEIGHTS

from . import updates
from .faults import Location
from .weight_files import function_of

# While a changed network trains: the update that gives the trained weights their sources back.
_UNDO = ".undo"
_SAMPLE = 1 << 20


def file_names(network: Network) -> dict[str, Entry]:
    """The ONNX file of each entry."""
    first, *others = network.entries
    return {"model.onnx": first, **{f"{entry.name}.onnx": entry for entry in others}}


def default_folder(spec: Location) -> Path:
    return Path("build", Path(spec).stem)


def stored_provenance(folder: Path) -> data.Provenance:
    if (found := data.read_provenance(folder / WEIGHTS)) is None:
        hint = "bring in weights from elsewhere with `netc build SPEC --weights FILE`"
        raise error("bad-weights", f"netc did not write {folder / WEIGHTS}", hint=hint)
    return found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _fingerprint(path: Path) -> str:
    """Of a large file, its size and its two ends: any tool that rewrites a model changes those."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if size <= 2 * _SAMPLE or path.suffix != ".onnx":
            return _digest(file.read())
        start = file.read(_SAMPLE)
        file.seek(-_SAMPLE, os.SEEK_END)
        return _digest(b"%d%b%b" % (size, start, file.read()))


def _is_recorded(name: str) -> bool:
    """Weights say themselves who wrote them, and a model's data is named for its content."""
    return name != data.MANIFEST and not name.endswith((".safetensors", ".data"))


class Folder:
    def __init__(self, path: Path) -> None:
        """It first completes what a killed command has left."""
        self.path = path
        self._read()
        if (path / data.PENDING).exists() or (path / _UNDO).exists():
            try:
                with data.locked(path):
                    self.settle()
            except data.Error as failure:
                if failure.code != "busy":  # that command is alive
                    raise

    @classmethod
    def existing(cls, path: Path) -> "Folder":
        folder = cls(path)
        if missing := [name for name in (SPEC, "model.py", WEIGHTS) if not (path / name).is_file()]:
            message = f"{path} is not a build folder: it has no {missing[0]}"
            raise error(
                "no-file", message, hint="`netc build SPEC` writes one, by default in build/"
            )
        return folder

    def _read(self) -> None:
        self._seen = self._versions()
        self.model_hash, self._written = data.read_manifest(self.path)

    def _versions(self) -> list[tuple[int, int]]:
        paths = [self.path / name for name in (data.MANIFEST, WEIGHTS)]
        return [(s.st_ino, s.st_mtime_ns) for s in map(os.stat, filter(os.path.exists, paths))]

    def edited(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and _fingerprint(path) not in self._written.get(name, ())

    def sort_out(self, texts: Mapping[str, str], others: list[str]) -> list[str]:
        """The edited files that can stay, since netc's text is unchanged. Any other is an error."""
        kept: list[str] = []
        clashes = [name for name in others if self.edited(name)]
        for name, text in texts.items():
            digest = _digest(text.encode())
            if self.edited(name) and _fingerprint(self.path / name) != digest:
                (kept if [digest] == self._written.get(name, [])[-1:] else clashes).append(name)
        if clashes:
            raise error(
                "edited-file",
                f"this would replace your own version of {quoted(clashes)} in {self.path}",
                hint="--force replaces what you edited; -o builds in another folder",
            )
        return kept

    def unused_sources(self, used: Collection[str]) -> list[str]:
        """Those that an earlier build wrote, and that are still as it wrote them."""
        names = (name for name in self._written if name.endswith(".py") and name not in used)
        inside = (n for n in names if (self.path / n).resolve().is_relative_to(self.path.resolve()))
        return [name for name in inside if ".." not in name and not self.edited(name)]

    def trained_weights(self, force: bool) -> data.Provenance | None:
        """What the folder's weights say of themselves, if they are worth more than a seed."""
        path = self.path / WEIGHTS
        if not path.exists():
            return None
        try:
            found = data.read_provenance(path)
        except data.Error as failure:
            if failure.code == "newer-format":
                raise
            found = None
        if found is None and not force:
            hint = "move it away and give it to --weights, or use --force"
            message = f"this would replace {path}, which netc did not write that way"
            raise error("edited-file", message, hint=hint)
        return found if found and found.trained else None

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        """An empty folder on the same disk, with the lock held: the next holder clears it away."""
        with (
            data.locked(self.path),
            tempfile.TemporaryDirectory(prefix=data.PARTIAL, dir=self.path) as scratch,
        ):
            yield Path(scratch)

    @contextmanager
    def updating(
        self, model_hash: str | None = None, removed: Iterable[str] = (), undoable: bool = False
    ) -> Iterator[Path]:
        """Yields an empty folder. If the block ends well, its files move into the build folder.

        `settle` undoes an `undoable` update, unless a run has since left weights that belong to it.
        """
        with self._scratch() as update:
            if self._versions() != self._seen or (self.path / data.PENDING).exists():
                message = f"another command has written to {self.path} since this one began"
                raise error("busy", message, hint="run this one again")
            yield update
            names = updates.names_in(update)
            new = {name: [_fingerprint(update / name)] for name in filter(_is_recorded, names)}
            for name, (digest,) in new.items():
                path = self.path / name
                if path.suffix != ".onnx" and path.is_file() and _fingerprint(path) == digest:
                    (update / name).unlink()
            for name in removed:
                updates.mark_removed(update, name)
            data.write_manifest(update, model_hash or self.model_hash, self._written | new)
            if undoable:
                with self._scratch() as inverse:
                    updates.write_inverse(update, self.path, inverse)
                    os.replace(inverse, self.path / _UNDO)
            updates.apply(update, self.path)
            self._read()
            for name in (name for name in names if name.endswith(".onnx")):
                remove_stale_data(self.path / name, keep=names)

    def settle(self) -> None:
        """Leave the folder's sources with the weights that they belong to. It needs the lock."""
        updates.finish(self.path)
        self._read()
        if not (undo := self.path / _UNDO).exists():
            return
        if function_of(self.path / INITIAL) in (None, function_of(self.path / WEIGHTS)):
            shutil.rmtree(undo)
            return
        for name in updates.names_in(undo):
            if _is_recorded(target := updates.target_of(name)) and self.edited(target):
                (undo / name).unlink()
        updates.apply(undo, self.path)
        self._read()
