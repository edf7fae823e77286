"""`netc export` with a target or a precision."""

import json
import os
import sys

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

import netc
import netc_runtime
from netc.api import precision
from netc.api.comparing import random_inputs
from netc.commands import app
from netc.passes.speed import half, int8
from netc.spec import dump
from tests.runtime.pretend import CUDA, Machine
from tests.sequences import writers
from tests.support import SPECS, relative_error
from tests.training.projects import Project, pictures, write_pictures

from .programs import draft_of, kinds, loaded, lowered, network
from .test_lowering import CLASSIFIER, PIXELS

EYE = np.eye(2, dtype=np.float32)


def classifier(folder, gain=1.0, answers=True):
    """Which of two numbers is larger. With a gain, `first` makes one too small for 8 bits."""
    layers = [
        {"dense": {"name": name, "units": 2, "bias": False}}
        for name in ("first", "second", "third", "fourth")
    ]
    layers[-1]["dense"]["predicts"] = "label"
    document = network([2], *layers, data={"bind": {"x": ["a", "b"]}})
    document["inputs"]["label"] = {"type": "class", "classes": ["a", "b"]}
    scale = np.array([gain, 1], np.float32)
    weights = {"first": EYE * scale, "second": EYE / scale, "third": EYE, "fourth": EYE}
    save_file({f"{name}.weight": w for name, w in weights.items()}, folder / "w.safetensors")
    (folder / "net.yaml").write_text(dump(document))
    rows = np.random.default_rng(0).standard_normal((1200, 2))
    lines = [f"{a},{b}" + f",{'ab'[int(b > a)]}" * answers for a, b in rows]
    (folder / "rows.csv").write_text("\n".join(["a,b" + ",label" * answers, *lines]))
    return netc.build(
        folder / "net.yaml", folder / "build", weights=folder / "w.safetensors"
    ).folder


def comparison(path):
    return netc_runtime.load(path).form.comparison


def test_int8_reports_its_metric_beside_fp32s_and_leaves_the_default_file(tmp_path):
    folder = classifier(tmp_path)
    before = (folder / "model.onnx").read_bytes()
    arguments = ["export", str(folder), "--precision", "int8", "--data", str(tmp_path / "rows.csv")]
    found = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    assert found["models"] == [str(folder / "model.int8.onnx")]
    assert found["comparison"] == comparison(folder / "model.int8.onnx")
    assert (found["comparison"]["fp32"], found["comparison"]["in_fp32"]) == (1, [])
    assert found["comparison"]["examples"] == 1200 - 256  # none that it was calibrated on
    (scores,) = netc.evaluate(folder / "model.int8.onnx", tmp_path / "rows.csv").outputs.values()
    assert scores.metrics["top1"] == pytest.approx(found["comparison"]["value"], abs=0.005)
    assert "in int8, 1 in fp32" in CliRunner().invoke(app, arguments).stdout
    assert (folder / "model.onnx").read_bytes() == before
    with pytest.raises(netc.Error, match="cannot match PyTorch to rounding"):
        netc.verify(folder, folder / "model.int8.onnx")


def test_the_sensitive_layers_stay_in_float32(tmp_path):
    folder = classifier(tmp_path, gain=1000)
    (path,) = netc.export(folder, precision="int8", data=tmp_path / "rows.csv")
    assert comparison(path)["in_fp32"] == ["second"]  # the one that reads both scales
    assert comparison(path)["points_lost"] <= 1


def test_an_export_that_loses_too_much_writes_nothing(tmp_path):
    folder, rows = classifier(tmp_path, gain=1000), tmp_path / "rows.csv"
    before = sorted(folder.iterdir())
    with pytest.raises(netc.Error, match=r"accuracy.*top1 of `fourth` falls from 1 to 0\.9"):
        netc.export(folder, precision="int8", data=rows, max_loss=0)
    assert sorted(folder.iterdir()) == before
    (path,) = netc.export(folder, precision="int8", data=rows, max_loss=50)
    assert comparison(path)["in_fp32"] == [] and comparison(path)["points_lost"] > 10


def test_without_answers_it_is_compared_with_fp32s_labels(tmp_path):
    folder = classifier(tmp_path, answers=False)
    (path,) = netc.export(folder, precision="fp16", data=tmp_path / "rows.csv")
    assert comparison(path)["metric"] == "same_top1"
    assert "no column for `label`" in comparison(path)["without_answers"]


