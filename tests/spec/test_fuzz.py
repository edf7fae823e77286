"""Seeded damage to valid specs: each result is a diagnostic, or code that Python can parse.

`python -m tests.spec.test_fuzz FIRST COUNT` runs more seeds than the tests do.
"""

import ast
import copy
import random
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path

import pytest

import netc
from netc.backends.pytorch import write_model, write_train
from netc.spec import compile_spec, dump
from netc.spec.document import read

FOLDER = Path(__file__).parent / "fuzz"
SPECS = [read(path).plain() for path in sorted(FOLDER.glob("*.yaml"))]
MARK = "marked"  # in text that must never become a name in emitted code
ODD_TEXT = [
    *["", " ", "é", "a b", "a.b", "a.0", "0", "007", "class", "train", "self", "x", "input", "in"],
    *["$", "$1", "$$", "$x.y", "$input.channels", "$input.shape", "$width", "$width / 7", "$n > 1"],
    *["[$n, 1]", "$n[0]", "$n ** 999", "1e999 * $n", "$n if $n else b'a'", "max($n, key=1)"],
    *["(", "1 +", "x + 1", "mean(x)", "a\0", "~nobody/x", "/", "x" * 300, "none", "auto", "C", "T"],
    *[f"a\n{MARK}()", f"' + {MARK} + '", f'""" + {MARK} + """', f"$n + {MARK}", f"{MARK}(x)"],
    *[f"$n == '{MARK}'", f"$n or \"' + {MARK} + '\"", f"_v_{MARK}", f"ceil({MARK})", "'\\x24n'"],
]
ODD_VALUES = [None, True, False, 0, 1, 2, -1, 0.5, 10**30, 2**31 - 1, 1e300, [], {}, [[]], [None]]
KEYS = [
    *["name", "from", "when", "repeat", "each", "expect", "predicts", "tie", "new", "act"],
    *["dropout", "init", "layers", "inputs", "outputs", "params", "defaults", "like", "type"],
    *["spec", "build", "weights", "set", "extends", "imports", "after", "towers", "axes", "bind"],
]


def thawed(value):
    if isinstance(value, dict):
        return {key: thawed(inner) for key, inner in value.items()}
    return list(map(thawed, value)) if isinstance(value, tuple) else value


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(spec, chance):
    every = list(places(spec))
    (holder, key), (other, other_key) = chance.choice(every), chance.choice(every)
    words = [h[k] for h, k in every if isinstance(h[k], str)]
    odd = copy.deepcopy(chance.choice(chance.choice([ODD_TEXT, ODD_VALUES, words or [""]])))
    borrowed = copy.deepcopy(other[other_key])
    match chance.randrange(7):
        case 0:
            del holder[key]
        case 1:
            holder[key] = borrowed
        case 2:
            holder[key] = chance.choice([[holder[key]], {str(odd): holder[key]}])
        case 3 if isinstance(holder, dict):
            holder[chance.choice([*KEYS, *ODD_TEXT])] = holder.pop(key)
        case 4 if isinstance(holder, dict):
            holder[chance.choice(KEYS)] = chance.choice([odd, borrowed, False, 2])
        case 3 | 4:
            holder.insert(key, chance.choice([borrowed, copy.deepcopy(holder[key])]))
        case _:
            holder[key] = odd


def run(seed, folder):
    """Whether the damaged spec is accepted."""
    chance = random.Random(seed)
    spec = thawed(chance.choice(SPECS))
    for _ in range(chance.choice([1, 1, 2, 3])):
        mutate(spec, chance) if spec else None
    text, overrides = dump(spec), []
    if chance.random() < 0.1:
        cut = chance.randrange(len(text))
        text = text[:cut] + chance.choice(["", *"\t\n\r\x85[]{}:,&*!'\"#-?|%"]) + text[cut + 1 :]
    if chance.random() < 0.1:
        keys = [str(key) for _, key in places(spec)] or [""]
        path = ".".join([chance.choice([*spec, "n"]), *chance.choices(keys, k=chance.randrange(3))])
        overrides = [f"{path}={chance.choice([*ODD_TEXT, *ODD_VALUES])}"]
    (folder / "net.yaml").write_text(text, encoding="utf-8")
    try:
        network = compile_spec(folder / "net.yaml", overrides)
    except netc.Error as failure:
        assert str(failure).startswith("error[")
        return False
    for source in (write_model(network), write_train(network, folder) if network.stages else ""):
        compile(source, "emitted.py", "exec")
        assert MARK not in {getattr(node, "id", None) for node in ast.walk(ast.parse(source))}
    dump(network.resolved)
    return True


def prepare(folder):
    for path in FOLDER.glob("*.yaml"):
        (folder / path.name).write_bytes(path.read_bytes())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_specs_are_valid_before_the_damage(path):
    assert compile_spec(path).remarks == ()


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_damage_gives_a_diagnostic_or_valid_code(tmp_path, first):
    prepare(tmp_path)
    assert {run(seed, tmp_path) for seed in range(first, first + 100)} == {True, False}


def main(first, count):
    seen = set()
    with tempfile.TemporaryDirectory() as name:
        prepare(folder := Path(name))
        for seed in range(first, first + count):
            try:
                run(seed, folder)
            except Exception as failure:
                frame = traceback.extract_tb(failure.__traceback__)[-1]
                if (place := (frame.filename, frame.lineno)) not in seen:
                    seen.add(place)
                    report = "".join(traceback.format_exception(failure, limit=-3))
                    print(f"seed {seed}\n{textwrap.indent(report, '  ')}", flush=True)
    return len(seen)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
