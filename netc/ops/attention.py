"""Attention: each query takes a weighted mean of the places of a memory."""

from collections.abc import Mapping
from typing import Literal

from netc.ir import (
    CHANNELS,
    DEFAULT,
    ZEROS,
    Code,
    Count,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    Ragged,
    Reach,
    Start,
    StepWriter,
    TensorType,
    TorchWriter,
    Weight,
    call,
    literal,
    unless,
)

from ._onnx import LOWEST, onnx_places, reduced, reshaped, sliced, transposed, unsqueezed, zeros
from ._ragged import FILL_PADDING, OWN_PLACES, onnx_real
from .sequences import RAGGED, require_sequence

_MEMORY = {"type": "tensor", "shape": ["S", 4], "ragged": True}

ATTEND = '''
def attend(scores: Tensor, memory: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The memory's mean under softmax(scores), and those weights."""
    if lengths is not None:
        scores = fill_padding(scores, lengths, None, scores.ndim - 1)
    weights = scores.softmax(-1)
    return torch.einsum("n...s,nsc->n...c", weights, memory), weights
'''

ADDITIVE_SCORES = """
class AdditiveScores(nn.Module):
    def __init__(self, query_width: int, memory_width: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(query_width, size, bias=False)
        self.key = nn.Linear(memory_width, size)
        self.score = nn.Linear(size, 1, bias=False)

    def forward(self, query: Tensor, memory: Tensor) -> Tensor:
        pairs = self.query(query)[:, :, None] + self.key(memory)[:, None]  # [N, T, S, size]
        return self.score(pairs.tanh()).squeeze(3)
"""

MULTI_HEAD = '''
class MultiHead(nn.MultiheadAttention):
    """nn.MultiheadAttention's weights, with lengths in place of masks."""

    def __init__(self, width: int, heads: int, causal: bool = False) -> None:
        super().__init__(width, heads, batch_first=True)
        self.causal = causal

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None = None,
        lengths: Tensor | None = None,
        with_weights: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        weight, bias, width = self.in_proj_weight, self.in_proj_bias, self.embed_dim
        if memory is None:
            parts = F.linear(x, weight, bias).chunk(3, 2)
        else:
            keys = F.linear(memory, weight[width:], bias[width:]).chunk(2, 2)
            parts = F.linear(x, weight[:width], bias[:width]), *keys
        q, k, v = (part.unflatten(2, (self.num_heads, -1)).transpose(1, 2) for part in parts)
        seen = None
        if lengths is not None:  # an empty row attends to one place, which holds zeros
            seen = own_places(k[:, 0], lengths.clamp(min=1))[:, None, None]
        y = F.scaled_dot_product_attention(q, k, v, seen, is_causal=self.causal)
        y = self.out_proj(y.transpose(1, 2).flatten(2))
        if not with_weights:
            return y
        scores = q @ k.mT / self.head_dim**0.5
        if self.causal:
            seen = torch.ones_like(scores[0, 0], dtype=torch.bool).tril()
        return y, (scores if seen is None else scores.where(seen, -torch.inf)).softmax(3).mean(1)
'''


def _weights_type(query: TensorType, memory: TensorType) -> TensorType:
    axes = query.axes[:-1]
    name = next(name for name in (memory.axes[0], "S", "M") if name not in axes)
    return query.computed(shape=(*query.shape[:-1], memory.shape[0]), axes=(*axes, name), towers=1)


def _linear(graph: OnnxWriter, x: str | Operand, weight: str, bias: str = "") -> str:
    y = graph.node("MatMul", x, transposed(graph, weight, 1, 0))
    return graph.node("Add", y, bias) if bias else y


def _padding_scores(graph: OnnxWriter, memory: Operand, lengths: Operand, *axes: int) -> str:
    """What is added to the scores, so that the memory's padding gets no weight."""
    real = unsqueezed(graph, onnx_real(graph, memory, lengths, 1), *axes)
    return graph.node("Where", real, graph.floats(0.0), graph.floats(LOWEST))


