"""Models that cannot be imported, odd names, and weights that lie outside the model's folder."""

import json
import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from typer.testing import CliRunner

import netc
import netc_runtime
from netc.commands import app
from tests.training.projects import Project, pictures, write_pictures

from .graphs import Graph, imported_alike, layers


def refusal(path, **options):
    before = set(path.parent.rglob("*"))
    with pytest.raises(netc.Error) as caught:
        netc.import_model(path, path.parent / "new" / "out", **options)
    assert set(path.parent.rglob("*")) == before
    return caught.value.diagnostics[0]


def classifier(classes=3, **options):
    g = Graph([1, 4], **options)
    g.Softmax(g.MatMul(g.input, g.weight(4, classes)))
    return g


def test_every_unsupported_node_is_listed(tmp_path):
    g = Graph([1, 2, 4, 4])
    y = g.Sin(g.Relu(g.Sin("input", name="first")), name="second\x1b[2J")
    g.MaxPool(g.Erf(y, name="erf"), kernel_shape=[2, 2], dilations=[2, 2], name="pool")
    found = refusal(g.save(tmp_path))
    assert found.code == "unsupported-op"
    assert found.label.splitlines() == [
        r"Sin: 'first', 'second\x1b[2J'",
        "Erf: 'erf'",
        "MaxPool (a pool with dilation): 'pool'",
    ]


def test_another_domains_op_is_listed_and_never_run(tmp_path):
    g = Graph([1, 4])
    g.Cos(g.Relu("input", name="odd", domain="com.example"), name="cos")
    assert refusal(g.save(tmp_path)).label.splitlines() == ["Cos: 'cos'", "com.example.Relu: 'odd'"]


def test_rows_that_depend_on_each_other_are_refused(tmp_path):
    g = Graph(["n", 4])
    g.Softmax("input", axis=0, name="across")
    assert "along the batch axis): 'across'" in refusal(g.save(tmp_path)).label


def test_a_damaged_file_is_an_error_or_imports(tmp_path):
    whole, path = classifier().model().SerializeToString(), tmp_path / "net.onnx"
    for content in (b"", b"version https://git-lfs.github.com/spec/v1\n", whole[:-40]):
        path.write_bytes(content)
        assert refusal(path).code == "bad-model"
    random, codes = np.random.default_rng(0), set()
    for index in range(20):
        content = bytearray(whole)
        content[random.integers(len(whole))] = random.integers(256)
        path.write_bytes(content)
        try:
            netc.import_model(path, tmp_path / str(index))
        except netc.Error as failure:
            codes.add(failure.diagnostics[0].code)
    assert "bad-model" in codes


def external_model(folder, location, place):
    tensor = numpy_helper.from_array(np.zeros((4, 3), np.float32), "weight")
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    g = Graph([1, 4])
    if place == "initializer":
        g.tensors.append(tensor)
    elif place == "attribute":
        g.Constant(value=tensor, out="weight")
    else:
        tensor.name = "inner"
        nodes = [helper.make_node("Identity", ["inner"], ["chosen"])]
        branch = helper.make_graph(nodes, "b", [], [onnx.ValueInfoProto(name="chosen")], [tensor])
        g.If(True, then_branch=branch, else_branch=branch, out="weight")
    g.MatMul("input", "weight")
    return g.save(folder)


@pytest.mark.parametrize("place", ["initializer", "attribute", "branch"])
def test_weights_come_only_from_plain_files_in_the_models_folder(place, tmp_path):
    (folder := tmp_path / "model" / "").mkdir()
    (folder / "parts").mkdir()
    values = np.arange(12, dtype=np.float32)
    values.tofile(outside := tmp_path / "outside.bin")
    values.tofile(folder / "parts" / "own.bin")
    (folder / "symbolic.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    os.link(outside, folder / "hard.bin")
    bad = ["../outside.bin", "parts/../../outside.bin", str(outside), "symbolic.bin"]
    for location in (*bad, "up/outside.bin", "hard.bin", "parts", ""):
        assert refusal(external_model(folder, location, place)).code == "outside-folder"
    assert refusal(external_model(folder, "missing.bin", place)).code == "no-file"
    imported = netc.import_model(external_model(folder, "parts/own.bin", place), tmp_path / "out")
    (found,) = (
        netc_runtime.load(imported.model, "cpu").run({"input": np.eye(4, dtype="f")}).values()
    )
    assert found.ravel().tolist() == values.tolist()


ODD = ["<script>alert(1)</script>", '"""', "=1+1", "$classes", "a: b\n- c", "é", "007", "null"]


def test_odd_names_stay_text(tmp_path):
    names = [*ODD, "train", "class", "a.b", "a/b", "x", "../up", "z" * 300]
    g = Graph([1, 3], name="<input>")
    y = g.input
    for name in names:
        y = g.Mul(g.MatMul(y, g.weight(3, 3, name=f"{name}.weight"), name=name), 2.0)
    g.Softmax(g.MatMul(y, g.weight(3, len(ODD))), out='"""')
    imported = imported_alike(g, tmp_path, labels=ODD)
    assert layers(imported)[0].startswith("dense: {name: script_alert_1_script,")
    assert netc_runtime.load(imported.model, "cpu").contract.field_named("label").labels == (*ODD,)
    for name in ("model.py", "train.py"):
        compile((imported.folder / name).read_text(encoding="utf-8"), name, "exec")
    assert "<script>" not in (imported.folder / "model.py").read_text(encoding="utf-8")


def test_the_command_names_many_labels_from_a_file(tmp_path):
    labels = [*(f"class, {n}" for n in range(18)), "crane", "crane"]
    (tmp_path / "names.txt").write_bytes("\r\n".join(labels).encode("utf-8-sig"))
    path, folder = classifier(20).save(tmp_path), tmp_path / "out"
    folder.mkdir()
    arguments = ["import", str(path), "-o", str(folder), "--labels", str(tmp_path / "names.txt")]
    result = CliRunner().invoke(app, [*arguments, "--json"])
    assert json.loads(result.stdout)["parameters"] == 80
    found = netc_runtime.load(folder / "model.onnx", "cpu").contract.field_named("label").labels
    assert found == (*labels[:18], "crane (18)", "crane (19)")
    assert not any(b".partial-" in file.read_bytes() for file in folder.glob("*.*"))
    again = CliRunner().invoke(app, arguments)
    assert again.exit_code == 1
    assert "is not empty" in again.output


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": ["one", "two"]}, "2 labels"),
        ({"shape": [5]}, "fits no input"),
        ({"mean": [0.5] * 3, "std": [0.2] * 3}, "0..255"),
        ({"mean": [1, 2]}, "each of 3 channels"),
        ({"resize": 2}, "`resize`"),
        ({"bgr": True}, "starts with a convolution"),
    ],
)
def test_options_that_do_not_fit(options, words, tmp_path):
    g = Graph([1, 3, 4, 4])
    g.Flatten(g.GlobalAveragePool("input"))
    assert words in refusal(g.save(tmp_path), **options).message


def test_a_network_with_more_classes_than_its_data_had_comes_back(tmp_path):
    project = Project(tmp_path, pictures(classes=4)).train(write_pictures(tmp_path / "photos"))
    (exported,) = netc.export(project.folder)
    found = netc_runtime.load(netc.import_model(exported, tmp_path / "out").model, "cpu")
    assert found.contract.field_named("label").labels == ("blue", "green", "red", "#3")
