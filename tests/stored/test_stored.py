"""Files that a release wrote must open whole in every later one. Never write these files anew."""

import shutil
from pathlib import Path

import pytest

import netc
from netc import kit
from tests.training.projects import load_project

STORED = Path(__file__).parent / "format1"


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
