"""A graph while it is being built: its names, and the adding of typed nodes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from netc.diagnostics import Position, error, nearest
from netc.ir import Call, Free, Graph, Invalid, Node, Op, TensorType, Value, Weight
from netc.ir.graph import join
from netc.ir.types import lengths_type
from netc.ops._ragged import FillPadding, Lengths

from . import limits
from .document import Item
from .explaining import explained
from .report import Poisoned
from .starts import Starts, with_starts

_AXIS_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Place:
    """Which layer a node is for."""

    layer: str
    at: Position
    module: str = ""


@dataclass
class Scope:
    """A name maps to None if its layer failed; what reads it fails too, without a message."""

    prefix: str = ""  # before its modules' names, when it shares a class with another scope
    inputs: list[Value] = field(default_factory=list)
    values: dict[str, Value | None] = field(default_factory=dict)
    positions: dict[str, Position] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    producers: dict[Value, Node] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)  # of each op, for the unnamed layers
    upcoming: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)  # the layer being read, and maps around it
    lengths: dict[str, Value] = field(default_factory=dict)  # inputs, by their ragged axes' roots
    unmasked: set[Value] = field(default_factory=set)  # their padding is the caller's, maybe NaN
    _prepared: dict[Value, Value] = field(default_factory=dict)
    _filled: dict[tuple[Value, Op], Value] = field(default_factory=dict)
    _helpers: Counter[str] = field(default_factory=Counter)
    _owners: dict[str, Node] = field(default_factory=dict)
    _searched: int = 0  # how many of the nodes `_owners` covers

    def is_taken(self, name: str) -> bool:
        return name in self.upcoming or name in self.positions

    def weight_owners(self) -> Mapping[str, Node]:
        """The nodes of finished layers that have a `weight`, by their modules' paths."""
        self._owners.update(_weight_owners(self.nodes[self._searched :]))
        self._searched = len(self.nodes)
        return self._owners

    def declare(self, name: str, at: Position) -> None:
        if first := self.positions.get(name):
            label = f"already used at {first}"
            raise error("duplicate-name", f"two things here are named `{name}`", at, label)
        self.positions[name] = at
        self.values[name] = None

    def add_input(self, name: str, found: TensorType | None, at: Position) -> None:
        self.declare(name, at)
        if found is not None:
            self.inputs.append(Value(name, found))
            self.values[name] = self.inputs[-1]

    def add_lengths(self, root: str, name: str) -> Value:
        """The input that gives the rows' lengths along a ragged axis. No layer can name it."""
        if root not in self.lengths:
            self.lengths[root] = Value(name, lengths_type(Free(root, ragged=True)))
            self.inputs.append(self.lengths[root])
        return self.lengths[root]

    def root_lengths(self, root: str) -> Value:
        """A block takes lengths only if one of its layers asks for them."""
        if root in self.lengths:
            return self.lengths[root]
        ragged = [value for value in self.inputs if value.type.ragged]
        owner = next(v for v in ragged if any(n.root == root for n in v.type.ragged.values()))
        return self.add_lengths(root, f"{owner.name}_lengths" if ragged[1:] else "lengths")

    def _lengths(self, size: Free, place: Place) -> Value:
        root = self.root_lengths(size.root)
        if not size.steps:
            return root
        op = Lengths(steps=size.steps)
        result = Value("", op.infer(root.type))
        return self.add(Node(op, (root,), (result,), place.layer, position=place.at))[0]

    def _fill(self, value: Value, fill: FillPadding, place: Place) -> Value:
        if (value, fill) not in self._filled:
            (self._filled[value, fill],) = self.apply(fill, [value], Place(place.layer, place.at))
        return self._filled[value, fill]

    def masked(self, value: Value, place: Place) -> Value:
        """With finite padding, which is all that layers may assume: a NaN times 0 is NaN."""
        return self._fill(value, FillPadding(axis=0), place) if value in self.unmasked else value

    def _without_padding(self, op: Op, given: Sequence[Value], place: Place) -> list[Value]:
        """The inputs as the op needs them to ignore the padding, and then any lengths."""
        inputs, sizes = list(given), []
        for index, value in enumerate(given):
            for axis, size in value.type.ragged.items():
                needs = op.ragged(index, value.type, axis)
                sizes += [size] * needs.lengths
                if needs.fill is not None:
                    fill = FillPadding(axis=axis, fill=needs.fill)
                    inputs[index] = self._fill(inputs[index], fill, place)
            if not isinstance(op, FillPadding) and not op.reads_raw(index, value.type):
                inputs[index] = self.masked(inputs[index], place)
        return [*inputs, *(self._lengths(size, place) for size in dict.fromkeys(sizes))]

    def read(self, name: str, at: Position) -> Value:
        layer = name.partition(".")[0]
        if layer in self.unfinished:
            hint = "a layer can read only those above it"
            raise error("unknown-name", f"`{layer}` cannot read its own result", at, hint=hint)
        if name not in self.values and (layer not in self.values or self.values[layer]):
            hint = nearest(name, [n for n in self.values if n not in self.unfinished])
            if layer in self.upcoming and layer not in self.values:
                hint = f"`{layer}` comes later, and a layer can read only those above it"
            elif layer in self.values:
                ports = [n for n in self.values if n.startswith(f"{layer}.")]
                hint = nearest(name, ports) if ports else f"`{layer}` has one result and no ports"
                if any(node.skipped and node.layer == layer for node in self.nodes):
                    hint = f"`when` leaves `{layer}` out, so it only passes its input on"
            raise error("unknown-name", f"there is no layer or input `{name}`", at, hint=hint)
        if (value := self.values.get(name)) is None:
            raise Poisoned
        return value

    def read_item(self, item: Item) -> Value:
        return self.read(item.text("a layer's name"), item.at)

    def type_of(self, name: str) -> TensorType | None:
        if name in self.values and self.values[name] is None and name not in self.unfinished:
            raise Poisoned
        return value.type if (value := self.values.get(name)) else None

    def graph(self, name: str, outputs: Sequence[Value]) -> Graph:
        return Graph(name, tuple(self.inputs), tuple(self.nodes), tuple(outputs))

    def helper(self, place: Place, op: Op) -> Place:
        """The place of a further step inside a layer, such as its activation."""
        stem = f"{self.prefix}{place.layer}__{op.op}"
        self._helpers[stem] += 1
        return Place(place.layer, place.at, f"{stem}{self._helpers[stem]}")

    def prepared(self, value: Value, at: Position) -> Value:
        """An input as numbers to compute with: scaled pixels, standardised columns or one-hot."""
        if value.type.pending is None and value.type.dtype != "float32":
            message = f"`{value.name}` is text, and this layer needs numbers"
            if not value.name:
                message = "`act`, `dropout` and formulas need numbers, and this is text"
            raise error(
                "bad-type", message, at, hint="put `embed`, `one_hot` or `counts` before it"
            )
        if value.type.pending is not None and value not in self._prepared:
            name = f"{value.name or 'mapped'}_scale".replace(".", "_")
            if self.is_taken(name) and value.type.dtype == "float32":
                message = f"the name `{name}` is kept for the fitted scaling of `{value.name}`"
                raise error("duplicate-name", message, self.positions.get(name, at))
            if self.is_taken(name):
                name = self.helper(Place(name, at), value.type.pending).module
            self.positions[name] = at
            place = Place(name, at, self.prefix + name)
            self._prepared[value] = self.apply(value.type.pending, [value], place, [name])[0]
            if value in self.unmasked:
                self.unmasked.add(self._prepared[value])
        return self._prepared.get(value, value)

    def add(self, node: Node) -> tuple[Value, ...]:
        self.nodes.append(node)
        self.producers.update(dict.fromkeys(node.outputs, node))
        return node.outputs

    def apply(
        self,
        op: Op,
        given: Sequence[Value],
        place: Place,
        names: Sequence[str] = (),
        starts: Starts | None = None,
    ) -> tuple[Value, ...]:
        """Check an op against its inputs, and add its node. `names` are those of its results."""
        _check_arity(op, len(given), place.at)
        op = op.given(len(given))
        try:
            inputs = [
                value if op.reads_raw(index, value.type) else self.prepared(value, place.at)
                for index, value in enumerate(given)
            ]
            types = [value.type for value in inputs]
            if op.op != "unfold" and len({x.folded for x in types if x.batched}) > 1:
                raise Invalid("bad-axis", "some inputs are inside a `map`, and some are outside it")
            found = op.infer(*types)
            results = found if isinstance(found, tuple) else (found,)
            weights = op.weights(*types)
            _check_sizes(results, weights.values())
            _check_axis_names(results)
            inputs = self._without_padding(op, inputs, place)
        except Invalid as failure:
            raise explained(failure, given, self.producers, place.at) from None
        outputs = tuple(Value(names[i] if names else "", x) for i, x in enumerate(results))
        if starts and op.initialisable:
            weights = with_starts(weights, starts)
        node = Node(
            op, tuple(inputs), outputs, place.layer, place.module, weights, position=place.at
        )
        return self.add(node)

    def rewrite(self, start: int, **changes: Any) -> None:
        """Change the nodes from `start` on."""
        if "when" in changes:  # a later layer must not read the mask of one that may be skipped
            self._filled.clear()
        added = self.nodes[start:]
        del self.nodes[start:]
        for node in added:
            self.add(replace(node, **changes))

    def rename(self, names: Mapping[Value, str]) -> list[Value]:
        """Give new names to values that nothing reads yet."""
        renamed = {value: Value(name, value.type) for value, name in names.items()}
        makers = {self.producers[value] for value in names}
        index = len(self.nodes)
        while makers:
            index -= 1
            if (node := self.nodes[index]) in makers:
                makers.remove(node)
                outputs = tuple(renamed.get(value, value) for value in node.outputs)
                self.nodes[index] = replace(node, outputs=outputs)
                self.producers.update(dict.fromkeys(outputs, self.nodes[index]))
        return list(renamed.values())


