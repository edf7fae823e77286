"""What a diagram shows, in any format: a box for each layer, and a frame for each open block."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from netc.ir import Call, Graph, Node, TensorType, Value
from netc.ir.graph import join
from netc.ir.network import Entry, Network
from netc.ops.normalisation import Norm
from netc.passes import inline, weights_of

from .folding import is_hidden, is_map, layers
from .wiring import Wiring, wiring
from .wording import describe, kernel_of, parameters_text

type Kind = Literal["input", "weights", "plain", "folded"]


@dataclass(eq=False)
class Box:
    path: str
    name: str
    kind: Kind
    phrases: list[str]
    type: TensorType  # of its first result
    parameters: int = 0  # shared weights count in the first box that uses them
    kernel: tuple[int, ...] = ()
    reads: "dict[Box, Wiring]" = field(default_factory=dict)
    ports: dict[str, TensorType] = field(default_factory=dict)  # its named results that are used
    notes: list[str] = field(default_factory=list)
    is_output: bool = False

    @property
    def towers(self) -> int:
        return int(self.type.towers)


@dataclass(eq=False)
class Frame:
    path: str
    name: str
    block: str
    parts: "list[Box | Frame]"


def boxes_in(parts: Sequence[Box | Frame]) -> Iterator[Box]:
    for part in parts:
        yield from boxes_in(part.parts) if isinstance(part, Frame) else [part]


def crosses(source: Box, reader: Box, pair: tuple[int, int]) -> bool:
    """Whether a link takes numbers out of their tower."""
    return source.towers > 1 and (source.towers != reader.towers or pair[0] != pair[1])


@dataclass(frozen=True)
class Outline:
    title: str
    summary: str
    parts: list[Box | Frame]  # each after those that it reads


class _Source(NamedTuple):
    box: Box
    port: str
    type: TensorType


class _Scope:
    """Where each of one graph's values comes from."""

    def __init__(self, graph: Graph, given: Sequence[_Source | None]) -> None:
        self.known = dict(zip(graph.inputs, given, strict=True))
        self._passed = {n.outputs[0]: n.inputs[0] for n in graph.nodes if is_hidden(n)}

    def origin(self, value: Value) -> Value:
        while value in self._passed:
            value = self._passed[value]
        return value

    def find(self, value: Value) -> _Source | None:
        return None if value.type.lengths_of else self.known.get(self.origin(value))


class _Builder:
    def __init__(self, unfolded: Collection[str]) -> None:
        self.unfolded = unfolded
        self.first_users: dict[str, str] = {}  # from a weight's name to a box's path

    def parts(self, graph: Graph, scope: _Scope, within: str, module: str) -> Iterator[Box | Frame]:
        for name, copies in layers(graph):
            path = join(within, name)
            if path not in self.unfolded:
                yield self._box(copies, scope, path, name, module)
                continue
            for index, copy in enumerate(copies):
                suffix = str(index) if len(copies) > 1 else ""
                yield from self._copy(copy, scope, join(path, suffix), join(name, suffix), module)

    def _copy(
        self, nodes: list[Node], scope: _Scope, path: str, name: str, module: str
    ) -> Iterator[Box | Frame]:
        first = nodes[0]
        if isinstance(first.op, Call) and path in self.unfolded:
            graph, nodes = first.op.graph, nodes[1:]
            inner = _Scope(graph, [scope.find(value) for value in first.inputs])
            parts = list(self.parts(graph, inner, path, join(module, first.module)))
            scope.known.update(zip(first.outputs, map(inner.find, graph.outputs), strict=True))
            if parts:
                yield Frame(path, name, graph.name, parts)
        if nodes:
            yield self._box([nodes], scope, path, name, module)

    def _box(
        self, copies: list[list[Node]], scope: _Scope, path: str, name: str, module: str
    ) -> Box:
        nodes = [node for copy in copies for node in copy]
        first, last = nodes[0], nodes[-1]
        made = {value for node in nodes for value in node.outputs}
        taken = tuple(dict.fromkeys(v for node in nodes for v in node.inputs if v not in made))
        flat = inline(Graph("", taken, tuple(nodes), last.outputs))
        kind: Kind = "plain"
        if len(copies) > 1 or isinstance(first.op, Call):
            kind = "folded"
        elif first.weights and not isinstance(first.op, Norm):
            kind = "weights"
        box = Box(path, name, kind, describe(copies), last.outputs[0].type, kernel=kernel_of(first))
        self._count(box, flat, module)
        read = {v: found for v in taken[: 1 if is_map(first) else None] if (found := scope.find(v))}
        for value, source in read.items():
            pairs = wiring(flat, value, flat.outputs)
            pairs = frozenset((a % source.box.towers, b % box.towers) for a, b in pairs)
            box.reads[source.box] = box.reads.get(source.box, frozenset()) | pairs
        if ports := [join(found.box.name, found.port) for found in read.values() if _use(found)]:
            box.notes.append(f"reads {', '.join(dict.fromkeys(ports))}")
        for node in nodes:
            for value in node.outputs:
                scope.known[value] = _Source(box, value.name.partition(".")[2], value.type)
        return box

    def _count(self, box: Box, flat: Graph, module: str) -> None:
        owners = []
        for name, weight in weights_of(flat).items():
            name = join(module, weight.tied_to or name)
            if name in self.first_users:
                owners.append(self.first_users[name])
            elif weight.learned:
                self.first_users[name] = box.path
                box.parameters += weight.size
        if owner := next((owner for owner in owners if owner != box.path), None):
            box.notes.append(f"shares weights with {owner}")


def _use(source: _Source) -> str:
    """List a named result on its box, and give the name."""
    if source.port:
        source.box.ports[source.port] = source.type
    return source.port


def _outputs(network: Network, entry: Entry | None) -> Iterator[tuple[Value, str]]:
    """Each with its note. The whole network also shows what its entries take from it."""
    shown = entry or network
    verb = "generates" if entry and entry.decoding else "predicts"
    for value in shown.graph.outputs:
        target = shown.predicts.get(value.name)
        yield value, f"{verb} {target}" if target else "output"
    named = {value.name for value in shown.graph.outputs}
    for other in () if entry else network.entries:
        yield from (
            (v, f"output of {other.name}") for v in other.graph.outputs if v.name not in named
        )


def outline_of(network: Network, entry: Entry | None, unfolded: Collection[str]) -> Outline:
    shown = entry or network
    kinds = {name: f"{record['kind']} input" for name, record in shown.fields.items()}
    inputs = [
        Box(v.name, v.name, "input", [kinds.get(v.name, "input")], v.type)
        for v in shown.graph.inputs
    ]
    scope = _Scope(shown.graph, [_Source(box, "", box.type) for box in inputs])
    parts = list(_Builder(unfolded).parts(shown.graph, scope, "", ""))
    for value, note in _outputs(network, entry):
        if source := scope.find(value):
            source.box.is_output = True
            source.box.notes.append(f"{source.port}: {note}" if _use(source) else note)
    boxes = list(boxes_in(parts))
    read = {source for box in boxes for source in box.reads}
    towers = max((box.towers for box in boxes), default=1)
    facts = [
        parameters_text(sum(box.parameters for box in boxes)),
        f"{towers} towers, with the shapes in each" * (towers > 1),
    ]
    return Outline(
        f"{network.name}: {entry.name}" if entry else network.name,
        "; ".join(filter(None, facts)),
        [*(box for box in inputs if box in read or box.is_output), *parts],
    )
