"""Breaking a long line never changes what it computes."""

import ast
import random

import pytest

from netc.backends.pytorch.source import statement

FORMS = [
    *(f"({{}}) {op} ({{}})" for op in ["+", "-", "*", "/", "//", "%", "**", "@", "<", "and", "or"]),
    *("-({})", "not ({})", "~({})", "({}) if ({}) else ({})", "f({}, key={})", "({})[{}]"),
    *("({}).mean({})", "({}).mT", "[{}, {}]", "({},)", "x[({}):({})]"),
]


def expression(chance, depth):
    if not depth or chance.random() < 0.1:
        return chance.choice(["x", "2", "-1", "a_name" * chance.randrange(1, 8)])
    return chance.choice(FORMS).format(*(expression(chance, depth - 1) for _ in range(3)))


@pytest.mark.parametrize("seed", range(4))
def test_a_statement_keeps_its_syntax_tree(seed):
    chance = random.Random(seed)
    for _ in range(300):
        text = expression(chance, chance.randrange(2, 5))
        written = "\n".join(statement(0, "y = ", text))
        assert ast.dump(ast.parse(written)) == ast.dump(ast.parse(f"y = {text}")), written
