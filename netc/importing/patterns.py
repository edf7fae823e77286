"""Layers that exporters write in pieces, each made into one step again.

A pattern is `(op, input, ...)`, where `op:name` also binds the step; a list of alternatives; a
name for any tensor; `#name` for any constant number; a number; or `("~", pattern)`, which looks
past reshapes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netc.ops.lrn import Lrn

from .tracing import Step, Trace

type Found = dict[str, Any]
type Rewrite = Callable[[Trace, Found], tuple[str, dict[str, Any]] | None]
ONLY_IN_PATTERNS = ("Erf", "Floor", "Greater", "Equal")
_MOST_RESHAPES = 4
_RULES: list[tuple[Any, Rewrite]] = []


class _Matcher:
    def __init__(self, trace: Trace) -> None:
        self.constants = trace.constants
        self.producers = {step.outputs[0]: step for step in trace.steps}

    def matches(self, pattern: Any, tensor: str, found: Found) -> Iterator[Found]:
        if isinstance(pattern, list):
            for alternative in pattern:
                yield from self.matches(alternative, tensor, found)
        elif isinstance(pattern, tuple):
            yield from self._steps(pattern, tensor, found)
        elif isinstance(pattern, str) and pattern[0] != "#":
            yield from _bound(found, pattern, tensor)
        elif (constant := self.constants.get(tensor)) is not None and constant.size == 1:
            if isinstance(pattern, str):
                yield from _bound(found, pattern[1:], float(constant.item()))
            elif math.isclose(constant.item(), pattern, rel_tol=1e-6):
                yield found

    def _steps(self, pattern: tuple[Any, ...], tensor: str, found: Found) -> Iterator[Found]:
        step, (op, _, name) = self.producers.get(tensor), pattern[0].partition(":")
        if op == "~":
            yield from self.matches(pattern[1], tensor, found)
            for _ in range(_MOST_RESHAPES):
                if step and step.op in ("Reshape", "Squeeze", "Unsqueeze"):
                    yield from self.matches(pattern[1], step.inputs[0], found)
                    step = self.producers.get(step.inputs[0])
        elif step and step.op == op and len(step.inputs) >= len(pattern) - 1:
            orders = [step.inputs, step.inputs[::-1]] if op in ("Add", "Mul") else [step.inputs]
            for bound in _bound(found, name, step) if name else [found]:
                for inputs in orders:
                    yield from self._all(pattern[1:], inputs, bound)

    def _all(
        self, patterns: Sequence[Any], tensors: Sequence[str], found: Found
    ) -> Iterator[Found]:
        if not patterns:
            yield found
            return
        for bound in self.matches(patterns[0], tensors[0], found):
            yield from self._all(patterns[1:], tensors[1:], bound)


def _bound(found: Found, name: str, value: Any) -> list[Found]:
    return [{**found, name: value}] if found.get(name, value) == value else []


def _rule(*patterns: Any) -> Callable[[Rewrite], Rewrite]:
    """The function gives the new step's op and attributes, or None. Its input is the tensor `x`."""

    def register(rewrite: Rewrite) -> Rewrite:
        _RULES.append((list(patterns), rewrite))
        return rewrite

    return register


def _square(of: Any) -> list[Any]:
    return [("Mul", of, of), ("Pow", of, 2)]


_SQUARES = ("~", _square("x"))
_POOLED = ("~", ("AveragePool:pool", [("~", ("Pad:pad", _SQUARES)), _SQUARES]))
_TOTAL = [
    ("Conv:conv", _square("x"), "band", "ks"),
    ("Add", [("Mul", _POOLED, "#alpha"), _POOLED], "#k"),
]


def _pooled_window(trace: Trace, found: Found) -> dict[str, Any] | None:
    """PyTorch's form: the channels become the first spatial axis of an average pool."""
    pool, shape = found["pool"], trace.shapes[found["x"]]
    size, *others = pool.get("kernel_shape")
    before = pool.get("pads", [0])[0]
    if before and not pool.get("count_include_pad"):
        return None
    if pad := found.get("pad"):
        if pad.get("mode") != "constant" or np.any(trace.operand(pad, 2, "value")):
            return None
        pads = trace.operand(pad, 1, "pads")
        before += pads[2] if pads is not None and len(pads) > 2 else 0
    pooled = trace.shapes[pool.outputs[0]]
    if {*others, *pool.get("strides", ()), *pool.get("dilations", ())} != {1}:
        return None
    if before != size // 2 or pooled[:3] != (shape[0], 1, shape[1]):
        return None
    return {"size": size, "alpha": found.get("alpha", 1.0), "bias": found["k"]}


def _banded_window(trace: Trace, found: Found) -> dict[str, Any] | None:
    """netc's form: a 1x1 convolution with a band for each tower."""
    band, ks = trace.constants.get(found["band"]), trace.constants.get(found["ks"])
    if band is None or ks is None or set(band.shape[2:]) != {1} or len(set(ks.tolist())) > 1:
        return None
    towers, width = found["conv"].get("group"), band.shape[1]
    band = band.reshape(len(band), width)
    size = max(1, int(np.count_nonzero(band[0]) + np.count_nonzero(band[:width, 0])) - 1)
    if not np.array_equal(band, Lrn(size=size).band(width, band[0, 0]) * towers):
        return None
    alpha = float(band[0, 0]) * size
    return {"size": size, "alpha": alpha, "bias": ks[0], "towers": towers, "summed": ks[0] != 1}


