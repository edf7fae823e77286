"""YAML as people, editors and other programs write it."""

import json
import shutil

import pytest
import yaml

from netc.spec import compile_spec, dump
from netc.spec.document import read
from netc_runtime.data.text import SPECIAL_TOKENS
from tests.support import SPECS

from .helpers import VECTOR, failure, hash_of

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


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("params: &p {p: *p}", "yaml"),
        ("params: {a: $b, b: $a}", "circular"),
        ("extends: net.yaml", "circular"),
        ("extends: other.yaml", "circular"),
        ("imports: net.yaml", "circular"),
        ("modules: {m: {spec: net.yaml}}", "circular"),
        ("blocks: {relu: [relu]}", "circular"),
        ("params: {p: !!python/object/apply:os.getcwd []}", "yaml"),
        ("params: {p: !a%ED%A0%80 1}", "yaml"),
    ],
)
def test_what_would_never_end_or_would_run_code_is_refused(write, text, code):
    write("extends: net.yaml", "other.yaml")
    found = failure(write(f"{VECTOR}layers: [relu]\n{text}"))
    assert found.code == code
    assert len(str(found)) < 1000


@pytest.mark.parametrize("name", ["xor", "alexnet", "gan", "attention", "resnet18"])
def test_the_way_that_a_file_is_saved_changes_nothing(tmp_path, name):
    path = SPECS / f"{name}.yaml"
    text, expected = path.read_text(encoding="utf-8"), hash_of(path)
    values = json.loads(json.dumps(compile_spec(path).resolved))
    shutil.copytree(SPECS, tmp_path, dirs_exist_ok=True)
    for variant in (
        "\ufeff" + text,
        text.replace("\n", "\r\n"),
        f"---\n{text}...\n",
        yaml.dump(values, sort_keys=True),
        json.dumps(values, sort_keys=True),
    ):
        (tmp_path / path.name).write_bytes(variant.encode())
        assert hash_of(tmp_path / path.name) == expected


def test_an_entry_named_model_is_first_wherever_it_stands(write):
    path = write(VECTOR + "layers: [relu]\nentries: {a: {}, model: {}, z: {}}")
    assert [entry.name for entry in compile_spec(path).entries] == ["model", "a", "z"]


NEWER = [
    "netc: 2",
    "{future: 1, netc: 2}",
    "layers: !future []\nnetc: 2",
    "netc: 2\nlayers: []\nlayers: []",
    "netc: 2\n---\nlayers: []",
    "extends: absent.yaml\nnetc: 1.5",
]
USES = ["extends: {}", "imports: {}", "modules: {{m: {{spec: {}}}}}"]


@pytest.mark.parametrize("text", NEWER)
def test_a_newer_version_is_refused_before_any_other_fault(write, text):
    newer = write(text, "newer.yaml")
    others = [
        write(f"slip: 1\n{use.format(newer.name)}", f"{n}.yaml") for n, use in enumerate(USES)
    ]
    for path in (newer, *others):
        found = failure(path)
        assert (found.code, found.position.source.name) == ("newer-format", str(newer))


def test_a_spec_written_in_place_has_a_version_too(write):
    assert failure(write("modules: {m: {spec: {netc: 2}, future: 1}}")).code == "newer-format"


@pytest.mark.parametrize("version", ["0", "one", "[1]"])
def test_what_is_no_version_is_not_called_newer(write, version):
    assert failure(write(f"netc: {version}\n{VECTOR}layers: [relu]")).code == "bad-option"


@pytest.mark.parametrize("line", ["", "netc: 1", "netc: null", "netc: 1.0"])
def test_the_resolved_spec_starts_with_its_version(write, line):
    write(f"{VECTOR}layers: [relu]\n{line}", "inner.yaml")
    path = write(f"{VECTOR}modules: {{m: {{spec: inner.yaml}}}}\nlayers: [m]\n{line}")
    resolved = compile_spec(path).resolved
    for spec in (resolved, resolved["modules"]["m"]["spec"]):
        assert dump(spec).startswith("netc: 1\n")


def test_any_text_comes_back_from_a_resolved_spec(write):
    odd = [
        *map(chr, range(0x100)),
        *"\u2003\u200b\u2028\u2029\u3000\ufeff\ufffe😀",
        "<<",
        "1e3",
        "0o7",
    ]
    tokens = [form.format(text) for text in odd for form in ("{}", "{}a", "a{}", " {0}{0} ")]
    tokens += ["\u3000" + "語" * size for size in range(1, 60)]  # some will start a line
    values = {"list": tuple(tokens), "keys": dict.fromkeys(tokens, 1), "block": (*tokens, ())}
    values["block keys"] = dict.fromkeys(tokens, ())
    assert read(write(dump(values))).plain() == values


@pytest.mark.parametrize("folder", ["US$fund", "写真\u30002024", "a\xa0b"])
def test_a_resolved_spec_keeps_the_path_of_any_folder(write, folder):
    path = write(VECTOR + "layers: [relu]\ndata: {source: rows.csv}", f"{folder}/net.yaml")
    resolved = compile_spec(write(dump(compile_spec(path).resolved)))
    assert resolved.data["location"] == str(path.with_name("rows.csv"))


def test_a_message_is_short_and_holds_no_control_codes(write):
    text = str(failure(write(VECTOR + 'layers: ["\\e[2J' + "a" * 9999 + '"]')))
    assert "\x1b" not in text
    assert len(text) < 3000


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
        ("tensor", "NetworkTensor"),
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
