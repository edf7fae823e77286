"""From a graph's nodes to steps."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from netc.ir import DEFAULT, Call, Code, Graph, Node, Operand, Value
from netc.ir.emit import split_lengths
from netc.ops._exchange import Exchange
from netc.ops._ragged import FillPadding, Lengths

from .containers import gather_repeats
from .helpers import Helpers
from .source import is_plain
from .steps import Step, as_one, attribute


@dataclass(frozen=True)
class Callee:
    """A block or a module, as the code around it uses it."""

    constructor: str
    inputs: tuple[Value, ...]  # those of its graph that `forward` takes


@dataclass
class _NodeWriter:
    """The `TorchWriter` for one node."""

    node: Node
    helpers: Helpers
    owner: str | None  # None where there is no class to hold modules
    training: str
    ports_read: bool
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
        return self.helpers.initialised(constructor, weight, bias)

    def require(self, source: str) -> None:
        if self.owner != "model":  # the module is the network's own, and model.py has its class
            self.helpers.require(source)


class StepWriter:
    def __init__(
        self,
        graph: Graph,
        helpers: Helpers,
        callees: Mapping[Call, Callee],
        owner: Callable[[Node], str | None] = lambda node: "self",
    ) -> None:
        self.helpers, self.callees, self.owner = helpers, callees, owner
        self._read = {*graph.outputs, *(value for node in graph.nodes for value in node.inputs)}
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
        if _is_named_formula(nodes):
            steps[-1] = replace(steps[-1], stays_named=True)
        steps = gather_repeats(steps, may_loop=nodes[-1].when is None)
        if nodes[-1].when is None:
            return steps
        merged = as_one(steps)
        return (
            [replace(merged, condition=nodes[-1].when, skipped=nodes[-1].skipped)]
            if merged
            else steps
        )

    def _node(self, node: Node, training: str) -> Step:
        owner = self.owner(node)
        ports_read = not self._read.isdisjoint(node.outputs[1:])
        training = training if owner else "model.training"
        writer, outputs = _NodeWriter(node, self.helpers, owner, training, ports_read), node.outputs
        operands = [Operand(self.stand_ins[value], value.type) for value in node.inputs]
        light = False
        if isinstance(node.op, Call):
            module = "self"
            if node.op.kind != "self":
                callee = self.callees[node.op]
                module = writer.module(callee.constructor)
                pairs = zip(node.op.graph.inputs, operands, strict=True)
                operands = [operand for own, operand in pairs if own in callee.inputs]
            expression = f"{module}({', '.join(map(str, operands))})"
        else:
            operands, lengths = split_lengths(operands)
            expression = self.helpers.renamed(node.op.torch(writer, *operands, **lengths))
            writer.members = {k: self.helpers.renamed(v) for k, v in writer.members.items()}
            if node.op.ports()[:1] == ("",) and not ports_read:
                outputs = outputs[:1]
            types = [operand.type for operand in operands]
            same = all(x.shape == node.outputs[0].type.shape for x in types if x.batched)
            light = same and not node.op.multiply_adds(node.outputs[0].type, *types)
        ties = tuple(
            (f"{attribute(node.module)}.{name} = ", _parameter(weight.tied_to))
            for name, weight in node.weights.items()
            if weight.tied_to
        )
        results = {self.stand_in(value, node.layer): value for value in outputs}
        return Step(
            node.layer, expression, results, writer.members, ties, light, variable=_variable(node)
        )


def _is_named_formula(nodes: list[Node]) -> bool:
    """An `expr` has no module, so only a variable can show the name that the spec gives it."""
    layer, steps = nodes[0].layer, [n for n in nodes if not isinstance(n.op, FillPadding | Lengths)]
    in_formula = bool(steps) and all("__" in node.module for node in steps)
    return in_formula and not re.fullmatch(r"expr\d+", layer)


def _variable(node: Node) -> str:
    """What the compiler adds must leave the layer's name to the layer's result."""
    if isinstance(node.op, FillPadding):
        return f"{node.inputs[0].name or node.layer}_masked"
    if isinstance(node.op, Exchange):
        return f"{node.layer}_input"
    return f"{node.layer}_lengths" if isinstance(node.op, Lengths) else ""


def _parameter(path: str) -> str:
    return (
        f"self.{path}" if all(map(is_plain, path.split("."))) else f"self.get_parameter({path!r})"
    )
