"""A model as nodes and arrays, and running it."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import defs, helper, numpy_helper

from netc.diagnostics import Error, error
from netc_runtime.sessions import first_line

type Array = NDArray[Any]
STANDARD_DOMAINS = ("", "ai.onnx")
_MOST_INLINE_VALUES = 64
_FIRST_OPSETS = {"LayerNormalization": 17}  # ONNX Runtime writes and runs it in earlier ones too


@dataclass(frozen=True)
class Port:
    name: str
    dtype: str
    shape: tuple[int | str, ...]  # with the batch; a free size is its name, or ""


@dataclass(frozen=True)
class Source:
    path: Path
    opset: int
    inputs: tuple[Port, ...]
    nodes: tuple[onnx.NodeProto, ...]
    arrays: Mapping[str, Array]
    outputs: tuple[str, ...]
    metadata: dict[str, str]
    widened: bool = False  # the file has float16, which is float32 here
    plans: dict[Hashable, "Source"] = field(default_factory=dict, init=False)  # by inputs' shapes

    @property
    def hint(self) -> str | None:
        """For a fault that may be due to the sizes that netc tried."""
        free = any(isinstance(size, str) for port in self.inputs for size in port.shape[1:])
        return "--shape fixes the input's free sizes, as in --shape 3,224,224" if free else None

    def cannot_run(self, shapes: Mapping[str, Sequence[int]], why: str) -> Error:
        given = ", ".join(f"{name!r} {list(shape)}" for name, shape in shapes.items())
        message = f"{self.path} does not run" + f" on {given}" * bool(given)
        return error("bad-model", message, label=repr(why)[1:-1], hint=self.hint)

    def run(self, feeds: Sequence[Mapping[str, Array]], wanted: Sequence[str]) -> list[list[Any]]:
        """The wanted tensors of each feed. Weights are fed as inputs, so they are never copied."""
        read = {name for node in self.nodes for name in node.input} | set(wanted)
        arrays = {name: self.arrays[name] for name in sorted(read) if name in self.arrays}
        large = {n: a for n, a in arrays.items() if a.size > _MOST_INLINE_VALUES}
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 0 if feeds[0] else 1  # threads take long to start and stop
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # In the order of the nodes, and giving memory back: the limits count on both.
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        try:
            declared = [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), None)
                for n, a in {**feeds[0], **large}.items()
            ]
            small = [numpy_helper.from_array(a, n) for n, a in arrays.items() if n not in large]
            outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(wanted)]
            graph = helper.make_graph(self.nodes, "source", declared, outputs, small)
            opset = [helper.make_opsetid("", self.opset)]
            model = helper.make_model(graph, opset_imports=opset, ir_version=10).SerializeToString()
            session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            return [session.run(list(wanted), {**feed, **large}) for feed in feeds]
        except Exception as failure:  # ONNX Runtime's exceptions share no narrower base
            shapes = {name: array.shape for name, array in feeds[0].items()}
            raise self.cannot_run(shapes, first_line(failure)) from None


def schema_of(op: str, opset: int) -> defs.OpSchema:
    return defs.get_schema(op, max(opset, _FIRST_OPSETS.get(op, 0)))


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those in their branches and bodies, at any depth."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def reads(node: onnx.NodeProto) -> list[str]:
    return [name for found in all_nodes([node]) for name in found.input if name]


def needed(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> tuple[onnx.NodeProto, ...]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            kept.append(node)
            wanted.update(reads(node))
    return tuple(reversed(kept))


def name_of(node: onnx.NodeProto) -> str:
    return str(node.name or "".join(node.output[:1]))
