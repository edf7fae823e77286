"""Which of a graph's nodes ONNX Runtime has left to a slower provider, and whether that matters."""

from typing import Any

from .contract import SHAPE_NODE_PREFIX
from .outline import Outline, with_bodies


def _bookkeeping(outline: Outline) -> set[str]:
    """The nodes that read only ids, lengths and flags. CUDA has few kernels for those types."""
    import onnx

    graphs = list(with_bodies(onnx.shape_inference.infer_shapes(outline.proto).graph))
    types = {tensor.name: tensor.data_type for graph in graphs for tensor in graph.initializer}
    for graph in graphs:
        values = (*graph.input, *graph.value_info, *graph.output)
        types |= {value.name: value.type.tensor_type.elem_type for value in values}
    whole = (onnx.TensorProto.INT64, onnx.TensorProto.INT32, onnx.TensorProto.BOOL)
    return {
        node.name
        for graph in graphs
        for node in graph.node
        if node.name and all(types.get(name) in whole for name in node.input if name)
    }


def left_to(provider: str, native: Any, outline: Outline) -> list[str]:
    """The nodes that do real work and were placed on a provider, those in a Loop included."""
    nodes = [
        node
        for part in native.get_provider_graph_assignment_info()
        if part.ep_name == provider
        for node in part.get_nodes()
        if not node.name.startswith(SHAPE_NODE_PREFIX)
    ]
    spared = _bookkeeping(outline) if nodes else set()
    return [f"{node.name} ({node.op_type})" for node in nodes if node.name not in spared]
