"""A run's folder: its checkpoints and its metrics. Nothing here is a pickle."""

import dataclasses
import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from . import data

WEIGHTS, INITIAL = "weights.safetensors", "initial.safetensors"
_OPTIMIZER = "optimizer/"
_STATE = "netc.run"


@dataclass
class State:
    """How far a run has come."""

    history: list[dict[str, Any]] = field(default_factory=list)  # a row for each epoch
    best: int | None = None  # the row whose weights are in best.safetensors
    optimizer: str = ""
    data: str | None = None  # the command line's, so that --resume alone is enough
    epochs: int | None = None


def _save(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    seen: set[int] = set()
    for name, tensor in tensors.items():  # a tied weight is stored under each of its names
        tensors[name] = tensor.detach().cpu().contiguous()
        if tensors[name].data_ptr() in seen:
            tensors[name] = tensors[name].clone()
        seen.add(tensors[name].data_ptr())
    try:
        with data.replacing(path) as scratch:
            save_file(tensors, scratch, metadata)
    except SafetensorError as error:
        raise data.Error("io", f"cannot write {path}: {error}") from None


def _copy(source: Path, target: Path) -> None:
    with data.replacing(target) as scratch:
        shutil.copyfile(source, scratch)


def load_weights(model: nn.Module, path: Path) -> dict[str, Tensor]:
    """Returns the file's other tensors: those of the optimiser."""
    tensors = load_file(path)
    others = {name: tensors.pop(name) for name in list(tensors) if name.startswith(_OPTIMIZER)}
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise data.Error("bad-weights", f"{path} does not fit model.py. {error}") from None
    return others


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.number = folder, int(folder.name)
        self.best, self.last = folder / "best.safetensors", folder / "last.safetensors"

    @classmethod
    def all(cls, project: Path) -> list["Run"]:
        folders = (path for path in project.glob("runs/*") if path.name.isdecimal())
        return sorted(map(cls, folders), key=lambda run: run.number)

    @classmethod
    def create(cls, project: Path) -> "Run":
        number = max((run.number for run in cls.all(project)), default=0) + 1
        folder = project / "runs" / str(number)
        folder.mkdir(parents=True)
        if (project / "spec.yaml").exists():  # so that its weights outlive a change of the spec
            shutil.copyfile(project / "spec.yaml", folder / "spec.yaml")
        return cls(folder)

    @classmethod
    def latest(cls, project: Path) -> "Run":
        """The last run that has a checkpoint."""
        runs = [run for run in cls.all(project) if run.last.exists()]
        if not runs:
            message = f"{project} has no run with a checkpoint to resume"
            raise data.Error("no-run", message, "train without --resume")
        return runs[-1]

    def read_state(self) -> State:
        return State(**json.loads(data.read_metadata(self.last)[_STATE]))

    def save_best(self, model: nn.Module, provenance: data.Provenance) -> None:
        _save(self.best, dict(model.state_dict()), provenance.metadata())

    def save_last(
        self,
        model: nn.Module,
        optimizers: Sequence[torch.optim.Optimizer],
        provenance: data.Provenance,
        state: State,
    ) -> None:
        tensors = dict(model.state_dict())
        for index, optimizer in enumerate(optimizers):
            for name, parameter in model.named_parameters():
                for key, value in optimizer.state.get(parameter, {}).items():
                    tensors[f"{_OPTIMIZER}{name}/{key}{f'/{index}' * bool(index)}"] = value
        progress = {_STATE: json.dumps(dataclasses.asdict(state))}
        _save(self.last, tensors, provenance.metadata() | progress)
        lines = "".join(f"{json.dumps(row)}\n" for row in state.history)
        data.write_text(self.folder / "metrics.jsonl", lines)

    def publish(self, project: Path) -> None:
        """Make the kept weights the folder's. Those that runs start from are set aside first."""
        if not (project / INITIAL).exists():
            _copy(project / WEIGHTS, project / INITIAL)
        _copy(self.best, project / WEIGHTS)


def restore_optimizers(
    model: nn.Module, optimizers: Sequence[torch.optim.Optimizer], saved: dict[str, Tensor]
) -> None:
    for path, value in saved.items():
        name, key, *step = path.removeprefix(_OPTIMIZER).split("/")
        optimizer = optimizers[int(step[0]) if step else 0]
        parameter = model.get_parameter(name)
        if key == "step":
            device = parameter.device if optimizer.defaults.get("fused") else "cpu"
            optimizer.state[parameter][key] = value.to(device, copy=True)
        else:  # a fused step reads it in the parameter's own memory order
            optimizer.state[parameter][key] = torch.empty_like(parameter).copy_(value)
