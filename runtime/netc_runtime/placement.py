"""Which of a graph's nodes ONNX Runtime has left on the CPU, and whether that matters."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .contract import SHAPE_NODE_PREFIX

if TYPE_CHECKING:
    import onnx

CPU = "CPUExecutionProvider"


def _with_loop_bodies(graph: "onnx.GraphProto") -> Iterator["onnx.GraphProto"]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _with_loop_bodies(attribute.g)


def _bookkeeping(model: Path | bytes) -> set[str]:
    """The nodes that read only ids, lengths and flags. CUDA has few kernels for those types."""
    import onnx

    if isinstance(model, Path):
        proto = onnx.load(model, load_external_data=False)
    else:
        proto = onnx.load_from_string(model)
    graphs = list(_with_loop_bodies(onnx.shape_inference.infer_shapes(proto).graph))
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


def nodes_on_cpu(native: Any, model: Path | bytes) -> list[str]:
    """The nodes that do real work and were placed on the CPU, those in a Loop's body included."""
    nodes = [
        node
        for part in native.get_provider_graph_assignment_info()
        if part.ep_name == CPU
        for node in part.get_nodes()
        if not node.name.startswith(SHAPE_NODE_PREFIX)
    ]
    spared = _bookkeeping(model) if nodes else set()
    return [f"{node.name} ({node.op_type})" for node in nodes if node.name not in spared]
