"""ONNX nodes that many ops write, each with all its attributes."""

from netc.ir import OnnxWriter, Operand

LOWEST = -3.4028234663852886e38  # of float32: unlike -inf, it gives no NaN in a row that is empty
TO_FLOAT, TO_BYTE, TO_INT32, TO_INT = ({"to": number, "saturate": 1} for number in (1, 2, 6, 7))
TO_THE_END = 2**62  # as the stop of a slice


def reshaped(graph: OnnxWriter, tensor: str | Operand, *shape: int) -> str:
    """A size of 0 is the tensor's own."""
    return graph.node("Reshape", tensor, graph.ints(shape), allowzero=0)


def unsqueezed(graph: OnnxWriter, tensor: str | Operand, *axes: int) -> str:
    return graph.node("Unsqueeze", tensor, graph.ints(axes)) if axes else str(tensor)


def transposed(graph: OnnxWriter, tensor: str | Operand, *order: int) -> str:
    return graph.node("Transpose", tensor, perm=list(order))


def sliced(
    graph: OnnxWriter, tensor: str | Operand, axis: int, start: int, stop: int, step: int = 1
) -> str:
    return graph.node("Slice", tensor, *(graph.ints([n]) for n in (start, stop, axis, step)))


def reduced(graph: OnnxWriter, how: str, tensor: str, *axes: int, keep: bool = False) -> str:
    """The mean, sum, max or min over these axes, or over all."""
    name, over = f"Reduce{how.capitalize()}", graph.ints(axes) if axes else ""
    return graph.node(name, tensor, over, keepdims=int(keep), noop_with_empty_axes=0)


def zeros(graph: OnnxWriter, *shape: list[int] | tuple[str, int]) -> str:
    """`shape` is in parts, as for `graph.sizes`."""
    return graph.node("Expand", graph.floats(0.0), graph.sizes(*shape))


def gemm(graph: OnnxWriter, x: str | Operand, weight: str, bias: str, flip: bool = True) -> str:
    """`x @ weight.T + bias`, or without `flip`, `x @ weight + bias`."""
    return graph.node("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transA=0, transB=int(flip))


def onnx_places(graph: OnnxWriter, tensor: str | Operand, axis: int) -> str:
    """0, 1, 2 and so on, for each place along an axis."""
    size = graph.counting("Gather", graph.shape_of(tensor), graph.ints(axis), axis=0)
    return graph.counting("Range", graph.ints(0), size, graph.ints(1))