def test_a_generator_needs_no_data(tmp_path):
    netc.build(SPECS / "gan.yaml", tmp_path)
    (path,) = netc.export(tmp_path, precision="fp16")
    assert comparison(path)["metric"] == "closeness"
    wanted, found = (
        netc_runtime.load(p).generate(n=2, seed=1).greys() for p in (tmp_path / "model.onnx", path)
    )
    assert np.abs(found - wanted).max() < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "int8"}, "needs data"),
        ({"precision": "int4"}, "there is no precision `int4`"),
        ({"target": "gpu"}, "there is no target `gpu`"),
        ({"target": "cuda", "precision": "int8"}, "no integer convolution"),
        ({"data": "rows.csv"}, "fp32 reads no data"),
        ({"precision": "int8", "data": "absent.csv"}, "absent.csv"),
        ({"precision": "int8", "max_loss": float("nan")}, "must be 0 or more"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises(netc.Error, match=message):
        netc.export(classifier(tmp_path), **options)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_targets_file_verifies_and_says_when_it_is_stale(tmp_path, target, capsys):
    (tmp_path / "net.yaml").write_text(dump(CLASSIFIER))
    folder = netc.build(tmp_path / "net.yaml", tmp_path / "build").folder
    (path,) = netc.export(folder, target=target)
    assert path.name == f"model.{target}.onnx" and netc_runtime.load(path).form.target == target
    assert netc.verify(folder, path, device="cpu")[0].layers >= 4
    os.utime(path, (0, 0))
    netc.export(folder)
    assert f"{path} is older than the weights" in capsys.readouterr().err


@pytest.mark.parametrize("method", [int8, half])
@pytest.mark.parametrize("name", ["attention", "peeky"])
def test_a_decoder_keeps_its_scores(method, name):
    compiled = writers.shared_writer(name)
    draft = draft_of(compiled.network, entry="beam", weights=compiled.weights)
    program = lowered(draft, method, **random_inputs(draft.plain.graph, draft.contract))
    assert {"IntegerDense", "Cast"} & set(kinds(program))
    exact, model = loaded(draft, draft.plain), loaded(draft, program)
    feed = writers.arrays_for(exact, prompts=[[5, 4, 7, 6, 4, 5]] * 4)
    assert relative_error(model.run(feed)["target_score"], exact.run(feed)["target_score"]) < 0.05


@pytest.mark.parametrize("method", [None, int8])
def test_a_portable_file_runs_in_openvino(tmp_path, method, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)  # importing it sends telemetry
    import openvino

    draft = draft_of(CLASSIFIER)
    program = lowered(draft, method, x=PIXELS) if method else draft.simplified()
    draft.write(program, tmp_path / "model.onnx")
    assert [opset.domain for opset in onnx.load(tmp_path / "model.onnx").opset_import] == [""]
    settings = {"INFERENCE_PRECISION_HINT": "f32"}
    found = openvino.Core().compile_model(tmp_path / "model.onnx", "CPU", settings)([PIXELS])[0]
    expected = loaded(draft, program).run({"x": PIXELS})["dense2"]
    assert relative_error(found, expected) < (0.05 if method else 1e-4)


def test_a_cpu_file_runs_a_large_batch_in_pieces(tmp_path):
    (tmp_path / "net.yaml").write_text(
        dump(
            network(
                [1, 128, 128],
                {"conv": {"filters": 48, "kernel": 1}},
                {"conv": {"filters": 48, "kernel": 5}},
                "globalavgpool",
            )
        )
    )
    folder = netc.build(tmp_path / "net.yaml", tmp_path / "build").folder
    model, sizes = netc_runtime.load(netc.export(folder, target="cpu")[0], "cpu", threads=2), []
    native = model.session._run
    model.session._run = lambda names, feed, _: (
        sizes.append(len(feed["x"])) or native(names, feed, _)
    )
    x = (
        np.random.default_rng(0).random((10, 1, 128, 128), np.float32)
        * np.arange(10, dtype="f")[:, None, None, None]
    )
    (expected,) = netc_runtime.load(folder / "model.onnx", "cpu").run({"x": x}).values()
    (found,) = model.run({"x": x}).values()
    assert (model.form.rows, sizes) == (4, [4, 4, 4])
    assert relative_error(found, expected) < 1e-4


def test_by_default_it_takes_the_data_that_trained_the_weights(tmp_path):
    photos = write_pictures(tmp_path / "photos")
    project = Project(tmp_path, pictures(classes=5) | {"data": {"source": "elsewhere"}}).train(
        photos
    )
    (path,) = netc.export(project.folder, precision="int8")
    assert [comparison(path)[key] for key in ("metric", "split", "examples")] == ["top1", "val", 12]


def test_without_a_train_split_it_is_not_calibrated_on_the_test_split(tmp_path):
    photos = write_pictures(tmp_path / "photos")
    project = Project(tmp_path, pictures(classes=3)).train(photos)
    (photos / "train").rename(photos / "test")
    (path,) = netc.export(project.folder, precision="fp16", data=photos)
    assert [comparison(path)[key] for key in ("split", "examples")] == ["test", 18]


def test_another_command_in_the_folder_does_not_spoil_an_export(tmp_path, monkeypatch):
    folder, find_ranges = classifier(tmp_path), precision.find_ranges

    def meanwhile(*arguments):
        netc.export(folder)
        assert (arguments[-1] / "reference.onnx").exists()
        return find_ranges(*arguments)

    monkeypatch.setattr(precision, "find_ranges", meanwhile)
    (path,) = netc.export(folder, precision="fp16", data=tmp_path / "rows.csv")
    assert comparison(path)["points_lost"] <= 1


def test_verifying_turns_tf32_off(tmp_path, monkeypatch):
    (tmp_path / "net.yaml").write_text(dump(CLASSIFIER))
    folder = netc.build(tmp_path / "net.yaml", tmp_path / "build").folder
    (path,) = netc.export(folder, target="cuda")
    machine = Machine(monkeypatch, tmp_path)
    netc.verify(folder, path, device="cuda")
    assert {session.options[CUDA]["use_tf32"] for session in machine.sessions} == {"0"}
