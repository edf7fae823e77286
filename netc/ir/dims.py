"""Sizes: fixed, free, or fixed but known to follow from a block's parameters."""

import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Free:
    """A size known only at run time: a named axis, after steps `(size * a + b) // c`."""

    root: str
    steps: tuple[tuple[int, int, int], ...] = ()
    ragged: bool = False  # each row has its own length, and padding after it

    def at(self, size: int) -> int:
        for times, plus, over in self.steps:
            size = (size * times + plus) // over
        return size

    def __str__(self) -> str:
        text = self.root
        for times, plus, over in self.steps:
            if times != 1:
                text = f"{times}*{text}" if text == self.root else f"{times}*({text})"
            text += f"{plus:+}" if plus else ""
            if over != 1:
                text = f"{text}/{over}" if text == self.root else f"({text})/{over}"
        return text


Dim = int | Free


def affine(size: Dim, times: int = 1, plus: int = 0, over: int = 1) -> Dim:
    """`(size * times + plus) // over`."""
    times, plus, over = int(times), int(plus), int(over)
    if isinstance(size, int):
        return (int(size) * times + plus) // over
    steps = size.steps
    if steps and (times == 1 or steps[-1][2] == 1):  # two steps that make one
        a, b, c = steps[-1]
        steps, times, plus, over = steps[:-1], a * times, b * times + plus * c, c * over
    if times % over == 0:
        times, plus, over = times // over, plus // over, 1
    unchanged = (times, plus, over) == (1, 0, 1)
    return replace(size, steps=steps if unchanged else (*steps, (times, plus, over)))


PLACEHOLDER = re.compile(r"\$(\w+)")


def source_of(value: object) -> str:
    """Python source for a value, in which `$name` stands for a parameter of the block."""
    return value.source if isinstance(value, TracedInt | TracedFloat) else repr(value)


def _tracing(symbol: str, apply: Callable[[int, int], int], flipped: bool = False) -> Any:
    def method(self: int, other: object) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        left, right = (other, self) if flipped else (self, other)
        neutral = not isinstance(other, TracedInt) and other == (0 if symbol in "+-" else 1)
        if neutral and (not flipped or symbol in "+*"):
            return self
        source = f"({source_of(left)} {symbol} {source_of(right)})"
        if symbol == "+" and source_of(left) == source_of(right):
            source = f"(2 * {source_of(left)})"
        return traced(apply(int(left), int(right)), source)

    return method


class TracedInt(int):
    """An int that remembers how it follows from the parameters of the block that it is in.

    Shape rules treat it as any int. The PyTorch back end prints its source in place of its value,
    which is how every use of a block can share one class.
    """

    source: str
    __add__, __radd__ = _tracing("+", operator.add), _tracing("+", operator.add, True)
    __sub__, __rsub__ = _tracing("-", operator.sub), _tracing("-", operator.sub, True)
    __mul__, __rmul__ = _tracing("*", operator.mul), _tracing("*", operator.mul, True)
    __floordiv__ = _tracing("//", operator.floordiv)


class TracedFloat(float):
    source: str


def traced(value: Any, source: str) -> Any:
    """Numbers carry `source` with them, unless it is too long to read. Others pass unchanged."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if "$" not in source or len(source) > 160:
        return untraced(value)
    result = TracedInt(value) if isinstance(value, int) else TracedFloat(value)
    result.source = source
    return result


def untraced(value: Any) -> Any:
    if isinstance(value, TracedInt):
        return int(value)
    if isinstance(value, tuple):
        return tuple(map(untraced, value))
    return float(value) if isinstance(value, TracedFloat) else value


def substitute(source: str, arguments: Mapping[str, Any]) -> str:
    def argument(match: re.Match[str]) -> str:
        text = source_of(arguments[match[1]])
        return text if match[0] == source or re.fullmatch(r"\$?\w+", text) else f"({text})"

    return PLACEHOLDER.sub(argument, source)
