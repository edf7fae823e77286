"""How many examples a CPU should run at once."""

import math

from netc.ops.convolution import Convolution

from .program import Program

_CACHED_BYTES = 12 << 20  # of the largest value, so that a layer's inputs and results fit in L3
_MOST_BYTES = 512 << 20  # of weights, as running pieces side by side takes a second copy
_REREAD = 16  # each piece reads all the weights, which may be this many times its largest value


def best_rows(program: Program) -> int | None:
    """Only convolutions gain from it, and sizes must be known."""
    if not any(isinstance(node.op, Convolution) for node in program.graph.nodes):
        return None
    types = [value.type for value in program.producers]
    shapes = [[*found.shape, *(size for _, size in found.folded)] for found in types]
    sizes = [[size for size in shape if isinstance(size, int)] for shape in shapes]
    if program.looped or sizes != shapes:
        return None
    largest = 4 * max(map(math.prod, sizes))
    weights = sum(4 * w.size for node in program.graph.nodes for w in node.weights.values())
    rows = max(_CACHED_BYTES, weights / _REREAD) / largest
    return 1 << max(round(math.log2(rows)), 0) if weights < _MOST_BYTES else None
