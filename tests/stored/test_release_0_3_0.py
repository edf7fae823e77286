"""A build folder that netc 0.3.0 wrote, less its train.py and kit. Never write it anew.

Run 1 is finished and gave the weights. Run 2 is the same again, stopped inside its second epoch.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import netc
import netc_runtime
from tests.commands.conftest import in_process  # noqa: F401
from tests.training.projects import load_project, refusal

STORED = Path(__file__).parent / "release_0_3_0"
PICTURES = [STORED / "pictures/val/red/0.png", STORED / "pictures/val/blue/1.png"]
SCORES = np.array([[-0.43297, -1.22135, 0.11408], [1.22302, -0.49570, -1.17315]])
LOSSES = [1.530522, 0.844537, 0.509278, 0.315528]
EXPORTS = {
    "model.onnx": ({}, 1e-4),
    "model.any_size.onnx": ({"any_size": True}, 1e-4),
    "model.cpu.int8.onnx": ({"target": "cpu", "precision": "int8", "max_loss": 50}, 0.03),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    return Path("folder")


def assert_scores(path, tolerance=1e-4):
    model = netc_runtime.load(path, "cpu")
    assert model.predict(PICTURES)["scores"] == pytest.approx(SCORES, abs=tolerance)
    assert netc.inspect(path).labels == {"label": ["blue", "green", "red"]}
    return model


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_runs_and_is_made_again(folder, name):
    options, tolerance = EXPORTS[name]
    old = assert_scores(folder / name, tolerance)
    assert netc.export(folder, **options) == [folder / name]
    new = assert_scores(folder / name, tolerance)
    assert old.form.precision == new.form.precision == options.get("precision", "fp32")
    assert old.contract.any_size == new.contract.any_size == ("any_size" in options)


def test_the_folder_verifies_reports_and_rebuilds_without_force(folder):
    assert netc.verify(folder, device="cpu")[0].difference < 1e-5
    assert netc.report(folder).outcomes[0].status == "unfinished"
    assert netc.build("net.yaml", folder).trained
    assert_scores(folder / "model.onnx")


@pytest.mark.usefixtures("in_process")
def test_the_stopped_run_ends_as_the_whole_one_did(folder):
    trained = netc.train("net.yaml", folder, resume=True)
    assert trained.run == 2
    assert [row["train"]["loss"] for row in trained.history] == pytest.approx(LOSSES, abs=1e-3)
    assert_scores(folder / "model.onnx", 1e-3)


def later(text):
    return json.dumps(json.loads(text) | {"format": 99})


def make_newer(path, key):
    if path.suffix == ".yaml":
        path.write_text(path.read_text().replace("netc: 1", "netc: 99"))
    elif path.suffix == ".json":
        path.write_text(later(path.read_text()))
    elif path.suffix == ".onnx":
        model = onnx.load(path)
        stored = {entry.key: entry.value for entry in model.metadata_props}
        onnx.helper.set_model_props(model, stored | {key: later(stored.get(key, "{}"))})
        onnx.save(model, path)
    else:
        with safe_open(path, "numpy") as file:
            stored = file.metadata()
        save_file(load_file(path), path, stored | {key: later(stored[key])})


MODEL, WEIGHTS, LAST = "model.onnx", "weights.safetensors", "runs/2/last.safetensors"
READERS = {
    "check": lambda: netc.check("folder/spec.yaml"),
    "draw": lambda: netc.draw("folder/spec.yaml", "net.svg"),
    "build": lambda: netc.build("net.yaml", "folder", data="pictures"),
    "build --force": lambda: netc.build("net.yaml", "folder", data="pictures", force=True),
    "build --weights": lambda: netc.build("net.yaml", "other", weights=f"folder/{WEIGHTS}"),
    "train": lambda: netc.train("net.yaml", "folder", data="pictures", force=True),
    "train --resume": lambda: netc.train("net.yaml", "folder", resume=True),
    "export": lambda: netc.export("folder"),
    "export web": lambda: netc.export("folder", format="web"),
    "verify": lambda: netc.verify("folder", device="cpu"),
    "report": lambda: netc.report("folder"),
    "inspect": lambda: netc.inspect(f"folder/{MODEL}"),
    "run": lambda: netc.run(f"folder/{MODEL}", PICTURES, output="out.csv"),
    "eval": lambda: netc.evaluate(f"folder/{MODEL}", "pictures"),
    "bench": lambda: netc.bench(f"folder/{MODEL}"),
    "import": lambda: netc.import_model(f"folder/{MODEL}", "other"),
}
OF_FOLDER = ["build", "build --force", "train", "train --resume", "export", "verify", "report"]
OF_MODEL = ["verify", "inspect", "run", "eval", "bench"]


def contents():
    return {p: p.read_bytes() for p in Path().rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    ("name", "key", "readers"),
    [
        ("spec.yaml", None, ["check", "draw", "export", "export web", "verify"]),
        ("build.json", None, [*OF_FOLDER, "export web"]),
        (WEIGHTS, "netc", [*OF_FOLDER, "export web", "build --weights"]),
        (LAST, "netc", ["train --resume"]),
        (LAST, "netc.run", ["train --resume", "report"]),
        ("runs/2/request.json", None, ["train --resume", "report"]),
        (MODEL, "netc", [*OF_MODEL, "import"]),
        (MODEL, "netc.export", OF_MODEL),
    ],
)
def test_a_newer_format_is_refused_and_nothing_is_written(folder, name, key, readers):
    if name.endswith("request.json"):  # it is read only until there is a checkpoint
        shutil.rmtree(folder / "runs/1")
        for path in [*folder.glob("runs/2/*.safetensors"), folder / "runs/2/metrics.jsonl"]:
            path.unlink()
    make_newer(folder / name, key)
    before = contents()
    for reader in readers:
        found = refusal(READERS[reader])
        assert found.code == "newer-format" and "99" in found.message, reader
        assert contents() == before, reader


@pytest.mark.parametrize(
    ("name", "key"), [("build.json", None), (WEIGHTS, "netc"), (LAST, "netc"), (LAST, "netc.run")]
)
def test_train_py_refuses_a_newer_format_too(folder, name, key):
    netc.build("net.yaml", folder)
    make_newer(folder / name, key)
    before = contents()
    with pytest.raises(netc_runtime.Error, match="newer-format"):
        netc.kit.train(load_project(folder), resume=True, device="cpu")
    assert contents() == before
