"""Where a spec scores a text or an image, the check that no place of it sees its own answer."""

from dataclasses import replace

from netc.diagnostics import Error, Position, error
from netc.ir import Graph, Op, Value
from netc.ir.network import Objective
from netc.ops.encoding import OneHot, ScalePixels
from netc.ops.losses import Measure
from netc.passes import Leak, compared_in_arithmetic, dependents, find_leak, inline

from .scope import Scope


def _error(leak: Leak, scores: Value, target: Value, at: Position) -> Error:
    who = f"`{scores.name}`" if scores.name else "the loss's scores"
    message = f"{who} would see the part of `{target.name}` that it must predict"
    label = f"`{leak.node.layer}` {leak.reason}"
    return error("leak", message, leak.node.position or at, label, leak.hint)


def _flat(graph: Graph, value: Value, given: Value) -> Graph:
    """Without the parts of blocks that `value` does not read."""
    flat = inline(graph.slice([value], [given]))
    return flat.slice(flat.outputs)


def _check(graph: Graph, scores: Value, target: Value, at: Position, always: bool = False) -> bool:
    flat = _flat(graph, scores, target)
    masked = any(isinstance(node.op, Op) and node.op.masking() for node in flat.nodes)
    if not (target.type.is_text or always or (masked and target.type.dtype == "uint8")):
        return False  # an autoencoder may look at the image that it gives
    if leak := find_leak(flat, target):
        raise _error(leak, scores, target, at)
    for source in graph.slice([target]).inputs:  # of a computed text, such as a reversed one
        if source is not target and source.type.is_text and (nodes := dependents(flat, source)):
            hint = "`shift` the same text that the loss scores"
            leak = Leak(nodes[0], f"reads `{source.name}`, and the loss moves its tokens", hint)
            raise _error(leak, scores, source, at)
    return bool(dependents(flat, target))


def sees_earlier_places(
    scope: Scope, scores: Value, target: Value, at: Position, always: bool = False
) -> bool:
    """Whether `scores` depend on `target`. It is an error if a place of it sees its own answer.

    An image is checked only if a masked layer reads it, or `always`.
    """
    return _check(scope.graph("", ()), scores, target, at, always)


def _sources(graph: Graph) -> dict[Value, Value]:
    """For each result of steps that only encode a value or pass it on, that value."""
    sources: dict[Value, Value] = {}
    for node in graph.nodes:
        if isinstance(node.op, OneHot | ScalePixels) or getattr(node.op, "inert", False):
            sources[node.outputs[0]] = sources.get(node.inputs[0], node.inputs[0])
    return sources


def check_losses(scope: Scope, objective: Objective, at: Position) -> None:
    """Either side of a loss may be the answer, and either may be an expression."""
    losses = objective.graph.slice(objective.losses.values()).nodes
    graph = replace(scope.graph("", ()), nodes=(*scope.nodes, *losses))
    sources = _sources(graph)
    for node in losses:
        if isinstance(node.op, Measure):
            first, second = node.inputs[:2]
            for scores, answer in ((first, second), (second, first)):
                target = sources.get(answer, answer)
                if target.type.is_text or target.type.dtype == "uint8":
                    _check(graph, scores, target, at)
    for scores, target in compared_in_arithmetic(graph, objective.losses.values()):
        _check(graph, scores, target, at)