def _check_arity(op: Op, count: int, at: Position) -> None:
    fewest, most = op.arity
    if fewest <= count <= (most or count):
        return
    wanted = f"{fewest} input{'s' * (fewest > 1)}" if most else f"{fewest} or more inputs"
    hint = "name them, as in `from: [a, b]`" if fewest > 1 else "`concat` or `add` joins several"
    raise error("bad-inputs", f"`{op.op}` takes {wanted}, not {count}", at, hint=hint)


def _check_sizes(results: Sequence[TensorType], weights: Iterable[Weight]) -> None:
    """A free axis that is scaled by a large factor, up or down, is that long at one end."""
    free = [size for found in results for size in found.shape if isinstance(size, Free)]
    factors = [abs(number) for size in free for step in size.steps[-1:] for number in step]
    sizes = [found.size for found in results] + [weight.size for weight in weights]
    if max(sizes + factors) > limits.TENSOR_VALUES:
        raise Invalid("too-wide", "this needs a tensor of more than a million million values")


def _check_axis_names(types: Iterable[TensorType]) -> None:
    """They appear in the comments of emitted code."""
    for name in (name for found in types for name in found.axes):
        if not _AXIS_NAME.fullmatch(name):
            raise Invalid("bad-name", f"{name!r} cannot name an axis", "use letters and digits")


def _weight_owners(nodes: Iterable[Node], prefix: str = "") -> Iterator[tuple[str, Node]]:
    for node in nodes:
        path = join(prefix, node.module)
        if isinstance(node.op, Call):
            yield from _weight_owners(node.op.graph.nodes, path)
        elif weight := node.weights.get("weight"):
            weight = replace(weight, tied_to=weight.tied_to and join(prefix, weight.tied_to))
            yield path, replace(node, weights={"weight": weight})
