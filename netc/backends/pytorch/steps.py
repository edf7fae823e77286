"""A graph as a list of Python expressions, before any variable has a name.

In a step's text, `_v_name` stands for a value and `$name` for a parameter of the block.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from netc.ir import DEFAULT, Call, Code, Graph, Node, Operand, Start, Value, call

from .source import is_plain

VALUE = re.compile(r"\b_v_\w+")
_INITIALISERS = {
    "he": "kaiming_normal_",
    "he_uniform": "kaiming_uniform_",
    "xavier": "xavier_normal_",
    "xavier_uniform": "xavier_uniform_",
}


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
    otherwise: str | None = None  # what it gives in the uses of its class that skip it

    @property
    def operands(self) -> list[str]:
        return VALUE.findall(self.expression)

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


@dataclass
class _NodeWriter:
    """The `TorchWriter` for one node."""

    node: Node
    helpers: Helpers
    owner: str | None  # None where there is no class to hold modules
    training: str
    members: dict[str, str] = field(default_factory=dict)

    def module(self, constructor: str) -> str:
        if self.owner is None:
            return constructor
        self.members[self.node.module] = constructor
        return attribute(self.node.module, self.owner)

    def initialised(self, constructor: str) -> Code:
        starts = {
            name.rpartition(".")[2]: w.start
            for name, w in self.node.weights.items()
            if not w.tied_to
        }
        weight, bias = starts.get("weight", DEFAULT), starts.get("bias", DEFAULT)
        if weight == bias == DEFAULT:
            return Code(constructor)
        return call(self.helpers.initialiser(weight, bias), Code(constructor))

    def require(self, source: str) -> None:
        self.helpers.sources[source] = None


class StepWriter:
    def __init__(
        self,
        graph: Graph,
        helpers: Helpers,
        construct: Callable[[Call], str],
        owner: Callable[[Node], str | None] = lambda node: "self",
    ) -> None:
        """`construct` gives the constructor of a block or module."""
        self.helpers, self.construct, self.owner = helpers, construct, owner
        self.stand_ins: dict[Value, str] = {}
        self._counts: Counter[str] = Counter()
        for value in graph.inputs:
            self.stand_in(value, "")

    def stand_in(self, value: Value, layer: str) -> str:
        """The same in every use of a block, so that their steps can be compared."""
        if value not in self.stand_ins:
            stem = f"_v_{value.name.replace('.', '__') or f'{layer}__'}"
            self._counts[stem] += 1
            self.stand_ins[value] = f"{stem}_{self._counts[stem]}"
        return self.stand_ins[value]

    def steps(self, nodes: Iterable[Node]) -> list[Step]:
        groups = itertools.groupby(nodes, lambda node: node.layer)
        return [step for _, group in groups for step in self._layer(list(group))]

    def _layer(self, nodes: list[Node]) -> list[Step]:
        steps, training = [], "self.training"
        for node in nodes:
            steps.append(self._node(node, training if "__" in node.module else ""))
            if node.module in steps[-1].members:  # freezing a layer also stops its dropout
                training = f"{attribute(node.module)}.training"
        steps = _gather_repeats(steps)
        if nodes[-1].when is None:
            return steps
        merged = _as_one(steps)
        return (
            [replace(merged, condition=nodes[-1].when, skipped=nodes[-1].skipped)]
            if merged
            else steps
        )

    def _node(self, node: Node, training: str) -> Step:
        owner = self.owner(node)
        writer = _NodeWriter(node, self.helpers, owner, training if owner else "model.training")
        operands = [Operand(self.stand_ins[value], value.type) for value in node.inputs]
        light = False
        if isinstance(node.op, Call):
            module = "self" if node.op.kind == "self" else writer.module(self.construct(node.op))
            expression = f"{module}({', '.join(map(str, operands))})"
        else:
            expression = node.op.torch(writer, *operands)
            types = [value.type for value in node.inputs]
            same = all(x.shape == node.outputs[0].type.shape for x in types if x.batched)
            light = same and not node.op.multiply_adds(node.outputs[0].type, *types)
        ties = tuple(
            (f"{attribute(node.module)}.{name} = ", _parameter(weight.tied_to))
            for name, weight in node.weights.items()
            if weight.tied_to
        )
        results = {self.stand_in(value, node.layer): value for value in node.outputs}
        return Step(node.layer, expression, results, writer.members, ties, light)


def _parameter(path: str) -> str:
    return (
        f"self.{path}" if all(map(is_plain, path.split("."))) else f"self.get_parameter({path!r})"
    )


def is_chain(steps: list[Step], modules: list[str]) -> bool:
    """Whether each step applies its module to the result of the step before."""
    pure = len(steps) == len(modules) and all(map(Step.only_calls, steps, modules))
    return pure and all(b.operands == [*a.results] for a, b in itertools.pairwise(steps))


def _listed(constructors: Iterable[str]) -> str:
    parts = []
    for constructor, run in itertools.groupby(constructors):
        count = len(list(run))
        parts += (
            [f"*[{constructor} for _ in range({count})]"] if count > 2 else [constructor] * count
        )
    return ", ".join(parts)


def sequential(constructors: Iterable[str]) -> str:
    return f"nn.Sequential({_listed(constructors)})"


def _gather_repeats(steps: list[Step]) -> list[Step]:
    """Put the modules `layer.0`, `layer.1` and so on in one container."""
    copies = {path: text for step in steps for path, text in step.members.items() if "." in path}
    if not copies:
        return steps
    name = next(iter(copies)).partition(".")[0]
    if is_chain(steps, list(map(attribute, copies))):
        expression = f"{attribute(name)}({steps[0].operands[0]})"
        ties = tuple(tie for step in steps for tie in step.ties)
        return [
            Step(
                steps[0].layer,
                expression,
                steps[-1].results,
                {name: sequential(copies.values())},
                ties,
            )
        ]
    steps = [
        replace(s, members={k: v for k, v in s.members.items() if k not in copies}) for s in steps
    ]
    container = {name: f"nn.ModuleList([{_listed(copies.values())}])"}
    return [replace(steps[0], members=container | steps[0].members), *steps[1:]]


def _as_one(steps: list[Step]) -> Step | None:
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
    light = all(step.light for step in steps)
    return replace(
        steps[-1], expression=fill(steps[-1].expression, texts), members=members, light=light
    )
