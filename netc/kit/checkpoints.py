"""Weights and optimisers as whole tensors by name, so that any layout reads what another wrote."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from . import data
from .layout import Layout

type Tensors = dict[str, Tensor]
_OPTIMIZER = "optimizer/"


def read_tensors(path: Path) -> Tensors:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise data.Error("bad-weights", f"{path} is damaged: {error}") from None


def load_weights(
    model: nn.Module, path: Path, layout: Layout | None = None, mapped: bool = False
) -> Tensors:
    """Into a whole network. Returns the file's other tensors: those of the optimiser.

    `mapped` weights are the file's own pages. That unties them, so it is not for training.
    """
    tensors = layout.lead(lambda: read_tensors(path)) if layout else read_tensors(path)
    others = {name: tensors.pop(name) for name in list(tensors) if name.startswith(_OPTIMIZER)}
    try:
        model.load_state_dict(tensors, assign=mapped)
    except RuntimeError as error:
        raise data.Error("bad-weights", f"{path} does not fit model.py. {error}") from None
    return others


def reload_weights(model: nn.Module, path: Path, layout: Layout) -> None:
    """Into a network that the layout has placed."""
    tensors = layout.lead(lambda: read_tensors(path))
    model.load_state_dict({name: layout.local(name, tensor) for name, tensor in tensors.items()})


def whole_weights(model: nn.Module, layout: Layout) -> Tensors:
    return {name: layout.whole(name, tensor) for name, tensor in model.state_dict().items()}


def whole_optimizers(
    model: nn.Module, optimizers: Sequence[torch.optim.Optimizer], layout: Layout
) -> Tensors:
    tensors = {}
    for index, optimizer in enumerate(optimizers):
        for name, parameter in model.named_parameters():
            for key, value in sorted(optimizer.state.get(parameter, {}).items()):
                whole = layout.whole(name, value) if value.ndim else value
                tensors[f"{_OPTIMIZER}{name}/{key}{f'/{index}' * bool(index)}"] = whole
    return tensors


def restore_optimizers(
    model: nn.Module, optimizers: Sequence[torch.optim.Optimizer], saved: Tensors, layout: Layout
) -> None:
    for path, value in saved.items():
        name, key, *step = path.removeprefix(_OPTIMIZER).split("/")
        optimizer = optimizers[int(step[0]) if step else 0]
        parameter = model.get_parameter(name)
        if key == "step":
            device = parameter.device if optimizer.defaults.get("fused") else "cpu"
            optimizer.state[parameter][key] = value.to(device, copy=True)
        else:  # a fused step reads it in the parameter's own memory order
            own = layout.local(name, value) if value.ndim else value
            optimizer.state[parameter][key] = torch.empty_like(parameter).copy_(own)
