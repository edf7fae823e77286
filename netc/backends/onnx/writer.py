"""The `OnnxWriter`: nodes, constants and loops, with no node written twice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from netc.ir import Node, Op, Operand, Value
from netc.ir.emit import split_lengths
from netc.ir.graph import join
from netc_runtime.contract import SHAPE_NODE_PREFIX
from netc_runtime.outline import with_bodies

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL


def without_unread(protos: Sequence[onnx.NodeProto], wanted: set[str]) -> list[onnx.NodeProto]:
    """The nodes that `wanted` needs. `wanted` gains all that they read."""
    kept = []
    for proto in reversed(protos):
        if not wanted.isdisjoint(proto.output):
            kept.append(proto)
            wanted.update(proto.input)
            for attribute in proto.attribute:
                bodies = with_bodies(attribute.g) if attribute.HasField("g") else ()
                wanted.update(
                    name for body in bodies for inner in body.node for name in inner.input
                )
    return kept[::-1]


@dataclass
class Carried:
    """A tensor that one turn of a loop hands to the next."""

    name: str  # inside the loop
    initial: str
    dtype: int
    row_axis: int
    kept: str = ""


@dataclass
class Loop:
    position: str
    varying: set[str]  # a node that reads none of these is the same in every turn
    protos: list[onnx.NodeProto] = field(default_factory=list)
    carried: dict[tuple[object, str], Carried] = field(default_factory=dict)


class Writer:
    def __init__(self, reserved: Iterable[str], scope: str = "decoder") -> None:
        """`scope` starts the names of the nodes that belong to no layer."""
        self._scope = scope
        self.protos: list[onnx.NodeProto] = []
        self.constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self.weights: dict[str, None] = {}
        self.current: Node | None = None
        self.loop: Loop | None = None
        self._taken = dict.fromkeys(reserved, 1)
        self._written: dict[tuple[Any, ...], tuple[str, ...]] = {}

    def fresh(self, stem: str) -> str:
        name = wanted = f"{self.current.layer if self.current else self._scope}/{stem}"
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}#{self._taken[wanted]}"
        self._taken[name] = 1
        return name

    def write(self, nodes: Iterable[Node], tensors: dict[Value, str], method: str = "onnx") -> None:
        """Add each node's results to `tensors`. Lengths that are not there are left out."""
        for node in nodes:
            assert isinstance(node.op, Op)
            self.current = node
            given = (v for v in node.inputs if v in tensors or not v.type.lengths_of)
            operands, lengths = split_lengths(Operand(tensors[v], v.type) for v in given)
            kind = type(node.op)  # on the op itself, `step` may be an option
            results = getattr(kind, method, kind.onnx)(node.op, self, *operands, **lengths)
            names = results if isinstance(results, tuple) else [results]
            tensors.update(zip(node.outputs, names, strict=method != "step"))
        self.current = None

    def _add(
        self, count: int, op_type: str, inputs: Iterable[Any], attributes: Any, prefix: str = ""
    ) -> tuple[str, ...]:
        names = list(map(str, inputs))
        while names and not names[-1]:
            names.pop()
        key = (count, op_type, *names, repr(attributes))
        if key not in self._written:
            outputs = self._written[key] = tuple(self.fresh(op_type) for _ in range(count))
            proto = helper.make_node(op_type, names, outputs, prefix + outputs[0], **attributes)
            if self.loop and not self.loop.varying.isdisjoint(names):
                self.loop.varying.update(outputs)
                self.loop.protos.append(proto)
            else:
                self.protos.append(proto)
        return self._written[key]

    def nodes(
        self, count: int, op_type: str, /, *inputs: str | Operand, **attributes: Any
    ) -> tuple[str, ...]:
        return self._add(count, op_type, inputs, attributes)

    def node(self, op_type: str, /, *inputs: str | Operand, **attributes: Any) -> str:
        return self._add(1, op_type, inputs, attributes)[0]

    def counting(self, op_type: str, /, *inputs: str | Operand, **attributes: Any) -> str:
        return self._add(1, op_type, inputs, attributes, SHAPE_NODE_PREFIX)[0]

    def choice(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        holder = self.loop or self  # in a loop, what does not vary still goes outside it
        protos, written, branches = holder.protos, self._written, {}
        for key, write in (("then_branch", then), ("else_branch", otherwise)):
            holder.protos, self._written = [], dict(written)
            result = helper.make_tensor_value_info(write(), FLOAT, None)
            branches[key] = helper.make_graph(holder.protos, self.fresh(key), [], [result])
        holder.protos, self._written = protos, written
        return self.node("If", condition, **branches)

    def weight(self, name: str) -> str:
        assert self.current is not None
        if name not in self.current.weights:
            return ""
        path = self.current.weights[name].tied_to or join(self.current.module, name)
        self.weights[path] = None
        return path

    def constant(self, array: np.ndarray[Any, Any]) -> str:
        key = array.dtype, array.shape, array.tobytes()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, self.fresh("constant"))
        return self.constants[key].name

    def floats(self, values: Any, shape: tuple[int, ...] | None = None) -> str:
        half = self.current is not None and self.current.outputs[0].type.dtype == "float16"
        array = np.array(values, np.float16 if half else np.float32)
        return self.constant(array if shape is None else array.reshape(shape))

    def ints(self, values: Any) -> str:
        return self.constant(np.array(values, np.int64))

    def shape_of(self, tensor: str | Operand) -> str:
        return self.counting("Shape", tensor, start=0)

    def sizes(self, *parts: list[int] | tuple[str, int]) -> str:
        pieces = [
            self.ints(part)
            if isinstance(part, list)
            else self.counting("Shape", part[0], start=part[1], end=part[1] + 1)
            for part in parts
        ]
        return self.counting("Concat", *pieces, axis=0)


