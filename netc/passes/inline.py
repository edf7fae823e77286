"""From the nested graph that PyTorch is written from, to the flat one that ONNX is."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from netc.ir import Call, Graph, Node, Value
from netc.ir.graph import join
from netc.ir.types import matched_roots
from netc.ops.activations import Identity

_FLAT: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()  # graphs never change


def inline(graph: Graph) -> Graph:
    """Replace each call with the nodes that it runs. Names become paths from the top."""
    if graph not in _FLAT:
        _FLAT[graph] = _inlined(graph)
    return _FLAT[graph]


def _inlined(graph: Graph) -> Graph:
    nodes: list[Node] = []

    def visit(inner: Graph, given: list[Value], layer: str, module: str, new: bool) -> list[Value]:
        values = dict(zip(inner.inputs, given, strict=True))
        roots = matched_roots((own.type, outer.type) for own, outer in values.items())
        for own, outer in values.items():  # another spec's layers see their input as it declares it
            if (own.type.axes, own.type.towers) != (outer.type.axes, outer.type.towers):
                values[own] = Value("", own.type.renamed(roots))
                nodes.append(Node(Identity(), (outer,), (values[own],), layer))
        for node in inner.nodes:
            inputs = [values[value] for value in node.inputs]
            if isinstance(node.op, Call):
                path = join(layer, node.module if node.op.kind == "block" else node.layer)
                outputs = visit(
                    node.op.graph, inputs, path, join(module, node.module), new or node.new
                )
            else:
                outputs = [
                    Value(v.name and join(layer, v.name), v.type.renamed(roots))
                    for v in node.outputs
                ]
                weights = {
                    name: replace(w, tied_to=join(module, w.tied_to)) if w.tied_to else w
                    for name, w in node.weights.items()
                }
                flat = replace(
                    node,
                    inputs=tuple(inputs),
                    outputs=tuple(outputs),
                    layer=join(layer, node.layer),
                    module=node.module and join(module, node.module),
                    weights=weights,
                    new=new or node.new,
                )
                nodes.append(flat)
            values.update(zip(node.outputs, outputs, strict=True))
        return [values[value] for value in inner.outputs]

    outputs = visit(graph, list(graph.inputs), "", "", False)
    result = Graph(graph.name, graph.inputs, tuple(nodes), tuple(outputs))
    result.verify()
    return result
