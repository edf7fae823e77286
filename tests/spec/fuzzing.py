"""Seeded random specs. Each case is the text of a file and its `--set` options."""

import copy
import functools
import random

from netc.ir import REGISTRY
from netc.ir.calculator import FUNCTIONS
from netc.spec import dump
from netc.spec.document import read

Case = tuple[bytes, list[str]]

MARK = "marked"  # in text that must never become a name in emitted code
ODD_TEXT = [
    *["", " ", "é", "a b", "a.b", "a.0", "0", "007", "class", "train", "self", "x", "input", "in"],
    *["$", "$1", "$$", "$x.y", "$input.channels", "$input.shape", "$width", "$width / 7", "$n > 1"],
    *["[$n, 1]", "$n[0]", "$n ** 999", "1e999 * $n", "$n if $n else b'a'", "max($n, key=1)"],
    *["(", "1 +", "x + 1", "mean(x)", "a\0", "~nobody/x", ".", "x" * 300, "none", "auto", "C", "T"],
    *[f"a\n{MARK}()", f"' + {MARK} + '", f'""" + {MARK} + """', f"$n + {MARK}", f"{MARK}(x)"],
    *[f"$n == '{MARK}'", f"$n or \"' + {MARK} + '\"", f"_v_{MARK}", f"ceil({MARK})", "'\\x24n'"],
    *["$n and '\\ud800'", "٣", "²", "\u2028", "=", "<<", "0o7", "1e-4", "x" * 5000 + ".txt"],
]
ODD_VALUES = [None, True, False, 0, 1, 2, -1, 0.5, 10**30, 2**31 - 1, 1e300, [], {}, [[]], [None]]
KEYS = [
    *["name", "from", "when", "repeat", "each", "expect", "predicts", "tie", "new", "act"],
    *["dropout", "init", "layers", "inputs", "outputs", "params", "defaults", "like", "type"],
    *["spec", "build", "weights", "set", "extends", "imports", "after", "towers", "axes", "bind"],
    *["netc", "blocks", "modules", "entries", "generate", "stages", "steps", "vectors", "<<"],
]
ODD_BYTES = [
    *(bytes([byte]) for byte in b"\0\t\n\r\x7f\xff []{}:,&*!'\"#-?|>%@`\\$"),
    *[b"", b"&a ", b"*a", b"<<: ", b"? ", b"---\n", b"...\n", b"!!str ", b"!!set ", b"%YAML 1.3\n"],
    *[b"\xef\xbb\xbf", b"\xc2\x85", b"\xe2\x80\xa8", b'"\\ud800"', b'"\\0"', b"!%ff ", b"|9-\n"],
]


_read = functools.cache(read)


def _thawed(value):
    if isinstance(value, dict):
        return {key: _thawed(inner) for key, inner in value.items()}
    return list(map(_thawed, value)) if isinstance(value, tuple) else value


