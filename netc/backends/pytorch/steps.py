"""A graph as a list of Python expressions, before any variable has a name.

In a step's text, `_v_name` stands for a value and `$name` for a parameter of the block.
"""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from netc.ir import Value

from .source import is_plain

VALUE = re.compile(r"\b_v_\w+")
# A loop is written `LOOP(modules, first value, body)`, with a body over LAYER and CARRIED.
LOOP, LAYER, CARRIED = "_loop_", "_layer_", "_carried_"


@dataclass(frozen=True)
class Step:
    layer: str
    expression: str
    results: dict[str, Value]  # by their stand-ins
    members: dict[str, str] = field(default_factory=dict)  # attributes, with their constructors
    ties: tuple[tuple[str, str], ...] = ()  # assignments after the members are built
    light: bool = False  # it keeps its input's shape and does little work, as an activation
    condition: str | None = None
    skipped: bool = False
    stays_named: bool = False  # its result gets a variable of the layer's name
    variable: str = ""  # for a result that has no name of its own
    otherwise: str | None = None  # what it gives in the uses of its class that skip it

    @property
    def operands(self) -> list[str]:
        return VALUE.findall(self.expression)

    @property
    def loops(self) -> bool:
        return self.expression.startswith(LOOP)

    @property
    def runs_module(self) -> bool:
        return "self" in self.expression.partition("(")[0]

    def only_calls(self, module: str) -> bool:
        """Whether it is one module applied to one value, and so could be in an nn.Sequential."""
        return (
            len(self.results) == 1 and self.expression == f"{module}({''.join(self.operands[:1])})"
        )


def attribute(path: str, owner: str = "self") -> str:
    name, _, index = path.partition(".")
    module = f"{owner}.{name}" if is_plain(name) else f"{owner}.get_submodule({name!r})"
    return f"{module}[{index}]" if index else module


def fill(expression: str, texts: dict[str, str]) -> str:
    return VALUE.sub(
        lambda match: f"({texts[match[0]]})" if match[0] in texts else match[0], expression
    )


def as_one(steps: list[Step]) -> Step | None:
    """A layer's steps as one expression, if each is read once."""
    uses = Counter(operand for step in steps for operand in step.operands)
    if len(steps) > 12 or any(len(step.results) > 1 for step in steps):
        return None
    texts: dict[str, str] = {}
    for step in steps[:-1]:
        (result,) = step.results
        if uses[result] != 1:
            return None
        texts[result] = fill(step.expression, texts)
    members = {name: text for step in steps for name, text in step.members.items()}
    ties = tuple(tie for step in steps for tie in step.ties)
    light = all(step.light for step in steps)
    return replace(
        steps[-1],
        expression=fill(steps[-1].expression, texts),
        members=members,
        ties=ties,
        light=light,
    )
