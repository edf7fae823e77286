"""A run's folder: its checkpoints and its metrics. Nothing here is a pickle."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import save_file

from . import data
from .checkpoints import Tensors
from .metrics import Metrics


@dataclass
class Underway:
    """An epoch that has begun."""

    stage: int  # counted from 0
    rows: int  # its updates so far, times the rows of a full one
    seconds: float
    sums: list[Any]
    gradients: dict[str, list[float]]


@dataclass
class State:
    """How far a run has come."""

    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each epoch
    best: int | None = None  # the row whose weights are in best.safetensors
    optimizer: str = ""
    data: str | None = None  # the command line's, so that --resume alone is enough
    epochs: int | None = None
    underway: Underway | None = None


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        message = f"cannot write {path}: {getattr(error, 'strerror', None) or error}"
        hint = "earlier checkpoints are kept; once the disk has room, --resume goes on"
        raise data.Error("io", message, hint) from None


def _save(path: Path, tensors: Tensors, metadata: dict[str, str]) -> None:
    seen: set[int] = set()
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    for name, tensor in plain.items():  # a tied weight is stored under each of its names
        if tensor.data_ptr() in seen:
            plain[name] = tensor.clone()
        seen.add(tensor.data_ptr())
    with _writing(path), data.replacing(path, durable=True) as scratch:
        save_file(plain, scratch, metadata)


def _copy(source: Path, target: Path) -> None:
    with _writing(target), data.replacing(target, durable=True) as scratch:
        shutil.copyfile(source, scratch)


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.number = folder, int(folder.name)
        self.best, self.last = folder / data.BEST, folder / data.LAST
        self._metrics = Metrics(folder)

    @classmethod
    def create(cls, project: Path, request: dict[str, Any]) -> "Run":
        with _writing(project / "runs"):
            return cls(data.begin_run(project, request))

    def discard(self) -> None:
        data.discard_run(self.folder)

    def read_state(self) -> State:
        stored = data.read_run_state(self.folder)
        underway = stored.pop("underway", None)
        return State(**stored, underway=Underway(**underway) if underway else None)

    def save_best(self, weights: Tensors, provenance: data.Provenance) -> None:
        _save(self.best, weights, provenance.metadata())

    def save_last(self, tensors: Tensors, provenance: data.Provenance, state: State) -> None:
        stored = {key: value for key, value in vars(state).items() if value is not None}
        _save(self.last, tensors, provenance.metadata() | data.run_state_metadata(stored))
        self.save_metrics(state)

    def save_metrics(self, state: State) -> None:
        with _writing(self.folder):
            self._metrics.write(state.history)

    def publish(self, project: Path) -> None:
        """Make the kept weights the folder's. Those that runs start from are set aside first."""
        if not (project / data.INITIAL).exists():
            _copy(project / data.WEIGHTS, project / data.INITIAL)
        _copy(self.best, project / data.WEIGHTS)
