"""The `init` key: how weights and biases start."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

from netc.diagnostics import nearest
from netc.ir import Start, Weight
from netc.ir.weights import Scheme

from .document import Item
from .report import check_keys

type Starts = Mapping[str, Start]  # for `weight` and for `bias`
_NAMED = {**{name: Start(name) for name in get_args(Scheme)}, "zeros": Start("constant", 0.0)}
_SCALED = ("normal", "uniform", "constant")


def _number(item: Item) -> float:
    if isinstance(item.value, bool) or not isinstance(item.value, int | float):
        raise item.wrong("this must be a number")
    if not abs(item.value) < 1e38:
        raise item.wrong("this number is too large")
    return float(item.value)


def _start(item: Item) -> Start:
    if isinstance(item.value, str):
        if item.value not in _NAMED:
            hint = (
                f"it is a name, a number or, say, {{normal: 0.01}}; {nearest(item.value, _NAMED)}"
            )
            raise item.wrong(f"there is no initialiser `{item.value}`", hint)
        return _NAMED[item.value]
    if not isinstance(item.value, dict):
        return Start("constant", _number(item))
    check_keys(item, "an initialiser", _SCALED)
    if len(item.value) != 1:
        raise item.wrong("an initialiser is one of `normal`, `uniform` and `constant`")
    kind: Any = next(iter(item.value))
    scale = _number(item.value[kind])
    if kind != "constant" and scale <= 0:
        raise item.value[kind].wrong(f"`{kind}` needs a number above 0")
    return Start(kind, scale)


def read_starts(item: Item | None) -> Starts:
    """`init: X` is X for the weights with biases of 0; `{weight: X, bias: Y}` sets each."""
    if item is None:
        return {}
    if not isinstance(item.value, dict) or item.value.keys() & set(_SCALED):
        start = _start(item)
        return {"weight": start, "bias": start if start.kind == "default" else _NAMED["zeros"]}
    check_keys(item, "`init`", ("weight", "bias"))
    starts = {key: _start(inner) for key, inner in item.value.items() if inner.value is not None}
    if "bias" in starts and starts["bias"].kind not in (*_SCALED, "default"):
        raise item.value["bias"].wrong("a bias starts at a number, `{normal: X}` or `{uniform: X}`")
    return starts


def with_starts(weights: Mapping[str, Weight], starts: Starts) -> dict[str, Weight]:
    return {
        name: replace(weight, start=starts.get(name.rpartition(".")[2], weight.start))
        for name, weight in weights.items()
    }
