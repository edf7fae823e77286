"""Past a limit, the refusal comes before the work. Work is counted in calls, and not in time."""

import cProfile

import pytest

from netc.spec import compile_spec, limits

from .helpers import VECTOR, failure, weights

BASE = VECTOR + "layers: [relu]\n"


def chain(section, first, step, count):
    parts = [first, *(step.format(n=n, m=n - 1) for n in range(1, count))]
    return f"{section}: {{{', '.join(parts)}}}\n"


def params(first, step, count):
    return BASE + chain("params", first, step, count)


def blocks(first, step, count):
    return VECTOR + chain("blocks", first, step, count) + f"layers: [b{count - 1}]"


def files(text, count):
    return {f"{n}.yaml": text.format(n + 1) for n in range(count)} | {f"{count}.yaml": BLOCK + BASE}


BLOCK = "blocks: {b: [relu]}\n"
COUNTED = "b0: {params: {n: 1}, layers: [tanh: {repeat: $n}]}"
PAST_A_LIMIT = {  # the words of the refusal, and a function that gives the spec or its files
    "bytes": ("bytes", lambda: BASE + "#" * limits.FILE_BYTES),
    "class names": (
        "bytes",
        lambda: {
            "0.yaml": "inputs: {y: {type: class, classes: a.txt}}\nlayers: [relu]",
            "a.txt": "a" * (limits.FILE_BYTES + 1),
        },
    ),
    "values": ("values", lambda: BASE + f"params: {{p: [{'1,' * limits.FILE_MARKS}]}}"),
    "lines": ("lines", lambda: BASE + "\n" * limits.FILE_MARKS),
    "depth": ("64 deep", lambda: BASE + "params: {p: " + "[" * 500 + "]" * 500 + "}"),
    "wide aliases": ("aliases", lambda: params("p0: &p0 [1]", "p{n}: &p{n} [*p{m}, *p{m}]", 40)),
    "deep aliases": ("64 deep", lambda: params("p0: &p0 [1]", "p{n}: &p{n} [*p{m}]", 400)),
    "extends": ("20 deep", lambda: files("extends: {}.yaml", 30)),
    "modules": ("20 deep", lambda: files("modules: {{m: {{spec: {}.yaml}}}}", 30)),
    "doubling imports": ("200 files", lambda: files("imports: [{0}.yaml, {0}.yaml]", 18)),
    "repeat": ("layers", lambda: VECTOR + "layers: [relu: {repeat: 1000000000}]"),
    "written layers": ("layers", lambda: VECTOR + "layers:\n" + "- dense: 4\n" * 100_001),
    "depth among many values": ("64 deep", lambda: "p: " + "[1," * 500_000),
    "repeat by a shape": ("layers", lambda: VECTOR + "layers: [relu: {repeat: $v.size ** 9}]"),
    "many repeats": ("layers", lambda: VECTOR + "layers:\n" + "- relu: {repeat: 999}\n" * 101),
    "repeat by default": (
        "layers",
        lambda: VECTOR + "defaults: {relu: {repeat: 60000}}\nlayers: [relu, relu]",
    ),
    "repeat by arguments": (
        "layers",
        lambda: VECTOR + f"blocks: {{{COUNTED}}}\nlayers: [b0: 60000, b0: {{n: 60001}}]",
    ),
    "calls of a module": (
        "layers",
        lambda: VECTOR + "modules: {m: [tanh: {repeat: 60000}]}\nlayers: [m, m]",
    ),
    "calls of another spec": (
        "layers",
        lambda: {
            "0.yaml": VECTOR + "modules: {m: {spec: 1.yaml}}\nlayers: [m, m]",
            "1.yaml": VECTOR + "layers: [tanh: {repeat: 60000}]",
        },
    ),
    "calls of self": (
        "layers",
        lambda: (
            VECTOR + "layers: [relu: {repeat: 9999}]\nentries: {e: {layers: [self: {repeat: 20}]}}"
        ),
    ),
    "doubling blocks": ("layers", lambda: blocks("b0: [dense: 4]", "b{n}: [b{m}, b{m}]", 20)),
    "doubling blocks whose uses all differ": (
        "layers",
        lambda: blocks(
            "b0: {params: {n: 1}, layers: [expr: x * $n]}",
            "b{n}: {{params: {{n: 1}}, layers: [b{m}: $n * 2, b{m}: $n * 2 + 1]}}",
            20,
        ),
    ),
    "nested blocks": ("24 deep", lambda: blocks("b0: [relu]", "b{n}: [b{m}]", 1000)),
    "wide params": ("values", lambda: params("p0: [1]", "p{n}: '[$p{m}, $p{m}]'", 40)),
    "a param read many times": (
        "values",
        lambda: BASE + f"params: {{a: [{'1,' * 9999}], b: [{'$a,' * 9999}]}}",
    ),
    "deep params": ("40 deep", lambda: params("p0: $p99, p1x: 1", "p{n}: $p{m}", 100)),
    "long expression": ("characters", lambda: BASE + f"params: {{a: 1, b: $a{' + 1' * 9999}}}"),
    "deep expression": ("terms", lambda: VECTOR + f"layers: [expr: {'-' * 400}x]"),
    "parentheses": ("nested", lambda: VECTOR + f"layers: [expr: {'(' * 900}x{')' * 900}]"),
    "powers": ("work this out", lambda: BASE + "params: {a: 2, b: $a ** 9 ** 9 ** 9}"),
    "a size": ("2147483647", lambda: VECTOR + "layers: [dense: 2147483648]"),
    "a tensor": ("million", lambda: VECTOR + "layers: [dense: 2000000, dense: 2000000]"),
    "a free axis": (
        "million",
        lambda: VECTOR.replace("[4]", "[T, 4]") + "layers: [maxpool: {kernel: 999, repeat: 2000}]",
    ),
    "towers": ("1024", lambda: BASE + "towers: 1000000"),
    "a layer's towers": ("1024", lambda: VECTOR + "layers: [dense: {units: 9999, towers: 9999}]"),
    "entries": ("entries", lambda: BASE + chain("entries", "e: {}", "e{n}: {{}}", 1001)),
    "stages": ("stages", lambda: BASE + f"train: {{stages: [{'{},' * 1001}]}}"),
    "steps": ("steps", lambda: BASE + f"train: {{steps: [{'{},' * 1001}]}}"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_the_refusal_is_short_and_quick(tmp_path, name):
    words, make = PAST_A_LIMIT[name]
    texts = make()
    for file, text in ({"0.yaml": texts} if isinstance(texts, str) else texts).items():
        (tmp_path / file).write_text(text, encoding="utf-8")
    with cProfile.Profile() as profile:
        found = failure(tmp_path / "0.yaml")
    assert words in found.message + found.label
    assert len(str(found)) < 2000
    assert sum(entry.callcount for entry in profile.getstats()) < 5_000_000  # 5,000 layers' worth


def test_layers_that_do_not_run_are_not_counted(write):
    spec = """
        params: {deep: false}
        blocks: {b: {params: {n: 1000000}, layers: [dense: {units: 4, repeat: $n}]}}
        layers: [b: {when: $deep}, b: 2, b: {each: {n: [1, 1]}}, b: $v.size // 4]
    """
    path = write(spec + "    " + VECTOR)
    assert len(weights(path)) == 2 * 5
    assert failure(path, ["deep=true"]).code == "too-large"


def test_a_network_at_the_limit_is_accepted(write, monkeypatch):
    monkeypatch.setattr(limits, "LAYERS", 12)
    path = write(VECTOR + "params: {n: 4}\nblocks: {b: [relu, tanh]}\nlayers: [b: {repeat: $n}]")
    assert len(compile_spec(path).graph.nodes) == 4
    assert failure(path, ["n=5"]).code == "too-large"
    assert failure(path, ["n=$v.size + 1"]).code == "too-large"


def test_written_layers_are_counted_exactly(write, monkeypatch):
    monkeypatch.setattr(limits, "LAYERS", 3)
    spec = VECTOR + "params: {layers: [1, 2, 3, 4]}\nlayers: [dense: {units: 4}, relu, relu"
    assert len(compile_spec(write(spec + "]")).graph.nodes) == 3
    found = failure(write(spec + ", relu]"))
    assert (found.code, found.position.line) == ("too-large", 3)
