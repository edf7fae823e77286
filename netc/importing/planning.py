"""What a run would cost, worked out from the shapes before anything large is allocated."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper, shape_inference

from netc_runtime.sessions import first_line

from . import limits
from .refusals import Refusal, refuse
from .source import Array, Source, name_of, needed, schema_of

type Shape = tuple[int, ...]
_SMALL = 4096  # values; a constant up to this size is worked out if a shape depends on it
_POOLS = ("MaxPool", "AveragePool")
_POOL_OPSET = 22  # before it, shape inference keeps a last window that ONNX Runtime drops
_POOL_COST = 30  # in multiply-adds of a convolution, which take far less time
_FAULTS = (
    *(onnx.checker.ValidationError, shape_inference.InferenceError, defs.SchemaError),
    *(ValueError, TypeError, LookupError, RuntimeError),
)


class Tensor(NamedTuple):
    kind: int  # a TensorProto.DataType
    shape: Shape

    @classmethod
    def of(cls, dtype: object, shape: Shape) -> "Tensor":
        return cls(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)  # type: ignore[call-overload]

    @property
    def size(self) -> int:
        """An axis of size 0 counts as 1, since kernels still loop over the others."""
        return math.prod(size or 1 for size in self.shape)


def _cost(node: onnx.NodeProto, inputs: Sequence[Tensor], result: Tensor) -> tuple[int, int]:
    """The operations that it takes, and the values that it needs besides its results."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    match node.op_type:
        case "Conv":
            return result.size * math.prod(inputs[1].shape[1:]), 0
        case "ConvTranspose":
            work = inputs[0].size * math.prod(inputs[1].shape[1:])
            return work, work // max(math.prod(inputs[0].shape[:2]), 1)
        case "MatMul" | "Gemm":
            turned = "transA" in attributes and attributes["transA"].i
            return result.size * inputs[0].shape[0 if turned else -1], 0
        case "MaxPool" | "AveragePool":
            return result.size * math.prod(attributes["kernel_shape"].ints) * _POOL_COST, 0
        case "LRN":  # netc computes it with a matrix over the channels, made from Python's lists
            width = result.shape[1] + abs(attributes["size"].i)
            return result.size * width, result.size // (
                result.shape[1] or 1
            ) * width + 32 * width**2
    return result.size * len(inputs) * _POOL_COST, 0


