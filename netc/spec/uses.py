"""What a list of layers and the things that it uses know of one another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from netc.diagnostics import Position
from netc.ir import Value

from . import limits
from .document import Item
from .report import Report
from .scope import Place
from .starts import Starts

if TYPE_CHECKING:
    from .elaboration import Body

type Results = dict[str, Value]  # a layer's values by port; the first is also the layer's own


@dataclass(frozen=True)
class Use:
    """One use of an op, a block or a module."""

    place: Place
    options: Item  # its own, with params bound
    common: Item  # the keys that every layer can have
    inputs: Callable[[], list[Value]]
    starts: Starts


@dataclass(frozen=True)
class Callee:
    """An op, a block or a module, as layers see it."""

    keys: Sequence[str]
    use: Callable[["Body", Use], Results]
    main: str | None = None  # the key that `op: value` sets
    inputs: Sequence[str] = ()  # their names, if `from` can be a mapping
    unbound: Sequence[str] = ()  # the keys whose expressions it works out for itself
    refuses: Sequence[str] = ("tie",)  # the common keys that mean nothing to it


@dataclass
class Context:
    """What all the lists of layers in one spec share."""

    report: Report
    towers: int = 1
    # The blocks and the modules; None for one whose definition has failed.
    callees: dict[str, Callee | None] = field(default_factory=dict)
    size: int = 0  # layers so far, counting each call of a block or module and all that it runs

    def grow(self, layers: int, at: Position) -> None:
        self.size += layers
        if self.size > limits.LAYERS:
            raise limits.too_many_layers(at)
