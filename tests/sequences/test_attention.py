"""Attention against its formulas, and `multihead` against PyTorch's own."""

import numpy as np
import pytest
import torch

from tests.ops.harness import network, normal, refusal

from .rows import assert_rows, feed, numbers, ragged

OUTPUTS = ["layer", "layer.weights"]


def score_of(score, weights, query, key):
    if score == "additive":
        hidden = weights["layer.query.weight"] @ query + weights["layer.key.weight"] @ key
        return weights["layer.score.weight"][0] @ np.tanh(hidden + weights["layer.key.bias"])
    if score == "general":
        return query @ weights["layer.weight"] @ key
    return query @ key / (len(key) ** 0.5 if score == "scaled" else 1)


def attended(score, weights, query, memory):
    odds = np.exp([score_of(score, weights, query, key) for key in memory])
    return odds / odds.sum() @ memory, odds / odds.sum()


@pytest.mark.parametrize(
    ("score", "width"), [("dot", 4), ("scaled", 4), ("general", 3), ("additive", 3)]
)
def test_each_score_for_a_sequence_and_for_a_vector(score, width):
    layer = {"attention": {"name": "layer", "from": "x", "memory": "memory", "score": score}}
    memories = numbers([2, 5, 1], 4, seed=5)
    for declared, queries in (
        (ragged("T", width), numbers([3, 1, 2], width)),
        ([width], normal(3, width)),
    ):
        compiled = network({"x": declared, "memory": ragged("S", 4)}, layer, outputs=OUTPUTS)
        results = []
        for row, memory in zip(queries, memories, strict=True):
            each = [attended(score, compiled.weights, q, memory) for q in np.atleast_2d(row)]
            results.append(list(zip(*each, strict=True)) if row.ndim == 2 else each[0])
        assert_rows(compiled, feed(compiled, x=queries, memory=memories), results)


@pytest.mark.parametrize("options", [{}, {"causal": True}, {"memory": "memory"}])
def test_multihead_is_pytorchs(options):
    layer = {"multihead": {"name": "layer", "from": "x", "heads": 2, **options}}
    inputs = {"x": ragged("T", 6)} | ({"memory": ragged("S", 6)} if "memory" in options else {})
    compiled, own = network(inputs, layer, outputs=OUTPUTS), torch.nn.MultiheadAttention(6, 2)
    own.load_state_dict({k[len("layer.") :]: torch.tensor(w) for k, w in compiled.weights.items()})
    rows = numbers([4, 1, 2], 6)
    memories = numbers([2, 5, 1], 6, seed=5) if "memory" in options else rows
    results = []
    for row, memory in zip(map(torch.tensor, rows), map(torch.tensor, memories), strict=True):
        later = torch.ones(len(row), len(row)).triu(1).bool() if "causal" in options else None
        results.append([y.detach().numpy() for y in own(row, memory, memory, attn_mask=later)])
    assert_rows(compiled, feed(compiled, x=rows, memory=memories), results)


@pytest.mark.parametrize("layer", [{"attention": {}}, {"multihead": {"heads": 2}}])
def test_an_empty_memory_reads_as_one_place_of_zeros(layer):
    layer = {op: {"from": "x", "memory": "memory", **options} for op, options in layer.items()}
    compiled = network({"x": ragged("T", 4), "memory": ragged("S", 4)}, layer)
    rows, other = numbers([2, 3], 4), normal(3, 4, seed=5)
    (wanted,) = compiled.torch(*feed(compiled, x=rows, memory=[0 * other[:1], other]))
    assert_rows(compiled, feed(compiled, x=rows, memory=[other[:0], other]), [[y] for y in wanted])


@pytest.mark.parametrize(
    ("op", "options", "words"),
    [
        ("attention", {}, "needs `memory`"),
        ("attention", {"memory": "narrow"}, "inputs of one width"),
        ("attention", {"memory": "x", "size": 3}, "goes with `score: additive`"),
        ("multihead", {"heads": 3}, "cannot form 3 heads"),
        ("multihead", {"heads": 1, "memory": "narrow"}, "as wide as its input"),
        ("multihead", {"heads": 1, "memory": "x", "causal": True}, "own input"),
    ],
)
def test_what_does_not_fit_is_refused(op, options, words):
    inputs = {"x": ["T", 4], "narrow": ["S", 2]}
    assert words in refusal(inputs, {op: {"from": "x", **options}}).message
