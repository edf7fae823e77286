"""What makes a stage faster here. Nothing is timed, so a resumed run chooses as it did before."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from .data import Error
from .feeding import StageFeed
from .hardware import has_fast_bf16
from .layout import Layout
from .options import Options

# Roughly what a training step gets through in a second, counted in the forward pass.
_CORE_MULTIPLY_ADDS, _GPU_MULTIPLY_ADDS = 50e9, 10e12  # in bf16
_REPAYING_SECONDS = 900  # compiling takes about a minute


@dataclass(frozen=True)
class Speedups:
    off: Mapping[str, str]  # with the reason for each

    def has(self, name: str) -> bool:
        return name not in self.off

    @property
    def precision(self) -> str:
        return "bf16" if self.has("bf16") else "fp32"

    def describe(self) -> str:
        used = ", ".join(filter(self.has, Options.SPEEDUPS)) or "none"
        unused = ", ".join(f"{name} ({reason})" for name, reason in self.off.items())
        return f"speed-ups: {used}" + f"; without {unused}" * bool(unused)


@functools.cache
def _compiler_fault(device: torch.device) -> str | None:
    """It needs a C++ compiler or Triton, and Python's headers."""
    try:
        torch.compile(lambda x: x.sin() + 1)(torch.zeros(8, device=device))
    except Exception as error:  # each tool fails in its own way
        return str(error).strip().partition("\n")[0]
    return None


class _Chooser:
    """Each method gives the reason not to use a speed-up, if there is one."""

    def __init__(self, feed: StageFeed, options: Options, layout: Layout, work: int) -> None:
        self.feed, self.stage, self.options, self.layout = feed, feed.stage, options, layout
        self.work = work * len(feed.train) * feed.stage.epochs / layout.count

    def bf16(self) -> str | None:
        if self.stage.precision != "auto":
            return "the stage is in fp32" if self.stage.precision == "fp32" else None
        return None if has_fast_bf16(self.layout.device) else "not fast here"

    def fused(self) -> str | None:
        makers = [step.optimizer or self.stage.optimizer for step in self.stage.steps]
        able = any("fused" in inspect.signature(make).parameters for make in makers)
        return None if able else "this optimiser has no such form"

    def compile(self) -> str | None:
        if self.options.towers:
            return "towers"
        if not self.options.compile:
            if self.feed.train.ragged:
                return "the batches' shapes vary"
            if self.work / self._rate() < _REPAYING_SECONDS:
                return "too short a run"
            in_fp32 = self.bf16() or "bf16" in self.options.without
            if in_fp32 and self.layout.device.type == "cpu":  # nearly all its time is in products
                return "no gain in fp32 on a CPU"
        faults = self.layout.gather(_compiler_fault(self.layout.device))
        if (fault := next(filter(None, faults), None)) and self.options.compile:
            raise Error("training", f"torch.compile does not work here: {fault}")
        return fault

    def _rate(self) -> float:
        if self.layout.device.type == "cuda":
            return _GPU_MULTIPLY_ADDS
        return _CORE_MULTIPLY_ADDS * torch.get_num_threads()

    def cuda_graphs(self) -> str | None:
        reasons = {
            "no GPU": self.layout.device.type != "cuda",
            "several processes": self.layout.count > 1,
            "the batches' shapes vary": bool(self.feed.train.ragged),
            "`accumulate`": self.stage.accumulate > 1,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)


def choose(feed: StageFeed, options: Options, layout: Layout, multiply_adds: int) -> Speedups:
    """`multiply_adds` are those of one example's forward pass."""
    chooser = _Chooser(feed, options, layout, multiply_adds)
    obstacles: dict[str, Callable[[], str | None]] = {
        "bf16": chooser.bf16,
        "channels-last": lambda: None,
        "fused": chooser.fused,
        "compile": chooser.compile,
        "cuda-graphs": chooser.cuda_graphs,
    }
    reasons = {
        name: "as asked" if name in options.without else obstacles[name]() for name in obstacles
    }
    return Speedups({name: reason for name, reason in reasons.items() if reason})
