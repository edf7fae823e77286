"""`netc inspect`, whose callers must give netc's own answers."""

import ast
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

import netc
import netc_runtime
from netc.commands import app, inspect
from tests.runtime.models import save

from . import builds
from .builds import HOSTILE, LABEL, TEXTS, WORDS, built


def printed(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def call(tmp_path, monkeypatch, capsys):
    """Runs a model's printed caller, and gives what that prints."""
    monkeypatch.chdir(tmp_path)

    def call(model, *arguments):
        source = netc.inspect(model).caller
        assert all(len(line) <= 100 or str(model) in line for line in source.splitlines())
        assert source.index("ORT_DISABLE_TELEMETRY") < source.index("import onnxruntime")
        assert not re.search(r"(import|from) netc", source)
        assert not any(label in source for label in HOSTILE[:2])
        monkeypatch.setattr(sys, "argv", ["caller.py", *map(str, arguments)])
        capsys.readouterr()
        exec(source, {})
        return capsys.readouterr().out

    return call


def load(folder):
    return netc_runtime.load(folder / "model.onnx", "cpu")


def best(predictions):
    return "".join(f"{label} {share:.4f}\n" for ((label, share),) in predictions.top(1))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shape": [1, 9, 14], "fit": "stretch"},
        {"shape": [4, 12, 7], "interpolation": "bicubic"},
    ],
)
def test_an_image(tmp_path, call, options):
    folder = builds.classifier(tmp_path, builds.PHOTO | options)
    clear = Image.open(builds.photograph(tmp_path / "a.jpg"))
    clear.putalpha(Image.linear_gradient("L").resize(clear.size))
    clear.save(tmp_path / "b.png")
    Image.fromarray(np.asarray(clear.convert("L"), np.uint16) * 257).save(tmp_path / "deep.png")
    for name in ("a.jpg", "b.png", "deep.png"):
        assert call(folder / "model.onnx", name) == best(load(folder).predict(tmp_path / name))


def test_an_image_of_any_size(tmp_path, call):
    folder, photo = builds.classifier(tmp_path), builds.photograph(tmp_path / "a.jpg")
    (path,) = netc.export(folder, any_size=True)
    assert "resize" not in netc.inspect(path).caller
    label, _, share = call(path, photo).rpartition(" ")
    ((expected,),) = load(folder).predict(photo).top(1)
    assert (label, float(share)) == (expected[0], pytest.approx(expected[1], abs=0.005))


def test_a_table_with_awkward_columns_in_another_order(tmp_path, call):
    inputs = {
        "x": {"type": "tensor", "shape": [2]},
        "kind": LABEL,
        "label": {"type": "class", "classes": ["no", "yes"]},
    }
    layers = [
        {"embed": {"name": "kinds", "from": "kind", "size": 2}},
        {"concat": {"from": ["x", "kinds"]}},
        {"dense": 1},
        {"sigmoid": {"predicts": "label"}},
    ]
    folder = built(tmp_path, inputs, layers, data={"bind": {"x": ['a"""', "re.b'\\"]}})
    (tmp_path / "rows.csv").write_text('kind,re.b\'\\,"a"""""""\n=1+1,1,2\n"""""""",-3,0.5\n')
    expected = load(folder).predict([[2, 1], [0.5, -3]], HOSTILE[1:3])
    assert call(folder / "model.onnx", "rows.csv") == best(expected)


def test_ragged_numbers(tmp_path, call):
    inputs = {"x": {"type": "tensor", "shape": ["T", 2], "ragged": True}}
    folder = built(tmp_path, inputs, [{"gru": {"name": "a", "size": 2}}, {"relu": {"from": "a.h"}}])
    row = [[1, 2], [3, -1], [0, 0.5]]
    (expected,) = load(folder).predict([row]).rows()
    assert ast.literal_eval(call(folder / "model.onnx", row)) == expected.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"truncate": 6},
        {"tokens": "char", "lower": False},
        {"tokens": "space"},
        {"tokens": "subword", "vocab": 310},
    ],
)
def test_a_text(tmp_path, call, options):
    layers = [
        {"embed": 4},
        {"conv": {"filters": 4, "kernel": 3}},
        {"gru": {"name": "a", "size": 4}},
    ]
    layers.append({"dense": {"from": "a.h", "units": 4, "predicts": "label"}})
    folder = built(tmp_path, {"text": WORDS | options, "label": LABEL}, layers)
    for text in (*TEXTS, "", "Dog <eos> unheard e\u0301"):
        assert call(folder / "model.onnx", text) == best(load(folder).predict(text))


def test_a_tagger(tmp_path, call):
    inputs = {"text": WORDS, "tags": WORDS | {"aligned": "text"}}
    folder = built(tmp_path, inputs, [{"embed": 4}, {"dense": {"units": 18, "predicts": "tags"}}])
    assert [call(folder / "model.onnx", TEXTS[0])[:-1]] == load(folder).predict(TEXTS[0]).texts()


