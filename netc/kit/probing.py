"""What netc itself needs of PyTorch: running a model.py, and reading a .pt file."""

import pickle
import types
from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .checkpoints import load_weights
from .data import Arrays, Error

type Calls = dict[str, list[tuple[Any, Any]]]  # by module: each call's first input and its output


class _Undrawn(TorchFunctionMode):
    """Leaves out the random start of each parameter, whose memory is then never touched."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        first = next(iter((*args, *(kwargs or {}).values())), None)
        if isinstance(first, nn.Parameter) and func.__name__.endswith(("uniform_", "normal_")):
            return first
        return func(*args, **(kwargs or {}))


def load_model(source: Path, name: str, weights: Path) -> nn.Module:
    module = types.ModuleType("model")
    try:  # compiled afresh: a cached .pyc can miss an edit that is made within the same second
        exec(compile(source.read_bytes(), source, "exec"), vars(module))
        with _Undrawn():
            model: nn.Module = getattr(module, name)()
    except Exception as error:
        raise Error("edited-model", f"{source} does not build `{name}`: {error!r}") from None
    load_weights(model, weights, mapped=True)
    return model.eval()


@torch.no_grad()
def trace(
    model: nn.Module, method: str, inputs: Sequence[Any], only: Container[str] | None = None
) -> tuple[list[Any], Calls]:
    """A method's outputs, and what each module took and gave; or `only` what those ones gave."""
    calls: Calls = {}

    def array(value: Any) -> Any:
        return value.clone().numpy() if isinstance(value, Tensor) else None

    def recorder(path: str) -> Any:
        def record(module: nn.Module, arguments: tuple[Any, ...], output: Any) -> None:
            taken = array(next(iter(arguments), None)) if only is None else None
            calls.setdefault(path, []).append((taken, array(output)))

        return record

    watched = (pair for pair in model.named_modules() if only is None or pair[0] in only)
    hooks = [module.register_forward_hook(recorder(path)) for path, module in watched]
    try:
        outputs = getattr(model, method)(*map(torch.from_numpy, inputs))
    except Exception as error:
        raise Error("edited-model", f"`{method}` in model.py fails: {error!r}") from None
    finally:
        for hook in hooks:
            hook.remove()
    return [array(x) for x in (outputs if isinstance(outputs, tuple) else [outputs])], calls


def read_state_dict(path: Path) -> Arrays:
    """A file from `torch.save`. Only tensors and plain values are unpickled, so no code runs."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, ValueError):
        hint = "save it with torch.save(model.state_dict(), path); netc never runs a pickle's code"
        raise Error("bad-weights", f"{path} is not a plain PyTorch state dict", hint) from None
    for key in ("state_dict", "model_state_dict", "model"):  # as training scripts wrap it
        if isinstance(state, Mapping) and isinstance(state.get(key), Mapping):
            state = state[key]
    if not isinstance(state, Mapping) or not all(isinstance(v, Tensor) for v in state.values()):
        raise Error("bad-weights", f"{path} holds something other than tensors by name")
    return {
        str(k): (v.float() if v.is_floating_point() else v).detach().numpy()
        for k, v in state.items()
    }
