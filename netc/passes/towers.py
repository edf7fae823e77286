"""From a network's graph to the graph that each of its towers runs.

A value is held in parts, one in each tower, or whole in all of them. A layer that can work on
its own part does; any other is given whole inputs, and every tower computes the same from them.
Which of the two a layer does follows from its types alone, so all of a module's uses agree.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from netc.ir import CHANNELS, DEFAULT, Call, Graph, Node, Op, TensorType, Value
from netc.ir.graph import join
from netc.ops._exchange import Gather, OwnPart, PartDropout, ReadTowers, Shared, own_row
from netc.ops._ragged import FillPadding
from netc.ops._towers import Table, Towered
from netc.ops.activations import Identity, Maxout, Pointwise
from netc.ops.arithmetic import Combine, Concat, Reduce
from netc.ops.convolution import Convolution
from netc.ops.lrn import Lrn
from netc.ops.normalisation import Dropout, GroupNorm, Norm
from netc.ops.pooling import GlobalPool, Pool
from netc.ops.resizing import Pad, Upsample
from netc.ops.sequences import Last
from netc.ops.shaping import Flatten, Reshape, Transpose

from .analysis import weights_of
from .inline import inline

# How a layer takes an input. With "all" or a table, each tower does other work on what it reads.
type Form = Literal["part", "whole", "all"] | Table

# Where its inputs and its result are split, such an op gives a tower's part from that tower's own.
_STAYS_IN_ITS_TOWER = (
    *(Pointwise, Dropout, Maxout, Norm, Lrn, Pool, GlobalPool, Reduce, Last, Concat),
    *(Flatten, Reshape, Transpose, Upsample, Pad, FillPadding),
)


def tower_count(flat: Graph) -> int:
    """The most towers that any layer has."""
    counts = (int(node.op.towers) for node in flat.nodes if isinstance(node.op, Towered))
    return max(counts, default=1)


class Splitter:
    """Splits the graphs of one network: its own, its slices and its entries."""

    def __init__(self, graph: Graph) -> None:
        flat = inline(graph)
        self.count = tower_count(flat)
        ties = [(name, w.tied_to) for name, w in weights_of(flat).items() if w.tied_to]
        self._tied = set(itertools.chain(*ties))  # two layers might split one weight differently
        self._calls: dict[tuple[Call, str], Call] = {}

    def tower_graph(self, graph: Graph) -> Graph:
        """It takes whole inputs and gives whole outputs, as `graph` does."""
        return _Body(self, graph, "", inner=False).graph()

    def is_split(self, found: TensorType) -> bool:
        if found.towers != self.count or CHANNELS not in found.axes:
            return False
        channels = found.shape[found.channel_axis]
        return isinstance(channels, int) and channels % self.count == 0

    def part(self, found: TensorType, axis: int) -> TensorType:
        shape = (*found.shape[:axis], found.fixed(axis) // self.count, *found.shape[axis + 1 :])
        return replace(found, shape=shape, towers=1, labels=None)

    def form(self, value: Value) -> Form:
        """How a value enters and leaves a block or a module."""
        return "part" if self.is_split(value.type) else "whole"

    def call(self, call: Call, path: str) -> Call:
        if (call, path) not in self._calls:
            graph = _Body(self, call.graph, path, inner=True).graph()
            self._calls[call, path] = replace(call, graph=graph)
        return self._calls[call, path]

    def plan(self, node: Node, path: str) -> tuple[Op, list[Form]] | None:
        """The op that gives a tower's part of the result, and how it takes each input."""
        op, result, inputs = node.op, node.outputs[0].type, [v.type for v in node.inputs]
        built_in = type(op).__module__.startswith("netc.ops.")  # a plug-in's may do anything
        tied = any(join(path, node.module, name) in self._tied for name in node.weights)
        if not built_in or tied or not self.is_split(result):
            return None
        if isinstance(op, Towered):
            return self._plan_weighted(op, inputs[0])
        if isinstance(op, Combine):
            axis = result.channel_axis
            return op, [
                "whole" if not x.batched else "all" if x.shape[axis] == 1 else "part"
                for x in inputs
            ]
        if not isinstance(op, _STAYS_IN_ITS_TOWER):
            return None
        if not all(x.lengths_of or self.is_split(x) for x in inputs):
            return None
        return self._narrowed(op, result), ["whole" if x.lengths_of else "part" for x in inputs]

    def _narrowed(self, op: Op, result: TensorType) -> Op:
        if isinstance(op, Dropout):
            return PartDropout.model_construct(**dict(op))
        if isinstance(op, GroupNorm):
            return op.model_copy(update={"groups": op.groups // self.count})
        if isinstance(op, Reshape):
            return op.model_copy(update={"shape": self.part(result, 0).shape, "axes": result.axes})
        return op

    def _plan_weighted(self, op: Towered, x: TensorType) -> tuple[Op, list[Form]] | None:
        if not isinstance(op.reads, str):
            return (own_row(op), [op.reads]) if self.is_split(x) else None
        changes = {str(op.main): op.width() // self.count, "towers": 1, "reads": "all"}
        if op.reads == "own":
            return op.model_copy(update=changes), ["part"]
        if not isinstance(op, Convolution) or op.groups == 1:
            return op.model_copy(update=changes), ["all"]
        if op.groups % self.count:  # a group would straddle two towers
            return None
        return op.model_copy(update=changes | {"groups": op.groups // self.count}), ["part"]


class _Body:
    """One graph, as it is rewritten."""

    def __init__(self, splitter: Splitter, source: Graph, path: str, inner: bool) -> None:
        self.splitter, self.source, self.path, self.inner = splitter, source, path, inner
        self.nodes: list[Node] = []
        self.held: dict[Value, tuple[Value, Form]] = {}  # as the layer that gives it leaves it
        self.moved: dict[tuple[Value, Form, int], Value] = {}

    def graph(self) -> Graph:
        inputs = tuple(self._hold(value, self._at_edge(value)) for value in self.source.inputs)
        for _, group in itertools.groupby(self.source.nodes, lambda node: node.layer):
            self._layer(list(group))
        end = Node(Identity(), (), (), "outputs")
        outputs = tuple(self._take(v, self._at_edge(v), end) for v in self.source.outputs)
        result = Graph(self.source.name, inputs, tuple(self.nodes), outputs)
        result.verify()
        return result

    def _at_edge(self, value: Value) -> Form:
        return self.splitter.form(value) if self.inner else "whole"

    def _layer(self, nodes: Sequence[Node]) -> None:
        before = dict(self.moved)
        for node in nodes:
            self._node(node)
        # A conditional or repeated layer is written as one expression, whose steps have no names.
        if any(node.when or "." in node.module for node in nodes):
            self.moved = before

    def _node(self, node: Node) -> None:
        op: Op | Call = node.op
        takes: list[Form] = ["whole"] * len(node.inputs)
        gives: list[Form] = ["whole"] * len(node.outputs)
        axis = None
        if isinstance(op, Call):
            if op.kind != "self":
                takes = list(map(self.splitter.form, op.graph.inputs))
                gives = list(map(self.splitter.form, op.graph.outputs))
                op = self.splitter.call(op, join(self.path, node.module))
        elif plan := self.splitter.plan(node, self.path):
            (op, takes), gives = plan, ["part"]
            axis = node.outputs[0].type.channel_axis if isinstance(op, Combine) else None
        pairs = zip(node.inputs, takes, strict=True)
        inputs = tuple(self._take(value, form, node, axis) for value, form in pairs)
        outputs = tuple(map(self._hold, node.outputs, gives))
        weights = node.weights
        if isinstance(op, Op) and weights and gives == ["part"]:
            weights = op.weights(*(value.type for value in inputs))
        # A tower is given its part of the whole network's weights, so how they start is no matter.
        weights = {name: replace(weight, start=DEFAULT) for name, weight in weights.items()}
        self.nodes.append(replace(node, op=op, inputs=inputs, outputs=outputs, weights=weights))

    def _hold(self, value: Value, form: Form) -> Value:
        own = value
        if form == "part":
            own = Value(value.name, self.splitter.part(value.type, value.type.channel_axis))
        self.held[value] = own, form
        return own

    def _take(self, value: Value, form: Form, reader: Node, axis: int | None = None) -> Value:
        """The value in this form. What crosses between towers counts as the reader's."""
        own, held = self.held[value]
        if form == held:
            return own
        axis = value.type.channel_axis if axis is None else axis
        if (key := (value, form, axis)) not in self.moved:
            options: dict[str, Any] = {"axis": axis, "count": self.splitter.count}
            op: Op = Gather(**options)
            result = value.type
            if form == "part":
                op, result = OwnPart(**options), self.splitter.part(value.type, axis)
            elif form == "all":
                op = Shared(**options) if held == "whole" else ReadTowers(**options)
            elif form != "whole":
                own = self._take(value, "part", reader)
                op = ReadTowers.model_construct(**options, reads=form)
            self.moved[key] = Value(value.name if form == "whole" else "", result)
            self.nodes.append(Node(op, (own,), (self.moved[key],), reader.layer, when=reader.when))
        return self.moved[key]