class _Plan:
    def __init__(self, source: Source, inputs: Mapping[str, Tensor]) -> None:
        self.source, self.inputs = source, inputs
        self.tensors = {name: Tensor.of(a.dtype, a.shape) for name, a in source.arrays.items()}
        self.tensors |= inputs
        self.known = {name: a for name, a in source.arrays.items() if a.size <= _SMALL}
        self.pending: dict[str, onnx.NodeProto] = {}  # small constants, not yet worked out
        self.nodes: list[onnx.NodeProto] = []
        self.scratch: dict[str, int] = {}  # by a node's first result
        self.operations = 0

    def add(self, nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            try:
                self._add(node)
            except _FAULTS as failure:
                shapes = {name: tensor.shape for name, tensor in self.inputs.items()}
                why = f"{node.op_type} {name_of(node)}: {first_line(failure)}"
                raise self.source.cannot_run(shapes, why) from None

    def _add(self, node: onnx.NodeProto) -> None:
        read, made = list(filter(None, node.input)), list(filter(None, node.output))
        if missing := [name for name in read if name not in self.tensors]:
            raise ValueError(f"nothing before it gives {missing[0]}")
        if any(name in self.tensors for name in made):
            raise ValueError("its result has the name of another tensor")
        if node.op_type == "If":
            self._take_branch(node)
            return
        constant = all(name in self.known or name in self.pending for name in read)
        results = {}
        with suppress(shape_inference.InferenceError):  # most ops need no values
            results = self._infer(node, {})
        results = results or self._infer(node, self._values(read))
        if not results and constant and node.op_type == "NonZero":  # as `arange` once was written
            found = np.array(self.known[read[0]].nonzero())
            results = {made[0]: Tensor.of(np.int64, found.shape)}
        if not results:
            why = "netc cannot tell the size of its result"
            raise refuse(self.source, [Refusal(node.op_type, name_of(node), why)])
        self.tensors |= results
        self.nodes.append(node)
        self._charge(node, [self.tensors[name] for name in read], results)
        if node.op_type in ("Shape", "Size"):
            bounds = {attribute.name: attribute.i for attribute in node.attribute}
            shape = self.tensors[read[0]].shape[bounds.get("start") : bounds.get("end")]
            value = shape if node.op_type == "Shape" else math.prod(shape)
            self.known[made[0]] = np.array(value, np.int64)
        elif constant and all(result.size <= _SMALL for result in results.values()):
            self.pending |= dict.fromkeys(made, node)

    def _charge(
        self, node: onnx.NodeProto, inputs: Sequence[Tensor], results: Mapping[str, Tensor]
    ) -> None:
        for result in results.values():
            if min(result.shape, default=0) < 0 or result.kind == onnx.TensorProto.STRING:
                raise ValueError("its result is text, or has a negative size")
        name, first = next(iter(results.items()))
        operations, self.scratch[name] = _cost(node, inputs, first)
        self.check_held(node, self.scratch[name] + sum(r.size for r in results.values()))
        self.operations += max(operations, 0)
        if self.operations > limits.MOST_OPERATIONS:
            what = f"up to {name_of(node)!r}, a run takes over {limits.MOST_OPERATIONS:.0e} steps"
            raise limits.too_large(self.source.path, what, self.source.hint)

    def check_held(self, node: onnx.NodeProto, values: int) -> None:
        if values > limits.MOST_VALUES:
            what = f"at {name_of(node)!r}, a run holds over {limits.MOST_VALUES:,} values"
            raise limits.too_large(self.source.path, what, self.source.hint)

    def _infer(self, node: onnx.NodeProto, values: Mapping[str, Array]) -> dict[str, Tensor]:
        """Empty unless every size is known."""
        opset = max(self.source.opset, _POOL_OPSET * (node.op_type in _POOLS))
        types = {n: helper.make_tensor_type_proto(*self.tensors[n]) for n in node.input if n}
        data = {name: numpy_helper.from_array(array) for name, array in values.items()}
        schema = schema_of(node.op_type, opset)
        found = shape_inference.infer_node_outputs(schema, node, types, data)
        results = {}
        for name in filter(None, node.output):
            result = found.get(name, onnx.TypeProto()).tensor_type
            sizes = result.shape.dim
            if result.HasField("shape") and all(size.HasField("dim_value") for size in sizes):
                results[name] = Tensor(result.elem_type, tuple(size.dim_value for size in sizes))
            elif results and node.op_type != "Split":  # a mask or a statistic, which is no larger
                results[name] = results[node.output[0]]._replace(kind=result.elem_type)
            else:
                return {}
        return results

    def _values(self, names: Sequence[str]) -> dict[str, Array]:
        """Those of them that are small constants."""
        if any(name in self.pending for name in names):
            nodes = tuple({id(node): node for node in self.pending.values()}.values())
            wanted = list(self.pending)
            (found,) = replace(self.source, nodes=nodes, arrays=self.known).run([{}], wanted)
            self.known |= zip(wanted, found, strict=True)
            self.pending.clear()
        return {name: self.known[name] for name in names if name in self.known}

    def _take_branch(self, node: onnx.NodeProto) -> None:
        """PyTorch writes `squeeze` as an If on a size."""
        if (condition := self._values(node.input).get(node.input[0])) is None:
            raise refuse(self.source, [Refusal("If", name_of(node), "it depends on the data")])
        branches = {attribute.name: attribute.g for attribute in node.attribute}
        branch = branches["then_branch" if condition.item() else "else_branch"]
        for tensor in branch.initializer:
            self._add(helper.make_node("Constant", [], [tensor.name], value=tensor))
        self.add(branch.node)
        for inner, outer in zip(branch.output, node.output, strict=True):
            self._add(helper.make_node("Identity", [inner.name], [outer]))


def planned(source: Source, inputs: Mapping[str, Tensor]) -> Source:
    """The model for inputs of these shapes, with each If decided. Raises if it is over a limit."""
    plan = _Plan(source, inputs)
    if sum(tensor.size for tensor in inputs.values()) > limits.MOST_INPUT_VALUES:
        what = f"a batch of its inputs has over {limits.MOST_INPUT_VALUES:,} values"
        raise limits.too_large(source.path, what, source.hint)
    plan.add(source.nodes)
    nodes = needed(plan.nodes, source.outputs)
    last_readers = {name: node for node in nodes for name in node.input}
    held, varying, freed = 0, set(inputs), set[str]()
    for node in nodes:
        made = list(filter(None, node.output))
        held += sum(plan.tensors[name].size for name in made)
        plan.check_held(node, held + plan.scratch[made[0]])
        if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(node.input):
            varying.update(made)  # the others are constants, which the import keeps
            freed.update(name for name in made if name not in source.outputs)
        done = {name for name in node.input if name in freed and last_readers[name] is node}
        held -= sum(plan.tensors[name].size for name in done)
    return replace(source, nodes=nodes)
