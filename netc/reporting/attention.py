"""Heat maps of attention's weights."""

from netc.ir import Free, Value
from netc.ops.attention import Attention, MultiHead
from netc.ops.sequences import Reverse, Shift
from netc_runtime import data
from netc_runtime.data.text import SPECIAL_TOKENS, START

from .markup import Html, heat_table, remark, row, spaced, tag
from .subject import Subject

_LAYERS, _EXAMPLES, _PLACES = 4, 2, 28


def _root(value: Value) -> str | None:
    size = value.type.shape[0] if value.type.shape else None
    return size.root if isinstance(size, Free) else None


def _tokens(subject: Subject, value: Value, batch: data.Arrays, shifts: bool) -> list[str]:
    """The token at each place of a sequence, followed back to its text; or none."""
    root, ops = _root(value), []
    while node := subject.program.producers.get(value):
        if not (sources := [v for v in node.inputs if root and _root(v) == root]):
            return []
        value = sources[0]
        ops.append(node.op)
    if not isinstance(field := subject.field(value.name), data.Text):
        return []
    known = field.vocabulary or SPECIAL_TOKENS
    tokens = [known[n] if n < len(known) else f"#{n}" for n in batch[field.name][0]]
    for op in reversed(ops):
        if isinstance(op, Reverse):
            tokens.reverse()
        elif isinstance(op, Shift) and shifts:
            tokens = [SPECIAL_TOKENS[START], *tokens[:-1]]
    return tokens


def _labels(tokens: list[str], count: int) -> list[str]:
    """Numbers, if a stride has left fewer places than tokens."""
    if len(tokens) != count:
        return list(map(str, range(min(count, _PLACES))))
    return [token if token.strip() else repr(token) for token in tokens[:_PLACES]]


def attention(subject: Subject) -> list[Html]:
    nodes = [
        node
        for node in subject.program.graph.nodes
        if isinstance(node.op, Attention | MultiHead) and not node.outputs[1].type.folded
    ]
    if not nodes or not (batches := subject.first(_EXAMPLES)):
        return []
    nodes = spaced(nodes, _LAYERS)
    probe = subject.probe([node.outputs[1] for node in nodes])
    results = [probe(batch) for batch in batches]
    text = (
        "A row is a query, and shows the weight that it gives to each place. A decoder is given the"
        " true answer, and over another text its rows are named by the token that they predict."
        f" Heads are averaged, and only the first {_PLACES} places are shown."
    )
    parts = [remark(text)]
    for index, node in enumerate(nodes):
        query, *others = (value for value in node.inputs if not value.type.lengths_of)
        memory, tables = (*others, query)[0], []
        for batch, found in zip(batches, results, strict=True):
            weights = found[index].reshape(-1, found[index].shape[-1])
            asking = _tokens(subject, query, batch, shifts=_root(query) == _root(memory))
            rows = _labels(asking, len(weights))
            columns = _labels(_tokens(subject, memory, batch, shifts=True), weights.shape[1])
            tables.append(heat_table(rows, columns, weights, None))
        parts += [tag("h3", node.layer), row(tables)]
    return parts