class Attention(Op, op="attention"):
    """For a vector `q`, or for each place of a sequence, a mean of the places `m` of `memory`.

    It is weighted by the softmax of their scores.
    """

    main = "score"
    arity = (2, 2)
    references = ("memory",)
    examples = (
        ({}, RAGGED, _MEMORY),
        ({"score": "scaled"}, [4], ["S", 4]),
        ({"score": "general"}, ["T", 3], _MEMORY),
        ({"score": "additive", "size": 5}, ["T", 3], _MEMORY),
        ({"score": "additive"}, [3], _MEMORY),
    )

    score: Literal["dot", "scaled", "general", "additive"] = "dot"
    size: Count | None = None  # of the additive score's hidden layer; by default the query's

    def ports(self) -> tuple[str, ...]:
        return ("", "weights")

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        return "any" if index or value.axes[axis] == CHANNELS else "own"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(0.0, lengths=True) if index else Ragged()

    def infer(self, query: TensorType, memory: TensorType) -> tuple[TensorType, TensorType]:
        if query.axes != (CHANNELS,):
            require_sequence(self.op, query, "a vector or a sequence")
        require_sequence(self.op, memory, "as its `memory` a sequence")
        if self.score in ("dot", "scaled") and query.channels != memory.channels:
            hint = "`score: general` and `score: additive` take any widths"
            raise Invalid("shape-mismatch", "a dot product needs inputs of one width", hint)
        if self.size and self.score != "additive":
            raise Invalid("bad-option", "`size` goes with `score: additive`")
        return query.resized(query.rank - 1, memory.channels), _weights_type(query, memory)

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        def linear(rows: int, columns: int) -> Weight:
            return Weight((rows, columns), DEFAULT, (int(columns), int(rows)))

        query, memory = inputs[0].channels, inputs[1].channels
        if self.score != "additive":
            return {"weight": linear(query, memory)} if self.score == "general" else {}
        size = self.size or query
        return {
            "query.weight": linear(size, query),
            "key.weight": linear(size, memory),
            "key.bias": Weight((size,), DEFAULT, (int(memory), int(size))),
            "score.weight": linear(1, size),
        }

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        projections = sum(w.size for w in self.weights(*inputs).values() if w.shape[1:])
        return projections + 2 * inputs[1].size * result.size // int(result.channels)

    def torch(
        self, code: TorchWriter, query: Operand, memory: Operand, lengths: Operand | None = None
    ) -> str:
        code.require(FILL_PADDING)
        code.require(ATTEND)
        widths, is_vector = (query.type.channels, memory.type.channels), query.type.rank == 1
        queries, keys = f"{query}{'[:, None]' * is_vector}", memory.text
        if self.score == "general":
            keys = f"{code.module(call('nn.Linear', *widths[::-1], bias=False))}({memory})"
        scores = f"{queries} @ {keys}.mT"
        if self.score == "scaled":
            scores += f" / {literal(widths[0])} ** 0.5"
        elif self.score == "additive":
            code.require(ADDITIVE_SCORES)
            module = code.module(call("AdditiveScores", *widths, self.size or widths[0]))
            scores = f"{module}({queries}, {memory})"
        scores = f"({scores})[:, 0]" if is_vector else scores
        text = call("attend", Code(scores), memory, *([lengths] if lengths else []))
        return text if code.ports_read else f"{text}[0]"

    def _onnx_scores(self, graph: OnnxWriter, query: str, memory: Operand) -> str:
        if self.score == "additive":
            queries = _linear(graph, query, graph.weight("query.weight"))
            keys = _linear(graph, memory, graph.weight("key.weight"), graph.weight("key.bias"))
            pairs = graph.node("Add", unsqueezed(graph, queries, 2), unsqueezed(graph, keys, 1))
            scores = _linear(graph, graph.node("Tanh", pairs), graph.weight("score.weight"))
            return graph.node("Squeeze", scores, graph.ints([3]))
        keys = memory.text
        if self.score == "general":
            keys = _linear(graph, memory, graph.weight("weight"))
        elif self.score == "scaled":
            keys = graph.node("Mul", keys, graph.floats(memory.type.channels**-0.5))
        return graph.node("MatMul", query, transposed(graph, keys, 0, 2, 1))

    def onnx(
        self, graph: OnnxWriter, query: Operand, memory: Operand, lengths: Operand | None = None
    ) -> tuple[str, ...]:
        added = [1] * (query.type.rank == 1)
        scores = self._onnx_scores(graph, unsqueezed(graph, query, *added), memory)
        if lengths:
            scores = graph.node("Add", scores, _padding_scores(graph, memory, lengths, 1))
        weights = graph.node("Softmax", scores, axis=2)
        results = graph.node("MatMul", weights, memory), weights
        return tuple(graph.node("Squeeze", y, graph.ints(added)) if added else y for y in results)


