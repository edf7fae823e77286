"""An ONNX Runtime session, its settings, and its failures as errors that a user can act on."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnxruntime as ort

from .data import Error
from .pieces import Tensors as Tensors
from .skeletons import with_mapped_weights

CPU = "CPUExecutionProvider"
_OUT_OF_MEMORY = re.compile(
    "out ?of ?memory|failed to allocate|available memory of|alloc_failed|bad.alloc", re.IGNORECASE
)


@dataclass(frozen=True)
class Settings:
    """The keywords of `Model`."""

    threads: int | None = None
    profile: str | os.PathLike[str] | None = None
    tf32: bool | None = None
    nhwc: bool | None = None
    graphs: bool | None = None
    mapped: bool = False

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise Error("bad-input", f"`threads` must be 1 or more, not {self.threads!r}")


@dataclass(frozen=True)
class Recipe:
    """All that it takes to open a model, apart from the providers."""

    model: Path | bytes
    settings: Settings
    folder: Path  # of its external weights
    _versions: set[object] = field(default_factory=set)  # of the file, as each session found it

    @property
    def name(self) -> str:
        return str(self.model) if isinstance(self.model, Path) else "the model"

    def create(self, providers: list[Any]) -> Any:
        later = bool(self._versions)
        self._note_version()
        options = ort.SessionOptions()
        options.log_severity_level = 4  # failures come back as exceptions, and are reported once
        options.intra_op_num_threads = self.settings.threads or 0
        if self.settings.profile:
            options.enable_profiling = True
            options.profile_file_prefix = os.fspath(self.settings.profile)
        model = self.model
        if self.settings.mapped and isinstance(model, Path) and providers == [CPU]:
            model = with_mapped_weights(model)
        if isinstance(model, bytes):
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(self.folder))
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        # Idle threads stay awake for a call that follows at once, then leave the cores to decoding.
        options.add_session_config_entry("session.intra_op.spin_duration_us", "5000")
        native = ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
        self._note_version()
        if later and len(self._versions) > 1:  # it must have the weights of the first session
            raise RuntimeError("the file changed while it was in use")
        return native

    def _note_version(self) -> None:
        if isinstance(self.model, Path):
            found = self.model.stat()
            self._versions.add((found.st_ino, found.st_size, found.st_mtime_ns))


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


class Session:
    """Runs NumPy arrays as they are. ONNX Runtime allows that from any number of threads."""

    gpu: int | None = None  # the number of the one that it runs on

    def __init__(self, native: Any, name: str, device: str, reason: str) -> None:
        self.native = native  # the onnxruntime.InferenceSession
        self.name = name
        self.device = device
        self.reason = reason  # why it is on this device
        self.outputs = [output.name for output in native.get_outputs()]
        # Past the Python wrapper, which would only repeat the checks that a feed has had.
        self._run = native._sess.run

    @property
    def graphs(self) -> str:
        return "off: the model is on the CPU"

    def run(self, feed: Tensors) -> Tensors:
        try:
            return dict(zip(self.outputs, self._run(self.outputs, feed, None), strict=True))
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise self.failure(error, feed) from None

    def stream(self, feeds: Iterable[Tensors]) -> Iterator[Tensors]:
        """The results of each feed, in order. It may read feeds ahead of its results."""
        return map(self.run, feeds)

    def failure(self, error: Exception, feed: Mapping[str, Any]) -> Error:
        if not is_out_of_memory(error):
            message = f"{self.name} failed on the {self.device}: {first_line(error)}"
            return Error("run-failed", message)
        given = ", ".join(f"`{k}` {list(getattr(v, 'shape', ()))}" for k, v in feed.items())
        message = f"{self.name} ran out of memory on the {self.device}, with {given}"
        return Error("out-of-memory", message, "give fewer or smaller examples, or free memory")
