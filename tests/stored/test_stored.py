"""Files that a release wrote must open whole in every later one. Never write these files anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import netc
import netc_runtime
from netc import kit
from tests.training.projects import load_project

STORED = Path(__file__).parent / "format1"
SECOND = STORED.with_name("format2")


def assert_knows_its_vegetables(model):
    rows = netc.run(model, STORED / "rows.csv").rows
    best = [row.outputs["scores"][0] for row in rows[:2]]
    assert [guess["label"] for guess in best] == ["pea", "pumpkin"]
    assert [guess["probability"] for guess in best] == pytest.approx([0.99947, 0.998821], abs=1e-5)


def test_a_model_runs():
    assert_knows_its_vegetables(STORED / "model.onnx")


def test_a_spec_builds_with_its_weights(tmp_path):
    built = netc.build(STORED / "net.yaml", tmp_path, weights=STORED / "weights.safetensors")
    assert built.trained
    assert_knows_its_vegetables(built.models[0])


def test_a_checkpoint_resumes(tmp_path):
    netc.build(STORED / "net.yaml", tmp_path, data=STORED / "rows.csv")
    (tmp_path / "runs/1").mkdir(parents=True)
    shutil.copy(STORED / "last.safetensors", tmp_path / "runs/1")
    project = load_project(tmp_path)
    history = kit.train(project, str(STORED / "rows.csv"), 21, resume=True, device="cpu")["history"]
    assert len(history) == 21
    assert history[-1]["train"]["loss"] < 0.01 < history[0]["train"]["loss"]


def assert_translates(path):
    predictions = netc_runtime.load(path, "cpu").predict(["빨간 고양이", "파란 개"])
    assert predictions.texts() == ["a red cat", "the blue dog"]
    assert predictions["target_score"] == pytest.approx([-0.060272, -0.032805], abs=1e-5)


def assert_paints(path):
    (fake,) = netc_runtime.load(path, "cpu").run({"z": np.ones((1, 2), np.float32)}).values()
    assert fake.ravel() == pytest.approx([0.914585, 0.199559, 0.116943, 0.859896], abs=1e-5)


@pytest.mark.parametrize(
    ("name", "check"), [("translator", assert_translates), ("painter", assert_paints)]
)
def test_a_generating_model_runs_builds_and_resumes(tmp_path, name, check):
    spec, checkpoint = SECOND / f"{name}.yaml", SECOND / f"{name}.safetensors"
    check(SECOND / f"{name}.onnx")
    check(netc.build(spec, tmp_path / "built", weights=checkpoint).models[0])
    netc.build(spec, tmp_path)
    (tmp_path / "runs/1").mkdir(parents=True)
    shutil.copy(checkpoint, tmp_path / "runs/1/last.safetensors")
    history = kit.train(load_project(tmp_path), epochs=41, resume=True, device="cpu")["history"]
    assert len(history) == 41
    assert history[-1]["train"]["loss"] == pytest.approx(history[-2]["train"]["loss"], rel=0.25)
