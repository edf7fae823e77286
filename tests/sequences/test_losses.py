"""A loss over a ragged axis counts each row's own places."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from netc.ir import Operand
from netc.ir.emit import split_lengths
from tests.ops.harness import spec
from tests.support import compile_document

from .rows import TEXT, numbers, padded, ragged, tokens

LENGTHS = [3, 0, 5, 1]
VOCAB = TEXT["vocab"]


def measured(formula, declared, scores, answers):
    """Each example's value of `formula`, from the PyTorch forms of its ops."""
    inputs = {"x": ragged("T", VOCAB), "y": declared}
    document = spec(inputs, {"identity": {"name": "scores", "from": "x"}}, train={"loss": formula})
    objective = compile_document(document).objectives[0]
    arrays = dict(zip(["scores", "x_lengths"], padded(scores), strict=True), y=padded(answers)[0])
    namespace = {"torch": torch, "nn": torch.nn, "F": torch.nn.functional, "Tensor": torch.Tensor}
    code = SimpleNamespace(require=lambda source: exec(source, namespace))
    known = {value: torch.tensor(arrays[value.name]) for value in objective.graph.inputs}
    for node in objective.graph.nodes:
        given = {f"input{n}": known[value] for n, value in enumerate(node.inputs)}
        operands, lengths = split_lengths(map(Operand, given, (v.type for v in node.inputs)))
        known[node.outputs[0]] = eval(node.op.torch(code, *operands, **lengths), namespace, given)
    return known[objective.losses["loss"]].numpy()


def surprise(x, y):
    return np.log(np.exp(x).sum(1)) - x[np.arange(len(y)), y]


@pytest.mark.parametrize(
    ("formula", "rule"),
    [
        ("cross_entropy(scores, y)", lambda x, y: surprise(x, y).mean()),
        ("cross_entropy(scores, y, how=sum)", lambda x, y: surprise(x, y).sum()),
        ("accuracy(scores, y, k=4)", lambda x, y: (y == x.argsort()[:, -4:].T).any(0).mean()),
        ("mse(scores, y)", lambda x, y: np.square(x - y).mean()),
        ("mae(scores, y, how=sum)", lambda x, y: np.abs(x - y).sum()),
        ("bce(scores, 1)", lambda x, y: np.log1p(np.exp(-x)).mean()),
        ("mean(log(abs(scores / y)))", lambda x, y: np.log(np.abs(x / y)).mean()),
        ("max(scores - y)", lambda x, y: (x - y).max()),
    ],
)
def test_a_loss_is_that_of_the_row_alone_and_0_for_an_empty_one(formula, rule):
    scores = numbers(LENGTHS, VOCAB)
    declared, answers = ragged("T", VOCAB), numbers(LENGTHS, VOCAB, seed=9)
    if formula.startswith(("cross_entropy", "accuracy")):
        declared, answers = TEXT | {"aligned": "x"}, tokens(LENGTHS)
    wanted = [rule(x, y) if len(x) else 0 for x, y in zip(scores, answers, strict=True)]
    np.testing.assert_allclose(measured(formula, declared, scores, answers), wanted, atol=1e-4)
