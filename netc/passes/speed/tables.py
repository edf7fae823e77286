"""A convolution over embedded tokens, as a sum of rows that were worked out for each token."""

from dataclasses import replace

import numpy as np

from netc.ir import Node, OnnxWriter, Op, Operand
from netc.ops._ragged import FillPadding, onnx_real
from netc.ops.convolution import Conv
from netc.ops.dense import Embed

from .program import Program, groups_of

MOST_BYTES = 64 << 20  # of one layer's table


class TabledConv(Op, op="tabled_conv", hidden=True):
    """Row `id * taps + tap` is what a token adds through a tap. The id `blank` is the padding."""

    blank: int
    taps: int
    stride: int
    dilation: int
    pads: tuple[int, int]

    def onnx(self, graph: OnnxWriter, ids: Operand, lengths: Operand | None = None) -> str:
        y, blank, taps = ids.text, graph.ints(self.blank), np.arange(self.taps)
        if lengths:
            y = graph.node("Where", onnx_real(graph, ids, lengths, 1), y, blank)
        pads = graph.ints([0, self.pads[0], 0, self.pads[1]])
        y = graph.node("Pad", y, pads, blank, mode="constant")
        length = graph.counting("Gather", graph.shape_of(y), graph.ints(1), axis=0)
        last = graph.counting("Sub", length, graph.ints(self.dilation * (self.taps - 1)))
        starts = graph.counting("Range", graph.ints(0), last, graph.ints(self.stride))
        column = graph.counting("Unsqueeze", starts, graph.ints([1]))
        places = graph.counting("Add", column, graph.ints(taps * self.dilation))
        y = graph.node("Gather", graph.node("Mul", y, graph.ints(self.taps)), places, axis=1)
        rows = graph.node("Add", y, graph.ints(taps))  # [N, T, taps]
        y = graph.node("Gather", graph.weight("table"), rows, axis=0)
        return graph.node("ReduceSum", y, graph.ints([2]), keepdims=0, noop_with_empty_axes=0)


def tabulate_embeddings(program: Program) -> Program:
    """sum over taps of W[tap] E[id] = sum over taps of (W[tap] E)[id]."""

    def rule(conv: Node) -> list[Node] | None:
        if not isinstance(conv.op, Conv) or groups_of(conv) != 1:
            return None
        source, lengths = program.producers.get(conv.inputs[0]), None
        if source and isinstance(source.op, FillPadding) and source.op.fill == 0:
            lengths, source = source.inputs[1:], program.producers.get(source.inputs[0])
        if not source or not isinstance(source.op, Embed):
            return None
        vectors, kernel = program.weight(source, "weight"), program.weight(conv, "weight")
        filters, _, taps = kernel.shape
        if 4 * len(vectors) * taps * filters > MOST_BYTES:
            return None
        table = np.zeros((len(vectors) + 1, taps, filters), np.float32)
        table[:-1] = np.tensordot(vectors, kernel.transpose(1, 2, 0), 1)
        table[:, 0] += program.bias(conv)
        (window,) = conv.op.windows(conv.inputs[0].type)
        op = TabledConv(
            blank=len(vectors),
            taps=taps,
            stride=int(window.stride),
            dilation=int(window.dilation),
            pads=(int(window.before), int(window.after)),
        )
        tabled = program.with_weights(conv, table=table.reshape(-1, filters))
        return [replace(tabled, op=op, inputs=(source.inputs[0], *(lengths or ())))]

    return program.rewritten(rule)
