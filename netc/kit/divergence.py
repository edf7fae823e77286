"""Saying where a batch failed, or where its loss stopped being a number."""

import contextlib
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .data import Error
from .project import Batch

_OWN_FILES = ("model.py", "tower.py", "train.py")


def diverged(message: str) -> Error:
    hint = "lower `train.optimizer.lr`, set `train.clip`, or scale the inputs"
    return Error("diverged", f"{message}; earlier checkpoints are kept", hint)


@dataclass
class NotFinite(Exception):
    step: str
    update: int  # counted from 0
    loss: float
    cause: str | None

    def during(self, epoch: str) -> Error:
        whose = f" of the step `{self.step}`" if self.step else ""
        cause = f"; {self.cause}" if self.cause else ""
        return diverged(
            f"the loss{whose} is {self.loss} by update {self.update + 1} of {epoch}{cause}"
        )


def _own_frame(frames: traceback.StackSummary) -> traceback.FrameSummary | None:
    """The innermost one in model.py or train.py."""
    own = [frame for frame in frames if Path(frame.filename).name in _OWN_FILES]
    return own[-1] if own else None


def _line(frame: traceback.FrameSummary) -> str:
    return f"{frame.filename}, line {frame.lineno}"


def failure(error: Exception, batch: Batch) -> Error:
    """Names the line of model.py or train.py, in place of a traceback through PyTorch."""
    if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
        message = f"torch.compile failed: {str(error).strip().splitlines()[0]}"
        return Error("training", message, "--without compile runs the network as it is written")
    frame = _own_frame(traceback.extract_tb(error.__traceback__))
    place = f"{_line(frame)}," if frame else "the network"
    shapes = ", ".join(f"`{name}` is {list(tensor.shape)}" for name, tensor in batch.items())
    return Error("training", f"{place} fails on a batch in which {shapes}: {error}")


def _finite(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_finite, value))
    return not isinstance(value, Tensor | float) or bool(torch.as_tensor(value).isfinite().all())


class _Watcher(TorchFunctionMode):
    """Finds the first function that is given finite numbers, and gives others."""

    def __init__(self) -> None:
        super().__init__()
        self.running: list[str] = []  # the modules that have been entered, the innermost last
        self.last = ""  # the one that ended last
        self.found: str | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        sound = self.found is None and _finite([args, list((kwargs or {}).values())])
        result = func(*args, **(kwargs or {}))
        if sound and not _finite(result):
            self.found = self._blame(func.__name__.strip("_"))
        return result

    def _blame(self, function: str) -> str:
        frame = _own_frame(traceback.extract_stack())
        place = f" ({_line(frame)}: {frame.line})" if frame else ""
        if frame and Path(frame.filename).name == "train.py":
            return f"the layers' results are finite, and `{function}` in the loss is not{place}"
        inside = next(filter(None, reversed(self.running)), "")
        if inside and not self.last.startswith(f"{inside}."):
            return f"the first bad layer is `{inside}`{place}"
        after = f" after `{self.last}`" if self.last else ""  # the layer has no module of its own
        return f"the first bad layer is the one with `{function}`{after}{place}"

    def enter(self, name: str) -> None:
        self.running.append(name)

    def leave(self) -> None:
        self.last = self.running.pop() or self.last


def spoiled_layer(model: nn.Module) -> str | None:
    for name, parameter in model.named_parameters():
        if not parameter.isfinite().all():
            layer = name.rpartition(".")[0]
            return f"the first bad layer is `{layer}`, whose weights are not finite"
    return None


def first_bad_layer(model: nn.Module, run: Callable[[], object]) -> str | None:
    """The first whose result is not finite, as `run` runs."""
    watcher = _Watcher()
    with contextlib.ExitStack() as hooks:
        for name, module in model.named_modules():
            hooks.enter_context(
                module.register_forward_pre_hook(lambda *_, n=name: watcher.enter(n))
            )
            hooks.enter_context(module.register_forward_hook(lambda *_: watcher.leave()))
        with torch.no_grad(), watcher, contextlib.suppress(RuntimeError, ValueError):
            run()
    return watcher.found
