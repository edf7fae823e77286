"""float16 for the layers with weights, and for the cheap layers between them."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from netc.ir import Node, OnnxWriter, Op, Operand, Value
from netc.ops import activations as act
from netc.ops.arithmetic import Add, Concat
from netc.ops.convolution import Convolution
from netc.ops.dense import Dense, Embed
from netc.ops.lrn import Lrn
from netc.ops.pooling import GlobalPool, NativePool
from netc.ops.shaping import Flatten

from .folding import FOLDS
from .program import Program, recast
from .ranges import Range
from .squares import Squares, pixels_before

BEFORE = FOLDS  # calibration
_SAFE = 65504 / 4  # leaves room for inputs that are larger than any in calibration
_ACTIVATIONS = (act.Relu, act.Relu6, act.LeakyRelu, act.HardSwish, act.Silu, act.Gelu, act.Tanh)
_FOLLOWERS = (*_ACTIVATIONS, Add, Concat, Flatten, NativePool, GlobalPool, Lrn)


class Cast(Op, op="cast", hidden=True):
    mixes = "nothing"

    half: bool

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        return graph.node("Cast", x, to=10 if self.half else 1, saturate=1)


class HalfLrn(Lrn):
    """300 squared is infinite in float16, so alpha is applied before the square."""

    def onnx_squares(self, graph: OnnxWriter, x: str) -> tuple[str, float]:
        scaled = graph.node("Mul", x, graph.floats(self.coefficient**0.5))
        return graph.node("Mul", scaled, scaled), 1.0


def candidates(program: Program) -> list[Node]:
    """The layers with weights that can be converted. A decoder's states stay in float32."""
    return [
        node
        for node in program.graph.nodes
        if isinstance(node.op, Dense | Embed)
        or (isinstance(node.op, Convolution) and node.outputs[0] not in program.looped)
    ]


def _fits(program: Program, node: Node, ranges: Mapping[Value, Range]) -> bool:
    sizes = [ranges[value].largest for value in (*node.inputs, *node.outputs) if value in ranges]
    if isinstance(node.op, Lrn):
        if node.op.k < 1e-3:
            return False
        sizes.append(node.op.k + node.op.size * node.op.coefficient * sizes[0] ** 2)
        sizes.append(max(sizes[-1] ** abs(node.op.beta), node.op.k**-node.op.beta))
    for name in node.weights:
        sizes += [program.weight(node, name).max(), -program.weight(node, name).min()]
    return all(size < _SAFE for size in sizes)


def _follows(program: Program, node: Node) -> bool:
    """Masks hold float32's lowest number, so what is ragged is not pooled in float16."""
    if not isinstance(node.op, _FOLLOWERS) or node.outputs[0] in program.looped:
        return False
    return isinstance(node.op, _ACTIVATIONS) or not any(v.type.ragged for v in node.inputs)


def lower(program: Program, ranges: Mapping[Value, Range], chosen: Collection[Node]) -> Program:
    halves: dict[Value, Value] = {}
    born_half: set[Value] = set()
    nodes = []

    def twin(value: Value) -> Value:
        return halves.setdefault(value, Value("", replace(value.type, dtype="float16")))

    for node in program.graph.nodes:
        wanted = node in chosen or (_follows(program, node) and born_half & {*node.inputs})
        if not wanted or not _fits(program, node, ranges):
            nodes.append(node)
            continue
        if pixels := pixels_before(program, node):  # every byte is exact in float16
            op = recast(pixels.op, Squares, half=True)
            nodes.append(replace(pixels, op=op, outputs=(twin(node.inputs[0]),)))
        for value in node.inputs:
            if value.type.dtype == "float32" and value not in halves:
                nodes.append(Node(Cast(half=True), (value,), (twin(value),), node.layer))
        arrays = {name: program.weight(node, name).astype(np.float16) for name in node.weights}
        (result,) = node.outputs
        nodes += [
            replace(
                program.with_weights(node, **arrays),
                op=recast(node.op, HalfLrn) if isinstance(node.op, Lrn) else node.op,
                inputs=tuple(halves.get(value, value) for value in node.inputs),
                outputs=(twin(result),),
            ),
            Node(Cast(half=False), (twin(result),), (result,), node.layer),
        ]
        born_half.add(result)
    return program.with_nodes(nodes)