class LoopWriter(Writer):
    """The `StepWriter`. Between `begin` and `end`, what varies goes into the body of a Loop."""

    position = ""
    batch = ""  # a tensor with one row for each sequence that is decoded

    def rows(self) -> tuple[str, int]:
        return self.batch, 0

    def begin(self) -> None:
        self.position = self.fresh("position")
        self.loop = Loop(self.position, {self.position})

    def state(self, name: str, initial: str, row_axis: int = 0, dtype: int = FLOAT) -> str:
        assert self.loop is not None
        if (self.current, name) not in self.loop.carried:
            carried = Carried(self.fresh(name), initial, dtype, row_axis)
            self.loop.carried[self.current, name] = carried
            self.loop.varying.add(carried.name)
        return self.loop.carried[self.current, name].name

    def keep(self, name: str, tensor: str) -> None:
        assert self.loop is not None
        self.loop.carried[self.current, name].kept = tensor

    def reorder(self, rows: str) -> None:
        """Hand on these rows of every state that has been kept so far."""
        assert self.loop is not None
        for carried in self.loop.carried.values():
            if carried.kept:
                carried.kept = self.node("Gather", carried.kept, rows, axis=carried.row_axis)

    def end(self, turns: str, go_on: str = "", **stacked: tuple[str, int]) -> dict[str, str]:
        """The decoder's own states at the end, and each turn's `stacked` along a new first axis."""
        loop, self.loop = self.loop, None
        assert loop is not None
        started, states = self.fresh("going"), loop.carried.values()
        results = [(go_on or started, BOOL), *((s.kept, s.dtype) for s in states)]
        results += stacked.values()
        outputs, unclaimed = [], {name for proto in loop.protos for name in proto.output}
        for tensor, dtype in results:  # each output of a body must be a node's, and only once
            if tensor not in unclaimed:
                copy = self.fresh("Identity")
                loop.protos.append(helper.make_node("Identity", [tensor], [copy], copy))
                tensor = copy
            unclaimed.discard(tensor)
            outputs.append(helper.make_tensor_value_info(tensor, dtype, None))
        inputs = [
            helper.make_tensor_value_info(loop.position, INT64, []),
            helper.make_tensor_value_info(started, BOOL, []),
            *(helper.make_tensor_value_info(s.name, s.dtype, None) for s in states),
        ]
        protos = without_unread(loop.protos, {output.name for output in outputs})
        body = helper.make_graph(protos, self.fresh("body"), inputs, outputs)
        ends = [self.fresh("Loop") for _ in results[1:]]
        given = [turns, self.constant(np.array(True)), *(s.initial for s in states)]
        self.protos.append(helper.make_node("Loop", given, ends, ends[0], body=body))
        keys = [*loop.carried, *((None, name) for name in stacked)]
        return {name: end for (owner, name), end in zip(keys, ends, strict=True) if owner is None}