@pytest.mark.parametrize(
    ("source", "target", "search"),
    [
        (WORDS, WORDS, {"beam": 2}),
        (None, WORDS, {"temperature": 2.0}),
        (None, WORDS | {"tokens": "subword", "vocab": 310}, {"temperature": 1.0}),
    ],
)
def test_a_generator_of_texts(tmp_path, call, source, target, search):
    folder = builds.writer(tmp_path, source, target, **search)
    for text in ("a" if source else "", "dog's bark, the"[: 15 if target == WORDS else 3]):
        (expected,) = load(folder).generate(text, seed=0).texts()
        assert call(folder / "model.onnx", text) == expected + "\n"


def test_pictures_and_masks(tmp_path, call):
    folder = builds.painter(tmp_path / "painter")
    assert call(folder / "model.onnx") == "wrote predicted_painted.png\n"
    expected = load(folder).generate(seed=0).images()[0]
    assert np.array_equal(Image.open("predicted_painted.png"), expected)

    folder = builds.segmenter(tmp_path / "segmenter")
    photo = builds.photograph(tmp_path / "a.png")
    call(folder / "model.onnx", photo)
    found = load(folder).predict(photo)
    assert np.array_equal(Image.open("predicted_parts.png"), found.probabilities()[0].argmax(-1))
    assert np.array_equal(Image.open("predicted_again.png"), found.images()[0])


def test_callers_pass_ruff_and_run_where_netc_cannot_be_imported(tmp_path):
    folders = [
        builds.classifier(tmp_path / "a"),
        builds.writer(tmp_path / "b", WORDS, temperature=1.0),
        builds.segmenter(tmp_path / "c"),
        builds.painter(tmp_path / "d"),
    ]
    for folder in folders:
        (folder.parent / "caller.py").write_text(printed(folder / "model.onnx", "--caller"))
    callers = [folder.parent / "caller.py" for folder in folders]
    rules = ["--isolated", "--no-cache", "--line-length=100", "--ignore=E501"]  # for their paths
    command = [sys.executable, "-m", "ruff", "check", *rules, "--select=B,E,F,I,RUF,UP", *callers]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
    blocked = "import sys; sys.modules.update(netc=None, netc_runtime=None, onnx=None)\n"
    photo = builds.photograph(tmp_path / "a.jpg")
    command = [sys.executable, "-c", blocked + callers[0].read_text(), photo]
    assert subprocess.check_output(command).decode() == best(load(folders[0]).predict(photo))


def test_describes_tensors_preprocessing_labels_and_form(tmp_path):
    (path,) = netc.export(builds.classifier(tmp_path), target="cpu")
    text = printed(path)
    for part in ("image: uint8 [N, 16, 16, 3]", "cover 19x19 (bilinear)", "target cpu, fp32"):
        assert part in text
    assert '2  """\n   3  two\\nlines' in text
    found = json.loads(printed(path, "--json"))
    assert found["labels"] == {"label": HOSTILE}
    assert found["outputs"] == [
        {"name": "scores", "type": "float32", "shape": ["N", 4], "optional": False}
    ]


def test_a_file_that_netc_did_not_write(tmp_path, call):
    graph = "(float[B,?] x, int64[2] y) => (float[B,?] z) <int64[2] y = {1, 2}> { z = Neg(x) }"
    model = onnx.load(path := save(tmp_path / "other.onnx", graph))
    model.graph.input[0].name = model.graph.node[0].input[0] = name = '"""\x1b[2J\nexit()'
    onnx.save(model, path)
    found = netc.inspect(path)
    assert [(p.name, p.shape, p.optional) for p in found.inputs] == [
        (name, ("B", "?"), False),
        ("y", (2,), True),
    ]
    assert (found.trained, found.operators, found.labels) == (None, {"Neg": 1}, {})
    assert "\x1b" not in printed(path)
    assert call(path).startswith("z [[-1. -1.")

    save(path, "(seq(float[2]) x) => (int64 z) { z = SequenceLength(x) }")
    assert "x: sequence" in printed(path)
    assert CliRunner().invoke(app, ["inspect", str(path), "--caller"]).exit_code == 1


@pytest.mark.parametrize("key", ["resize", "interpolation", "class_axis"])
def test_metadata_cannot_put_code_in_a_caller(tmp_path, key):
    model = onnx.load(path := builds.classifier(tmp_path) / "model.onnx")
    (entry,) = model.metadata_props
    entry.value = re.sub(f'"{key}": [^,]+', f'"{key}": "exit()"', entry.value)
    onnx.save(model, path)
    with pytest.raises(netc.Error, match="damaged netc metadata"):
        netc.inspect(path)


def test_a_damaged_file_is_described_or_refused(tmp_path):
    folder = builds.writer(tmp_path, builds.PHOTO | {"shape": [1, 2, 2]}, temperature=1.0)
    whole, path = (folder / "model.onnx").read_bytes(), tmp_path / "damaged.onnx"
    random, start, codes = np.random.default_rng(0), whole.index(b'{"format"'), set()
    for trial in range(80):
        content = bytearray(whole)
        content[
            start + random.integers(-30, 1200) if trial % 2 else random.integers(len(whole))
        ] = random.choice(list(b'\xff\x00"0a9 '))
        path.write_bytes(content[: None if trial % 10 else random.integers(len(whole))])
        try:
            inspect.command(path)
            codes.add(0)
        except typer.Exit as end:
            codes.add(end.exit_code)
    assert codes == {0, 1}
    with pytest.raises(netc.Error, match="is not an ONNX file"):
        netc.inspect(folder)