class MultiHead(Op, op="multihead"):
    """As `nn.MultiheadAttention`, with its weights' names.

    It attends to its own input, or to a `memory` of the same width. With `causal`, a place attends
    to itself and to earlier ones.
    """

    main = "heads"
    arity = (1, 2)
    references = ("memory",)
    examples = (
        ({"heads": 2}, RAGGED),
        ({"heads": 2, "causal": True}, RAGGED),
        ({"heads": 1}, ["T", 4], _MEMORY),
        ({"heads": 3}, [5, 6]),
    )

    heads: Count
    causal: bool = False  # a place attends only to itself and those before it
    _crossed: bool = False  # it has a `memory`

    def ports(self) -> tuple[str, ...]:
        return ("", "weights")

    def given(self, count: int) -> "MultiHead":
        copy = self.model_copy()
        copy._crossed = count > 1
        return copy

    def reach(self, index: int, value: TensorType, axis: int) -> Reach:
        if index or axis or not (self.causal or self._crossed):
            return "any"
        return "earlier" if self.causal else "own"

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(0.0, lengths=True) if self.reach(index, value, axis) == "any" else Ragged()

    def infer(self, x: TensorType, *memory: TensorType) -> tuple[TensorType, TensorType]:
        for sequence in (x, *memory):
            require_sequence(self.op, sequence)
        if x.channels % self.heads:
            raise Invalid("bad-groups", f"{x.channels} features cannot form {self.heads} heads")
        if memory and memory[0].channels != x.channels:
            message = "`multihead` needs a `memory` as wide as its input"
            raise Invalid("shape-mismatch", message, "`dense` changes a width")
        if memory and self.causal:
            raise Invalid("bad-option", "`causal` is for attention over the layer's own input")
        return x.computed(towers=1), _weights_type(x, (*memory, x)[0])

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        width = inputs[0].channels
        fans = int(width), 3 * int(width)
        return {
            "in_proj_weight": Weight((3 * width, width), Start("xavier_uniform"), fans),
            "in_proj_bias": Weight((3 * width,), ZEROS),
            "out_proj.weight": Weight((width, width), DEFAULT, (int(width), int(width))),
            "out_proj.bias": Weight((width,), ZEROS),
        }

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        memory = inputs[self._crossed]
        places, width = result.size // int(result.channels), int(result.channels)
        return 2 * (result.size + memory.size) * width + 2 * places * memory.size

    def torch(
        self, code: TorchWriter, x: Operand, *memory: Operand, lengths: Operand | None = None
    ) -> str:
        code.require(OWN_PLACES)
        code.require(MULTI_HEAD)
        causal = unless(False, self.causal)
        module = code.module(call("MultiHead", x.type.channels, self.heads, causal=causal))
        return call(module, x, *memory, lengths=lengths, with_weights=code.ports_read or None)

    def _projected(self, graph: OnnxWriter, x: Operand, part: int) -> str:
        """The queries (0), the keys (1) or the values (2), as [N, T, heads, width / heads]."""
        width = int(x.type.channels)
        weights = [graph.weight(f"in_proj_{name}") for name in ("weight", "bias")]
        weights = [sliced(graph, weight, 0, part * width, (part + 1) * width) for weight in weights]
        if part == 0:
            scale = graph.floats((width // self.heads) ** -0.5)
            weights = [graph.node("Mul", weight, scale) for weight in weights]
        return reshaped(graph, _linear(graph, x, *weights), 0, 0, self.heads, width // self.heads)

    def _parts(self, graph: OnnxWriter, x: Operand, memory: Operand) -> list[str]:
        """By head: queries [N, H, T, D], keys [N, H, D, S] and values [N, H, S, D]."""
        orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        return [
            transposed(graph, self._projected(graph, source, part), *order)
            for part, (source, order) in enumerate(zip((x, memory, memory), orders, strict=True))
        ]

    def _attend(self, graph: OnnxWriter, q: str, k: str, v: str, mask: str) -> tuple[str, str]:
        scores = graph.node("MatMul", q, k)
        weights = graph.node("Softmax", graph.node("Add", scores, mask) if mask else scores, axis=3)
        y = transposed(graph, graph.node("MatMul", weights, v), 0, 2, 1, 3)
        y = reshaped(graph, y, 0, 0, -1)
        y = _linear(graph, y, graph.weight("out_proj.weight"), graph.weight("out_proj.bias"))
        return y, reduced(graph, "mean", weights, 1)

    def onnx(
        self, graph: OnnxWriter, x: Operand, *memory: Operand, lengths: Operand | None = None
    ) -> tuple[str, str]:
        source = (*memory, x)[0]
        mask = _padding_scores(graph, source, lengths, 1, 2) if lengths else ""
        if self.causal:
            places = onnx_places(graph, x, 1)
            later = graph.node("Greater", places, unsqueezed(graph, places, 1))
            mask = graph.node("Where", later, graph.floats(LOWEST), graph.floats(0.0))
        q, k, v = self._parts(graph, x, source)
        return self._attend(graph, q, k, v, mask)

    def step(self, graph: StepWriter, x: Operand) -> tuple[str, str]:
        q, *new = self._parts(graph, x, x)
        size, caches = x.type.channels // self.heads, []
        for name, part, axis in zip(("keys", "values"), new, (3, 2), strict=True):
            empty = [self.heads, size, 0] if axis == 3 else [self.heads, 0, size]
            earlier = graph.state(name, zeros(graph, graph.rows(), empty))
            caches.append(graph.node("Concat", earlier, part, axis=axis))
            graph.keep(name, caches[-1])
        return self._attend(graph, q, caches[0], caches[1], "")
