"""YAML as people, editors and other programs write it."""

import json

import pytest
import yaml

from netc.spec import compile_spec, dump
from netc_runtime.data.text import SPECIAL_TOKENS
from tests.support import SPECS

from .helpers import VECTOR, failure, failures, hash_of

SCALARS = {
    "1e-4": 0.0001,
    "-.5": -0.5,
    "010": 10,
    "0x10": 16,
    "on": "on",
    "no": "no",
    "3:1": "3:1",
    "1_000": "1_000",
    "2024-01-02": "2024-01-02",
    "'1e-4'": "1e-4",
    "1e999": "1e999",
    "True": True,
}


@pytest.mark.parametrize(("text", "value"), SCALARS.items())
def test_scalars_are_those_of_yaml_1_2(write, text, value):
    spec = VECTOR + "layers: [relu]\nparams:\n  p: "
    written = compile_spec(write(spec + text)).resolved
    overridden = compile_spec(write(spec + "0"), [f"p={text}"]).resolved
    dumped = compile_spec(write(dump(written))).resolved
    for found in (written, overridden, dumped):
        assert repr(found["params"]["p"]) == repr(value)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("layers:\n  - conv: {filters: 2, kernel: (3, 3)}", "[3, 3]"),
        ("layers:\n  - conv:\n      filters: 2\n      kernel: (3, 3)", "[3, 3]"),
        ("layers:\n  - conv: {filters: 2, kernel:3}", "`kernel: 3`"),
        ("layers:\n  - conv: {filters: 2, kernel=3}", "`kernel: 3`"),
        ("layers:\n  - dense:3", "`dense: 3`"),
        ("layers: [relu]\ntrain: {loss: mse(relu1, v)}", '"mse(relu1, v)"'),
        ("layers:\n\t- relu", "tabs"),
        ("layers:\n\xa0\xa0- relu", "plain spaces"),
        ("layers:\n  - dense: {units: 2, bias: no}", "true or false"),
        ("layers:\n  - dense: {unit: 2}", "`units`"),
        ("layers:\n  - Linear: 2", "`dense`"),
        ("layers:\n  - dense:\n    units: 2\n  - relu", "indent"),
        ("layers:\n  - dense:\xa03", "no-break space"),
        ("layers: [relu]\n```", "Markdown"),
        ("layer: [relu]", "`layers`"),
    ],
)
def test_a_slip_gets_one_error_with_the_right_spelling(write, text, hint):
    assert hint in failure(write(VECTOR + text)).hint


def test_a_repeated_key_names_both_lines(write):
    found = failure(write(VECTOR + "layers: [relu]\ntowers: 1\nlayers: [tanh]"))
    assert (found.code, found.position.line) == ("duplicate-key", 4)
    assert "line 2" in found.label


def test_anchors_and_merge_keys_work(write):
    shared = "layers: [dense: &a {units: 3, act: relu}, dense: {<<: *a, units: 2}, dense: *a]"
    plain = "defaults: {dense: {act: relu}}\nlayers: [dense: 3, dense: 2, dense: 3]"
    assert hash_of(write(VECTOR + shared)) == hash_of(write(VECTOR + plain))


def _chain(first, step, count):
    params = [first, *(step.format(n=n, m=n - 1) for n in range(1, count))]
    return f"params: {{{', '.join(params)}}}"


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (_chain("p0: &p0 [1]", "p{n}: &p{n} [*p{m}, *p{m}]", 40), "too-large"),
        (_chain("p0: &p0 [1]", "p{n}: &p{n} [*p{m}]", 400), "too-large"),
        (_chain("p0: [1]", "p{n}: '[$p{m}, $p{m}]'", 40), "too-large"),
        ("params: {p: " + "[" * 500 + "]" * 500 + "}", "too-large"),
        ("params: &p {p: *p}", "yaml"),
        ("params: {a: $b, b: $a}", "circular"),
        ("params: {a: 2, b: $a ** 9 ** 9 ** 9}", "bad-expression"),
        ("extends: net.yaml", "circular"),
        ("imports: net.yaml", "circular"),
        ("modules: {m: {spec: net.yaml}}", "circular"),
        ("blocks: {relu: [relu]}", "circular"),
        ("defaults: {relu: {repeat: 1000000000}}", "too-large"),
        ("blocks: {relu: [tanh: {repeat: 9999}]}\ndefaults: {relu: {repeat: 9999}}", "too-large"),
        (
            "modules: {relu: [tanh: {repeat: 300}]}\ndefaults: {relu: {repeat: 999}}",
            "too-large",
        ),
        ("params: {p: !!python/object/apply:os.getcwd []}", "yaml"),
    ],
    ids=lambda value: value[:30],
)
def test_what_would_never_end_is_refused(write, text, code):
    found = failures(write(f"{VECTOR}layers: [relu]\n{text}"))
    assert {each.code for each in found} == {code}
    assert len(str(found[0])) < 1000


@pytest.mark.parametrize("name", ["xor.yaml", "alexnet.yaml"])
def test_the_way_that_a_file_is_saved_changes_nothing(tmp_path, name):
    text, expected = (SPECS / name).read_text(encoding="utf-8"), hash_of(SPECS / name)
    values = json.loads(json.dumps(compile_spec(SPECS / name).resolved))
    for variant in (
        "\ufeff" + text,
        text.replace("\n", "\r\n"),
        f"---\n{text}...\n",
        yaml.dump(values, sort_keys=True),
        json.dumps(values, sort_keys=True),
    ):
        (tmp_path / name).write_bytes(variant.encode())
        assert hash_of(tmp_path / name) == expected


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_that_is_not_utf_8_is_named(tmp_path, encoding):
    (tmp_path / "net.yaml").write_text(VECTOR + "layers: [relu]  # café", encoding=encoding)
    found = failure(tmp_path / "net.yaml")
    assert found.code == "encoding"
    assert "net.yaml, line" in found.message


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("my-net_2", "MyNet2"),
        ("3d", "Network3d"),
        ("path", "NetworkPath"),
        ("网", "Network"),
        ("été", "Ete"),
    ],
)
def test_a_spec_with_no_name_takes_that_of_its_file(write, file, name):
    assert compile_spec(write(VECTOR + "layers: [relu]", f"{file}.yaml")).name == name


def test_class_and_column_names_keep_their_spelling(write):
    network = compile_spec(
        write("""
        params: {column: kind}
        inputs: {v: {type: tensor, shape: [2]}, y: {type: class, classes: [007, true, US$A]}}
        layers: [dense: {units: 3, predicts: y}]
        data: {bind: {v: [2020, cost$net], y: $column}}
    """)
    )
    assert network.fields["y"]["labels"] == ("007", "true", "US$A")
    assert [field["bind"] for field in network.fields.values()] == [("2020", "cost$net"), "kind"]


@pytest.mark.parametrize("given", ["[good, bad]", "[<pad>, <unk>, <sos>, <eos>, good, bad]"])
def test_a_written_vocabulary_comes_after_the_special_tokens(write, given):
    spec = f"inputs: {{review: {{type: text, vocab: 6, vocabulary: {given}}}}}\nlayers: [counts]"
    assert compile_spec(write(spec)).fields["review"]["vocabulary"] == (
        *SPECIAL_TOKENS,
        "good",
        "bad",
    )
    assert failure(write(spec), ["inputs.review.vocab=5"]).code == "bad-option"
