"""One class for all the uses of a block.

Each use is written on its own, with `$name` wherever a number follows from a parameter. A class
serves another use if, given that use's arguments, each of its lines means what the use's own does.
A use that no class serves gets one of its own, so sharing never changes a result.
"""

import ast
import builtins
import functools
import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from netc.ir import Call, Graph, call, literal, unless
from netc.ir.calculator import CannotCalculate, calculate
from netc.ir.dims import PLACEHOLDER, substitute, untraced

from .containers import is_chain, sequential
from .helpers import Helpers
from .source import Names
from .step_writer import Callee, StepWriter
from .steps import Step, attribute


class _Fold(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        def refuse(name: ast.expr) -> Any:
            raise CannotCalculate

        if isinstance(
            node,
            ast.BinOp
            | ast.UnaryOp
            | ast.Call
            | ast.Compare
            | ast.BoolOp
            | ast.IfExp
            | ast.Subscript,
        ):
            try:
                return ast.parse(repr(calculate(node, refuse)), mode="eval").body
            except CannotCalculate:
                pass
        return self.generic_visit(node)


@functools.lru_cache(4096)
def _folded(text: str) -> str:
    return ast.unparse(_Fold().visit(ast.parse(text, mode="eval")))


def _given(text: str, arguments: Mapping[str, Any]) -> str | None:
    """What a line comes to with these arguments."""
    if not set(PLACEHOLDER.findall(text)) <= arguments.keys():
        return None
    return _folded(
        PLACEHOLDER.sub(lambda match: f"({literal(untraced(arguments[match[1]]))})", text)
    )


@dataclass(frozen=True)
class Draft:
    """One use of a block or module, or one method, as steps."""

    graph: Graph
    inputs: list[str]
    steps: list[Step]
    outputs: list[str]
    call: Call | None = None

    @property
    def arguments(self) -> Mapping[str, Any]:
        return self.call.arguments if self.call else {}


def draft_of(
    graph: Graph, writer: StepWriter, call: Call | None = None, first: Sequence[Step] = ()
) -> Draft:
    steps = [*first, *writer.steps(graph.nodes)]
    inputs, outputs = (
        [writer.stand_ins[v] for v in side] for side in (graph.inputs, graph.outputs)
    )
    return Draft(graph, inputs, steps, outputs, call)


def _without_spare_lengths(draft: Draft) -> Draft:
    """ONNX's recurrent kernels take lengths where PyTorch's need none."""
    read = {operand for step in draft.steps for operand in step.operands}
    pairs = zip(draft.inputs, draft.graph.inputs, strict=True)
    kept = {name: value for name, value in pairs if name in read or not value.type.lengths_of}
    return replace(draft, graph=replace(draft.graph, inputs=(*kept.values(),)), inputs=[*kept])


def _serves(own: Step, other: Step, arguments: Mapping[str, Any]) -> bool:
    def same(a: str, b: str) -> bool:
        return a == b or _given(a, arguments) == _given(b, arguments)

    if list(own.results) != list(other.results):
        return False
    if own.condition and not own.skipped:
        if _given(own.condition, arguments) != repr(not other.skipped):
            return False
        if other.skipped:
            return own.otherwise in (None, other.expression)
    return (
        (own.skipped, own.ties, list(own.members))
        == (other.skipped, other.ties, list(other.members))
        and same(own.expression, other.expression)
        and all(same(text, other.members[name]) for name, text in own.members.items())
    )


@dataclass
class Class:
    name: str
    steps: list[Step]
    drafts: list[Draft]
    variables: Mapping[str, str] = field(default_factory=dict)  # by the names of the params

    def admit(self, other: Draft) -> bool:
        own = self.drafts[0]
        alike = (own.inputs, own.outputs, len(own.steps)) == (
            other.inputs,
            other.outputs,
            len(other.steps),
        )
        if not alike or not set(self.used()) <= other.arguments.keys():
            return False
        pairs = list(zip(self.steps, other.steps, strict=True))
        if not all(_serves(a, b, other.arguments) for a, b in pairs):
            return False
        self.steps = [
            replace(a, otherwise=b.expression) if b.skipped and not a.skipped else a
            for a, b in pairs
        ]
        self.drafts.append(other)
        return True

    def close(self) -> None:
        """Drop the conditions that hold for every use."""
        self.steps = [
            step if step.otherwise else replace(step, condition=None) for step in self.steps
        ]

    def used(self) -> list[str]:
        texts = [
            t for s in self.steps for t in (s.expression, *s.members.values(), s.condition or "")
        ]
        return PLACEHOLDER.findall(" ".join(texts))

    def parameters(self) -> dict[str, Any]:
        """Those that its lines use, with their defaults: the required ones first."""
        first, used = self.drafts[0].call, set(self.used())
        found = {n: first.defaults.get(n) for n in first.arguments if n in used} if first else {}
        return dict(sorted(found.items(), key=lambda pair: pair[1] is not None))


class ClassWriter:
    def __init__(self, helpers: Helpers, reserved: Container[str]) -> None:
        self.helpers, self.names = helpers, Names(helpers.names, reserved)
        self.classes: dict[str, list[Class]] = {}
        self._callees: dict[Call, Callee] = {}

    def step_writer(self, graph: Graph) -> StepWriter:
        return StepWriter(graph, self.helpers, self._callees)

    def prepare(self, graphs: Sequence[Graph]) -> None:
        """Settle the class of each call in these graphs, from the innermost out."""
        levels = []
        while graphs:
            calls = (node.op for graph in graphs for node in graph.nodes)
            levels.append(
                list(dict.fromkeys(c for c in calls if isinstance(c, Call) and c.kind != "self"))
            )
            graphs = [found.graph for found in levels[-1]]
        for level in reversed(levels):
            drafts = [
                _without_spare_lengths(draft_of(c.graph, self.step_writer(c.graph), c))
                for c in level
                if c not in self._callees
            ]
            drafts.sort(key=lambda draft: sum(step.skipped for step in draft.steps))
            placed = [
                (draft, self._place(draft)) for draft in drafts if not self._as_sequential(draft)
            ]
            for _, found in placed:
                found.close()
            for draft, found in placed:
                self._settle(draft, _constructor(found, draft.arguments))

    def _settle(self, draft: Draft, constructor: str) -> None:
        assert draft.call is not None
        self._callees[draft.call] = Callee(constructor, draft.graph.inputs)

    def _as_sequential(self, draft: Draft) -> bool:
        """A plain chain of layers named 0, 1 and so on needs no class."""
        names = [str(index) for index in range(len(draft.steps))]
        plain = all(
            list(s.members) == [n] and not s.ties for s, n in zip(draft.steps, names, strict=True)
        )
        ends = draft.inputs == draft.steps[0].operands and draft.outputs == [
            *draft.steps[-1].results
        ]
        if not (plain and ends and is_chain(draft.steps, list(map(attribute, names)))):
            return False
        members = (text for step in draft.steps for text in step.members.values())
        self._settle(draft, substitute(sequential(members), draft.arguments))
        return True

    def _place(self, draft: Draft) -> Class:
        family = self.classes.setdefault(draft.graph.name, [])
        for found in itertools.islice(reversed(family), 16):  # bounded, so that time stays linear
            if found.admit(draft):
                return found
        words = draft.graph.name.split("_")
        name = "".join(word[:1].upper() + word[1:] for word in words)
        name = self.names.take(name + "_" * hasattr(builtins, name))
        local = Names(self.names)  # it has all the classes and helpers that this one calls
        variables = {param: local.take(param) for param in draft.arguments}
        family.append(Class(name, draft.steps, [draft], variables))
        return family[-1]


def _constructor(found: Class, arguments: Mapping[str, Any]) -> str:
    positional, named = [], {}
    for name, default in found.parameters().items():
        if name == "in_channels":
            positional.append(arguments[name])
        else:
            named[found.variables[name]] = unless(default, arguments[name])
    return call(found.name, *positional, **named)
