"""The classes and functions that go at the top of an emitted file."""

import re
from dataclasses import dataclass, field

from netc.ir import DEFAULT, Start

_INITIALISERS = {
    "he": "kaiming_normal_",
    "he_uniform": "kaiming_uniform_",
    "xavier": "xavier_normal_",
    "xavier_uniform": "xavier_uniform_",
}


@dataclass
class Helpers:
    """What goes at the top of a file."""

    sources: dict[str, None] = field(default_factory=dict)
    _initialisers: dict[tuple[Start, Start], str] = field(default_factory=dict)

    def initialiser(self, weight: Start, bias: Start) -> str:
        if (weight, bias) not in self._initialisers:
            stem = f"init_{(bias if weight == DEFAULT else weight).kind}"
            count = sum(
                re.fullmatch(rf"{stem}\d*", n) is not None for n in self._initialisers.values()
            )
            name = self._initialisers[weight, bias] = f"{stem}{count + 1 if count else ''}"
            lines = [f"def {name}(layer: nn.Module) -> nn.Module:"]
            if weight != DEFAULT:
                lines += [f"    {_initialise('layer.weight', weight)}"]
            if bias != DEFAULT:
                lines += [
                    "    if layer.bias is not None:",
                    f"        {_initialise('layer.bias', bias)}",
                ]
            self.sources["\n".join([*lines, "    return layer"])] = None
        return self._initialisers[weight, bias]


def _initialise(tensor: str, start: Start) -> str:
    if start.kind in _INITIALISERS:
        return f"nn.init.{_INITIALISERS[start.kind]}({tensor})"
    if start.kind == "constant" and not start.scale:
        return f"nn.init.zeros_({tensor})"
    numbers = {"normal": f"std={start.scale}", "uniform": f"{-start.scale}, {start.scale}"}
    return f"nn.init.{start.kind}_({tensor}, {numbers.get(start.kind, start.scale)})"