def _places(value, path=()):
    """Each holder and key, with the path that `--set` takes."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key, (*path, str(key))
        if isinstance(value[key], dict | list):
            yield from _places(value[key], (*path, str(key)))


def _mutate(spec, chance):
    every = list(_places(spec))
    (holder, key, _), (other, other_key, _) = chance.choices(every, k=2)
    words = [h[k] for h, k, _ in every if isinstance(h[k], str)]
    pool = chance.choice([ODD_TEXT, ODD_VALUES, words or [""], sorted(REGISTRY), range(1, 9)])
    odd, borrowed = copy.deepcopy((chance.choice(pool), other[other_key]))
    match chance.randrange(7):
        case 0:
            del holder[key]
        case 1:
            holder[key] = borrowed
        case 2:
            holder[key] = chance.choice([[holder[key]], {str(odd): holder[key]}])
        case 3 if isinstance(holder, dict):
            holder[chance.choice([chance.choice(KEYS), str(odd)])] = holder.pop(key)
        case 4 if isinstance(holder, dict):
            holder[chance.choice(KEYS)] = chance.choice([odd, borrowed, False, 2])
        case 3 | 4:
            holder.insert(key, chance.choice([odd, borrowed, copy.deepcopy(holder[key])]))
        case _:
            holder[key] = odd


def _setting(spec, chance):
    holder, key, path = chance.choice(list(_places(spec)))
    names = [str(h[k]) for h, k, _ in _places(spec) if k == "name"]
    keys = [chance.choice([part] * 5 + [chance.choice(KEYS + names)]) for part in path]
    if path[0] == "layers" and names:
        keys[1:3] = [chance.choice(names)]
    value = chance.choice([*ODD_TEXT, *ODD_VALUES, "null", "\udcff", *[holder[key]] * 20])
    return f"{'.'.join(keys[path[0] == 'params' :])}={value}"


def damaged(seed: int, specs) -> Case:
    """One of these files, with changes to its bytes or its structure, or with a `--set`."""
    chance = random.Random(seed)
    path, way = chance.choice(specs), chance.random()
    text, spec = path.read_bytes(), _thawed(_read(path).plain())
    if way < 0.2:
        return text, [_setting(spec, chance) for _ in range(chance.choice([1, 1, 2]))]
    for _ in range(chance.choice([1, 1, 2, 3])):
        if way < 0.45:
            cut, other = chance.choices(range(len(text) + 1), k=2)
            new = chance.choice([*ODD_BYTES, text[other : other + 30], chance.randbytes(2)])
            text = text[:cut] + new + text[cut + chance.choice([0, 1, 1, 20]) :]
        elif spec:
            _mutate(spec, chance)
            text = dump(spec).encode()
    return text, []


PARAMS = {"n": 2, "half": 0.5, "below": -3, "on": True, "word": "relu", "sizes": [2, 4]}
_NUMBERS = ["0", "1", "2", "3", "0.5", "-1", "$n", "$n", "$half", "$below", "$on", "$sizes[1]"]
_ODD_TERMS = [
    *["1e308", "1e999", "1e-320", "9" * 400, "0x" + "f" * 1900, "1j", "...", "b''", "''", "None"],
    *["true", "$word", "$sizes", "$table", "$table.a", "$none", "$nothing", "$v.shape", "$v.size"],
    *["$y.classes", "$v.height", "$n.real", "x.0", "a.b.c", "f'{$n}'", "(lambda: 1)", "(n := 1)"],
    *["[n for n in $sizes]", "$sizes[0:1]", "*$sizes", "{1: 2}", "(yield)", "()", "'$n'", "'\\0'"],
    *[
        f"'{MARK}'",
        MARK,
        f"_0_{MARK}",
        "_1_x",
        "\uff4e",
        "$\uff4e",
        "1) + (1",
        "1 # ",
        "'\\ud800'",
        "T",
        "C",
    ],
]
_OPERATORS = [*"+-*/+-*/%<>", "**", "//", "==", "!=", "<=", "and", "or", "in", "not in", "is", "<<"]


def term(chance, leaves, functions, depth, odd=0.03):
    """A random expression. `odd` is how often a leaf is one that few expressions can take."""

    def inner():
        return term(chance, leaves, functions, depth - 1, odd)

    match chance.randrange(10) if depth else 0:
        case 0 | 1:
            return chance.choice(_ODD_TERMS if chance.random() < odd else leaves)
        case 2 | 3 | 4:
            return f"({inner()} {chance.choice(_OPERATORS[: chance.choice([8, 99])])} {inner()})"
        case 5:
            return f"({chance.choice(['-', '-', '+', 'not '])}{inner()})"
        case 6:
            return f"({inner()} if {term(chance, _NUMBERS, FUNCTIONS, 1, odd)} else {inner()})"
        case 7 if chance.random() < 0.3:
            return f"[{inner()}, {inner()}]" + chance.choice(["", "[$on]", f"[{inner()}]"])
    name = chance.choice(list(functions))
    op = REGISTRY.get(name)
    arguments = [inner() for _ in range(op.arity[0] if op else chance.choice([1, 1, 2]))]
    for key, field in op.model_fields.items() if op else ():
        if field.is_required() or chance.random() < 0.2:
            values = [*_NUMBERS, "true", "T", "C", "sum", "[2, 2]", chance.choice(_ODD_TERMS)]
            arguments.append(f"{key}={chance.choice(values)}")
    return f"{name}({', '.join(arguments)})"


def calculation(chance, odd=0.03):
    return term(chance, _NUMBERS, FUNCTIONS, chance.randrange(1, 4), odd)


def with_an_expression(seed: int, specs) -> Case:
    """A small spec with a random expression in one of the places that take one."""
    chance = random.Random(seed)
    usual = ["relu", "exp", "abs", "sum", "mean", "max", "min", "mse", "bce", "cross_entropy"]
    tensors = ["x", "v", "first", *chance.choice([[], ["y", "rows", "image", "words"]])]
    functions = chance.choice([usual, usual[:7], sorted(REGISTRY)])
    formula = term(chance, tensors * 6 + _NUMBERS, functions, chance.randrange(1, 4))
    number, own = calculation(chance), {"params": dict(PARAMS), "inputs": ["v"]}
    measure = formula.replace("x,", "out,").replace("x)", "out)").replace("(x", "(out")
    layer, train = chance.choice(
        [
            ({"dense": number}, {}),
            ({"relu": {"when": f"{number} {chance.choice(['', '> $n', '!= $half'])}"}}, {}),
            ({"leaky_relu": {chance.choice(["slope", "repeat", "dropout"]): number}}, {}),
            ({"dense": {"units": 4, "init": number}}, {}),
            ({"expr": formula}, {}),
            ({"expr": f"x * {number}"}, {}),
            ("relu", {"loss": chance.choice([measure, f"mean({measure})"])}),
            ("relu", {"metrics": [{"own": chance.choice([measure, f"mean({measure})"])}]}),
            ("relu", {chance.choice(["batch", "clip", "seed"]): number}),
        ]
    )
    layers = [{"dense": {"name": "first", "from": "v", "units": 4}}, layer]
    spec = {
        "params": {**PARAMS, "table": {"a": 1}, "none": None},
        "inputs": {
            "v": {"type": "tensor", "shape": [4]},
            "rows": {"type": "tensor", "shape": ["T", 4], "ragged": True},
            "image": {"type": "image", "shape": [1, 4, 4]},
            "words": {"type": "text", "vocab": 8},
            "y": {"type": "class", "classes": 4},
        },
        "layers": [*layers, {"dense": {"name": "out", "units": 4, "predicts": "y"}}],
        "train": train,
    }
    if not train and chance.random() < 0.6:  # there the expression reaches emitted code
        spec["blocks"] = {"unit": own | {"layers": layers}}
        spec["layers"][:2] = [{"unit": {"from": "v", "each": {"n": [2, 3]}}}]
    return dump(spec).encode(), []
