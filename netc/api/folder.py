"""A build folder: what netc wrote there, what the user has changed, and replacing it safely."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from netc.backends.external_data import remove_stale_data
from netc.diagnostics import error, quoted
from netc.ir.network import Entry, Network
from netc_runtime import data

from .faults import Location

WEIGHTS, INITIAL = "weights.safetensors", "initial.safetensors"
SPEC, MANIFEST = "spec.yaml", "build.json"
_SAMPLE = 1 << 20


def file_names(network: Network) -> dict[str, Entry]:
    """The ONNX file of each entry."""
    first, *others = network.entries
    return {"model.onnx": first, **{f"{entry.name}.onnx": entry for entry in others}}


def default_folder(spec: Location) -> Path:
    return Path("build", Path(spec).stem)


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


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model_hash = ""  # `code_hash` of model.py as it was written
        self._written: dict[str, list[str]] = {}  # the newest last
        try:
            manifest = json.loads((path / MANIFEST).read_text(encoding="utf-8"))
            self.model_hash, self._written = manifest["model"], dict(manifest["files"])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            pass  # without a record, every file that is there counts as the user's

    @classmethod
    def existing(cls, path: Path) -> "Folder":
        if missing := [name for name in (SPEC, "model.py", WEIGHTS) if not (path / name).is_file()]:
            message = f"{path} is not a build folder: it has no {missing[0]}"
            raise error(
                "no-file", message, hint="`netc build SPEC` writes one, by default in build/"
            )
        return cls(path)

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

    def trained_weights(self, force: bool) -> data.Provenance | None:
        """What the folder's weights say of themselves, if they are worth more than a seed."""
        path = self.path / WEIGHTS
        if not path.exists():
            return None
        try:
            found = data.read_provenance(path)
        except data.Error:
            found = None
        if found is None and not force:
            hint = "move it away and give it to --weights, or use --force"
            message = f"this would replace {path}, which netc did not write that way"
            raise error("edited-file", message, hint=hint)
        return found if found and found.trained else None

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[], None]]:
        """Yields a function that puts the sources and the initial weights back as they are now."""
        paths = self._replaceable()
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
            copies = {Path(scratch, str(index)): path for index, path in enumerate(paths)}
            for copy, original in copies.items():
                try:
                    os.link(original, copy)  # enough, since netc never writes into a file
                except OSError:
                    shutil.copyfile(original, copy)

            def restore() -> None:
                for copy, original in copies.items():
                    os.replace(copy, original)
                for added in self._replaceable() - paths:
                    added.unlink()

            yield restore

    def _replaceable(self) -> set[Path]:
        """The files that starting a run may replace."""
        names = [*(name for name in self._written if not name.endswith(".onnx")), INITIAL, MANIFEST]
        return {self.path / n for n in names if self._holds(n) and (self.path / n).is_file()}

    @contextmanager
    def updating(self, model_hash: str | None = None) -> Iterator[Path]:
        """Yields an empty folder. If the block ends well, its files move into the build folder."""
        with (
            data.locked(self.path),
            tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch,
        ):
            staging = Path(scratch)
            yield staging
            names = sorted(
                p.relative_to(staging).as_posix() for p in staging.rglob("*") if p.is_file()
            )
            names.sort(key=lambda name: name.endswith(".onnx"))  # after the data that they point to
            new = {
                n: [_fingerprint(staging / n)]
                for n in names
                if not n.endswith((".safetensors", ".data"))
            }
            # Until every file has moved, either version counts as netc's own.
            self._record({name: self._written.get(name, []) + found for name, found in new.items()})
            for name in names:
                (self.path / name).parent.mkdir(exist_ok=True, parents=True)
                os.replace(staging / name, self.path / name)
            self.model_hash = model_hash or self.model_hash
            self._record(new)
        for name in (name for name in names if name.endswith(".onnx")):
            remove_stale_data(self.path / name, keep=names)

    def remove_others(self, texts: Mapping[str, str]) -> None:
        """Remove the source files that an earlier build wrote, and this one has no use for."""
        for name in self._written.keys() - texts.keys():
            if name.endswith(".py") and self._holds(name) and not self.edited(name):
                (self.path / name).unlink(missing_ok=True)

    def _holds(self, name: str) -> bool:
        return (self.path / name).resolve().is_relative_to(self.path.resolve())

    def _record(self, files: Mapping[str, list[str]]) -> None:
        self._written |= files
        manifest = {"format": 1, "model": self.model_hash, "files": self._written}
        data.write_text(self.path / MANIFEST, json.dumps(manifest, indent=1) + "\n")
