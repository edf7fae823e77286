"""The classes and functions that go at the top of an emitted file."""

import builtins
import re
from dataclasses import dataclass, field

from netc.ir import DEFAULT, ZEROS, Code, Start, call

from .source import names_in

_SCHEMES = {
    "he": "kaiming_normal_",
    "he_uniform": "kaiming_uniform_",
    "xavier": "xavier_normal_",
    "xavier_uniform": "xavier_uniform_",
}
_NUMBERS = {  # the name of a distribution's number, and how nn.init takes it
    "normal": ("std", "std={0}"),
    "uniform": ("bound", "-{0}, {0}"),
    "constant": ("value", "{0}"),
}


@dataclass
class Helpers:
    network: str  # the name of the network's class, which a helper must leave to it
    names: set[str] = field(default_factory=set)
    _sources: dict[str, None] = field(default_factory=dict)

    def require(self, source: str) -> None:
        if source not in self._sources:
            self._sources[source] = None
            names = re.findall(r"^(?:def|class) (\w+)", source, re.M)
            if self._hides_a_builtin and self.network in names_in(source):
                names.append(self.network)
            self.names.update(names, [f"{self.network}_"] * (self.network in names))

    @property
    def _hides_a_builtin(self) -> bool:
        return hasattr(builtins, self.network)

    def renamed(self, source: str) -> str:
        """An op's own source, in which whatever has the network's name gains a `_`."""
        if self.network not in self.names:
            return source
        return re.sub(rf"""(?<![\w.$'"]){self.network}\b(?!=)""", f"{self.network}_", source)

    def sources(self) -> list[str]:
        """The classes, and then the functions."""
        ordered = sorted(self._sources, key=lambda text: text.lstrip().startswith("def"))
        hidden = self._hides_a_builtin and self.network in self.names
        return [*[f"{self.network}_ = {self.network}"] * hidden, *map(self.renamed, ordered)]

    def initialised(self, constructor: str, weight: Start, bias: Start) -> Code:
        if weight == bias == DEFAULT:
            return Code(constructor)
        name, lines, numbers = "init", [], dict[str, float]()
        if weight != DEFAULT:
            name += f"_{weight.kind}" + "_weight" * (bias == DEFAULT)
            lines += [_initialise("weight", weight, numbers)]
        if bias != DEFAULT:
            name += f"_{bias.kind}_bias" * (bias != ZEROS) or "_zero_bias" * (weight == DEFAULT)
            lines += ["if layer.bias is not None:", f"    {_initialise('bias', bias, numbers)}"]
        parameters = ", ".join(["layer: nn.Module", *(f"{key}: float" for key in numbers)])
        self.require(
            "\n    ".join([f"def {name}({parameters}) -> nn.Module:", *lines, "return layer"])
        )
        return call(name, Code(constructor), **numbers)


def _initialise(part: str, start: Start, numbers: dict[str, float]) -> str:
    """The line that draws a layer's weight or bias. `numbers` gains the parameter that it reads."""
    if start.kind in _SCHEMES:
        return f"nn.init.{_SCHEMES[start.kind]}(layer.{part})"
    if (part, start) == ("bias", ZEROS):
        return "nn.init.zeros_(layer.bias)"
    key, arguments = _NUMBERS[start.kind]
    key = key if part == "weight" else f"bias_{key}".removesuffix("_value")
    numbers[key] = start.scale
    return f"nn.init.{start.kind}_(layer.{part}, {arguments.format(key)})"