@_rule(
    ("Div", "x", ("Pow", _TOTAL, "#beta")),
    ("Mul", "x", ("Pow", _TOTAL, "#minus_beta")),
    ("Div", "x", ("Mul:roots", ("Sqrt:root", _TOTAL), ("Sqrt", ("Sqrt:root", _TOTAL)))),
    ("Div", "x", ("Sqrt:root", _TOTAL)),
    ("Div", "x", _TOTAL),
)
def _lrn(trace: Trace, found: Found) -> tuple[str, dict[str, Any]] | None:
    window = (_pooled_window if "pool" in found else _banded_window)(trace, found)
    unwritten = 0.75 if "roots" in found else 0.5 if "root" in found else 1.0
    beta = found.get("beta", -found.get("minus_beta", -unwritten))
    return ("LRN", {**window, "beta": beta}) if window else None


@_rule(("Mul", "x", ("Sigmoid", "x")))
def _silu(trace: Trace, found: Found) -> tuple[str, dict[str, Any]]:
    return "Swish", {}


@_rule(("Mul", "x", ("Tanh", ("Softplus", "x"))))
def _mish(trace: Trace, found: Found) -> tuple[str, dict[str, Any]]:
    return "Mish", {}


@_rule(
    ("Mul", "x", ("HardSigmoid:gate", "x")),
    ("Div", ("Mul", "x", ("Clip", ("Add", "x", 3), 0, 6)), 6),
    ("Mul", ("Mul", "x", ("Clip", ("Add", "x", 3), 0, 6)), 1 / 6),
)
def _hardswish(trace: Trace, found: Found) -> tuple[str, dict[str, Any]] | None:
    return ("HardSwish", {}) if "gate" not in found or is_sixth(found["gate"]) else None


def is_sixth(gate: Step) -> bool:
    """Whether a HardSigmoid is PyTorch's."""
    return math.isclose(gate.get("alpha"), 1 / 6, rel_tol=1e-6) and gate.get("beta") == 0.5


_TWICE_CDF = ("Add", ("Erf", [("Div", "x", 2**0.5), ("Mul", "x", 0.5**0.5)]), 1)


@_rule(
    ("Mul", ("Mul", "x", _TWICE_CDF), 0.5),
    ("Mul", ("Mul", "x", 0.5), _TWICE_CDF),
    ("Mul", "x", ("Mul", _TWICE_CDF, 0.5)),
)
def _gelu(trace: Trace, found: Found) -> tuple[str, dict[str, Any]]:
    return "Gelu", {"approximate": "none"}


_CENTRED = ("Sub", "x", ("ReduceMean:mean", "x"))


@_rule(("Div", _CENTRED, ("Sqrt", ("Add", ("ReduceMean:variance", _square(_CENTRED)), "#eps"))))
def _layer_norm(trace: Trace, found: Found) -> tuple[str, dict[str, Any]] | None:
    means = {trace.shapes[found[name].outputs[0]] for name in ("mean", "variance")}
    shape = trace.shapes[found["x"]]
    axes = [
        axis for axis in range(1, len(shape)) if means == {(*shape[:axis], 1, *shape[axis + 1 :])}
    ]
    return ("ChannelNorm", {"axis": axes[0], "epsilon": found["eps"]}) if axes else None


@_rule(("Reshape:back", ("InstanceNormalization:norm", ("Reshape", "x"), "gain", "shift")))
def _group_norm(trace: Trace, found: Found) -> tuple[str, dict[str, Any]] | None:
    shape, grouped = trace.shapes[found["x"]], trace.shapes[found["norm"].outputs[0]]
    gain, shift = trace.constants.get(found["gain"]), trace.constants.get(found["shift"])
    if gain is None or shift is None or (gain != 1).any() or shift.any() or len(shape) < 2:
        return None
    if trace.shapes[found["back"].outputs[0]] != shape or grouped[0] != shape[0]:
        return None
    options = {"num_groups": grouped[1], "epsilon": found["norm"].get("epsilon")}
    return None if shape[1] % grouped[1] else ("GroupNormalization", options)


@_rule(("Floor", ("Add", ("Mul", ("Floor", ("Mul", "x", "#share")), "#step"), 1e-3)))
def _levels(trace: Trace, found: Found) -> tuple[str, dict[str, Any]]:
    return "Levels", {"levels": round(found["share"] * 256)}


@_rule(("Cast", ("Greater", "x", 0)))
def _binarise(trace: Trace, found: Found) -> tuple[str, dict[str, Any]]:
    return "Binarise", {}


@_rule(("Cast", ("Equal", ("Unsqueeze", "x"), "ids")))
def _one_hot(trace: Trace, found: Found) -> tuple[str, dict[str, Any]] | None:
    ids = trace.constants.get(found["ids"])
    return ("OneHotIds", {}) if ids is not None and ids.tolist() == [*range(ids.size)] else None


def joined(trace: Trace) -> Trace:
    matcher = _Matcher(trace)

    def whole(step: Step) -> Step:
        for pattern, rewrite in _RULES:
            for found in matcher.matches(pattern, step.outputs[0], {}):
                if new := rewrite(trace, found):
                    return replace(step, op=new[0], inputs=(found["x"],), attributes=new[1])
        return step

    return trace.with_steps(map(whole, trace.steps))
