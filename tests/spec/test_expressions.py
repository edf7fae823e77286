"""Expressions mean what they do in Python, both in the compiler and in the code that it emits."""

import math
import random

import pytest
import torch

import netc
from netc.backends.pytorch import write_model
from netc.spec import compile_spec, dump

from . import fuzzing
from .helpers import VECTOR, failure

X = torch.tensor([[0.5, 1.0, 2.0, 3.0]])


def in_python(text, **names):
    return eval(text.replace("$", ""), {**vars(math), **fuzzing.PARAMS, **names})


def emitted(path):
    network, module = compile_spec(path), {}
    exec(write_model(network), module)
    return module[network.name]()


def twice_in_a_block(formula):
    """`n` is the block's own param, so each use passes it to one class."""
    spec = {
        "params": fuzzing.PARAMS,
        "blocks": {"unit": {"params": {"n": 1}, "layers": [{"expr": formula}]}},
        "layers": [{"unit": {"name": f"at{n}", "from": "v", "n": n}} for n in (2, 3)],
        "outputs": ["at2", "at3"],
    }
    return VECTOR + dump(spec)


def test_a_negative_param_keeps_its_sign_under_a_power(write):
    first, second = emitted(write(twice_in_a_block("x * ($n * $below ** 2)")))(X)
    assert (first.tolist(), second.tolist()) == ((X * 18).tolist(), (X * 27).tolist())


def test_random_formulas_give_what_python_does(write):
    compared = 0
    for seed in range(100):
        chance = random.Random(seed)
        a, b = fuzzing.calculation(chance, odd=0), fuzzing.calculation(chance, odd=0)
        formula = chance.choice([f"{a} - x * {b}", f"({a}) ** x", f"x / {a} + {b}", f"-x ** {a}"])
        try:
            model = emitted(write(twice_in_a_block(formula)))
        except netc.Error:
            continue
        for n, found in zip((2, 3), model(X), strict=True):
            expected = in_python(formula, n=n, x=X)
            torch.testing.assert_close(found, expected, equal_nan=True, msg=formula)
        compared += 1
    assert compared > 40


@pytest.mark.parametrize(
    "text",
    ["$n if $n else 0x" + "f" * 1900, "$n * 1e999", "[$n, 1e999]", "(-$n) ** 0.5", "$n or b''"],
    ids=lambda text: text[:20],
)
def test_a_value_that_a_spec_cannot_hold_is_refused(write, text):
    path = write(VECTOR + "layers: [relu]\n" + dump({"params": {"n": 2, "p": text}}))
    assert failure(path).code == "bad-expression"
