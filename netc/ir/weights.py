"""Weights, and the one record of how each starts that both back ends read."""

import math
from dataclasses import dataclass
from typing import Literal

Scheme = Literal["default", "he", "he_uniform", "xavier", "xavier_uniform"]


@dataclass(frozen=True)
class Start:
    """An initial distribution: a named scheme, or one of three shapes with a `scale`."""

    kind: Scheme | Literal["normal", "uniform", "constant"]
    scale: float = 0.0  # the standard deviation, the bound, or the value

    def given(self, fan_in: int, fan_out: int) -> "Start":
        """The same distribution as a normal, uniform or constant one."""
        if self.kind == "default":  # what PyTorch's convolutions and linear layers do
            return Start("uniform", 1 / math.sqrt(fan_in))
        if self.kind.startswith(("he", "xavier")):
            variance = 2 / (fan_in if self.kind.startswith("he") else fan_in + fan_out)
            if self.kind.endswith("uniform"):
                return Start("uniform", math.sqrt(3 * variance))
            return Start("normal", math.sqrt(variance))
        return self


ZEROS, ONES, DEFAULT = Start("constant", 0.0), Start("constant", 1.0), Start("default")


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    start: Start
    fans: tuple[int, int] = (1, 1)  # in and out, as PyTorch counts them for the layer
    learned: bool = True  # false for running statistics and fitted scales
    dtype: str = "float32"
    tied_to: str | None = None  # the weight that this one is another name for

    @property
    def size(self) -> int:
        return math.prod(map(int, self.shape))
