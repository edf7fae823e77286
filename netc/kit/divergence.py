"""Finding where a loss stopped being a number."""

import contextlib
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .data import Error


def diverged(message: str) -> Error:
    hint = "lower `train.optimizer.lr`, set `train.clip`, or scale the inputs"
    return Error("training", f"{message}; earlier checkpoints are kept", hint)


def own_line(frames: traceback.StackSummary) -> str | None:
    """The innermost line of model.py or train.py."""
    own = [frame for frame in frames if Path(frame.filename).name in ("model.py", "train.py")]
    return f"{own[-1].filename}, line {own[-1].lineno}" if own else None


def _numbers(value: Any) -> Iterator[Tensor]:
    if isinstance(value, float) or (isinstance(value, Tensor) and value.is_floating_point()):
        yield torch.as_tensor(value)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _numbers(inner)


def _finite(value: Any) -> bool:
    return all(bool(numbers.isfinite().all()) for numbers in _numbers(value))


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.running: list[str] = []
        self.last = ""
        self.found: str | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        sound = self.found is None and _finite([args, list((kwargs or {}).values())])
        result = func(*args, **(kwargs or {}))
        if sound and not _finite(result):
            inside = next(filter(None, reversed(self.running)), "")
            function = f"`{getattr(func, '__name__', 'a step').strip('_')}`"
            layer = f"{function} after `{self.last}`" if self.last else function
            line = own_line(traceback.extract_stack())
            self.found = (f"`{inside}`" if inside else layer) + f" ({line})" * bool(line)
        return result

    def enter(self, name: str) -> None:
        self.running.append(name)

    def leave(self) -> None:
        self.last = self.running.pop() or self.last


def first_bad_layer(model: nn.Module, run: Callable[[], object]) -> str | None:
    """The first whose weights are not finite; or else, as `run` runs, whose result is not."""
    for name, parameter in model.named_parameters():
        if not parameter.isfinite().all():
            return f"`{name.rpartition('.')[0]}`, whose weights are not finite"
    watcher = _Watcher()
    with contextlib.ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(
                module.register_forward_pre_hook(lambda *_, n=name: watcher.enter(n))
            )
            hooks.enter_context(module.register_forward_hook(lambda *_: watcher.leave()))
        with torch.no_grad(), watcher:
            run()
    return watcher.found
