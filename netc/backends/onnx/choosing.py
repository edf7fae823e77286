"""How one step of a decoder picks from its scores: the best, a sample, or a beam's survivors."""

from netc.ops._onnx import LOWEST, TO_FLOAT, reduced, reshaped

from .writer import Writer

_COLDEST = 1e-6  # a temperature of 0 picks the best


def best(graph: Writer, logits: str) -> str:
    """From [rows, choices] to [rows, 1]."""
    return graph.node("ArgMax", logits, axis=1, keepdims=1, select_last_index=0)


def top(graph: Writer, scores: str, count: str, in_order: bool = True) -> tuple[str, ...]:
    return graph.nodes(2, "TopK", scores, count, axis=1, largest=1, sorted=int(in_order))


def only_likeliest(graph: Writer, logits: str, count: str, choices: int) -> str:
    """Rules out all but each row's `count` best. A count of 0 rules out nothing."""
    kept = graph.counting("Clip", count, graph.ints(1), graph.ints(choices))
    likeliest, _ = top(graph, logits, graph.counting("Unsqueeze", kept, graph.ints([0])), False)
    least = reduced(graph, "min", likeliest, 1, keep=True)
    unlimited = graph.counting("Less", count, graph.ints(1))
    least = graph.node("Where", unlimited, graph.floats(LOWEST), least)
    return graph.node("Where", graph.node("Less", logits, least), graph.floats(LOWEST), logits)


def below_one(graph: Writer, noise: str) -> str:
    """Noise as `sampled` needs it: no cumulative probability passes 1."""
    return graph.node("Clip", noise, graph.floats(0.0), graph.floats(1 - 2**-24))


def sampled(graph: Writer, logits: str, noise: str, temperature: str) -> str:
    """The first choice at which the cumulative probability passes `noise`, [rows, 1] in 0..1."""
    largest = reduced(graph, "max", logits, 1, keep=True)
    warmth = graph.node("Max", temperature, graph.floats(_COLDEST))
    odds = graph.node("Exp", graph.node("Div", graph.node("Sub", logits, largest), warmth))
    # Exp may give a tiny number in place of 0, and noise of exactly 0 would then pick it.
    odds = graph.node("Relu", graph.node("Sub", odds, graph.floats(1e-30)))
    sums = graph.node("CumSum", odds, graph.ints(1), exclusive=0, reverse=0)
    total = graph.node("Gather", sums, graph.ints([-1]), axis=1)
    passed = graph.node("Greater", sums, graph.node("Mul", noise, total))
    return best(graph, graph.node("Cast", passed, **TO_FLOAT))


def survivors(
    graph: Writer, totals: str, lengths: str, offsets: str, beam: int, length_penalty: float
) -> str:
    """Each example's `beam` best of its `beam` times `beam` candidates, best first.

    `totals` are log-probabilities [rows, beam], and `lengths` [rows, 1]. `offsets` [N, 1] say where
    each example's candidates start. It returns [rows] places among all the candidates.
    """
    ranks = totals
    if length_penalty:  # Wu et al., 2016: ((5 + length) / 6) ^ penalty
        base = graph.node("Add", graph.node("Cast", lengths, **TO_FLOAT), graph.floats(5.0))
        base = graph.node("Div", base, graph.floats(6.0))
        ranks = graph.node("Div", totals, graph.node("Pow", base, graph.floats(length_penalty)))
    ranks = reshaped(graph, ranks, -1, beam * beam)
    _, places = top(graph, ranks, graph.ints([beam]))
    return reshaped(graph, graph.node("Add", places, offsets), -1)
