"""Labels, dates, gaps and new categories as format 3 stores them. Never write these files anew."""

import shutil
from pathlib import Path

import numpy as np

import netc
import netc_runtime
from netc import kit
from tests.training.projects import load_project

STORED = Path(__file__).parent / "format3"
ROWS = [
    {"size": None, "day": "07/01/2024", "town": "south"},
    {"size": 4, "day": "08/01/2024", "town": "east"},
]


def test_a_model_runs_builds_and_resumes(tmp_path):
    spec, checkpoint = STORED / "table.yaml", STORED / "last.safetensors"
    built = netc.build(spec, tmp_path / "built", weights=checkpoint)
    for model in (STORED / "model.onnx", built.models[0]):
        found = netc_runtime.load(model, "cpu").predict(ROWS)
        expected = [[0.79671, 0.923103], [0.20296, 0.47544]]
        assert np.allclose(found.probabilities(), expected, atol=1e-5)
        assert found.labels() == [["south", "gap"], []]
        assert netc.evaluate(model, STORED / "rows.csv").examples == 4
    netc.build(spec, tmp_path)
    (tmp_path / "runs/1").mkdir(parents=True)
    shutil.copy(checkpoint, tmp_path / "runs/1")
    history = kit.train(load_project(tmp_path), epochs=41, resume=True, device="cpu")["history"]
    assert len(history) == 41
    assert history[-1]["train"]["loss"] < history[0]["train"]["loss"] / 2
