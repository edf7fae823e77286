"""A large dense layer after a ReLU reads only the weights of the inputs that are not zero.

For one example its time is that of fetching the weights from memory, and most of them meet a zero.
"""

from dataclasses import replace

import numpy as np

from netc.ir import Node, OnnxWriter, Operand, Value
from netc.ops.activations import Relu, Relu6
from netc.ops.dense import Dense
from netc.ops.pooling import MaxPool
from netc.ops.shaping import Flatten

from .program import Program, groups_of, recast

LEAST_BYTES = 32 << 20  # a smaller matrix stays in the cache between calls
_DENSEST = 0.45  # with more of the inputs in use, copying their weights costs more than it saves
_PIECE_BYTES = 6 << 20  # of the matrix, so that what is copied is used from the cache


class SparseDense(Dense):
    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        weight, bias = graph.weight("weight"), graph.weight("bias")
        sums = graph.node("ReduceSum", x, graph.ints([0]), keepdims=0, noop_with_empty_axes=0)
        used = graph.node("Squeeze", graph.node("NonZero", sums), graph.ints([0]))
        count = graph.counting("Shape", used, start=0)

        def sparse() -> str:
            pieces = max(4 * x.type.channels * self.units // _PIECE_BYTES, 4)
            length = graph.counting("Div", count, graph.ints([pieces]))
            cuts = [graph.counting("Mul", length, graph.ints([n])) for n in range(pieces)]
            products = []
            for start, end in zip(cuts, [*cuts[1:], count], strict=True):
                rows = graph.node("Slice", used, start, end)
                values = graph.node("Gather", x, rows, axis=1)
                products.append(
                    graph.node("MatMul", values, graph.node("Gather", weight, rows, axis=0))
                )
            return graph.node("Add", graph.node("Sum", *products), bias)

        few = graph.counting("Less", count, graph.ints([int(_DENSEST * x.type.channels)]))
        return graph.choice(few, sparse, lambda: Dense.onnx(self, graph, x))


def _rectified(program: Program, value: Value) -> bool:
    while (node := program.producers.get(value)) and isinstance(node.op, Flatten | MaxPool):
        value = node.inputs[0]
    return node is not None and isinstance(node.op, Relu | Relu6)


def skip_zeros(program: Program, least_bytes: int = LEAST_BYTES) -> Program:
    def rule(node: Node) -> list[Node] | None:
        if type(node.op) is not Dense or groups_of(node) != 1:
            return None
        x, weight = node.inputs[0], program.weight(node, "weight")
        if x.type.rank != 1 or weight.dtype != np.float32 or weight.nbytes < least_bytes:
            return None
        if not _rectified(program, x):
            return None
        rows = weight if node.op.transpose else np.ascontiguousarray(weight.T)
        changed = program.with_weights(node, weight=rows, bias=program.bias(node))
        return [replace(changed, op=recast(node.op, SparseDense, transpose=True))]

    return program.rewritten(rule)
