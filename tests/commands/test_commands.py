"""Output and exit statuses."""

import json

import pytest
from typer.testing import CliRunner

import netc
from netc.commands import app
from tests.training.projects import (
    HIDDEN,
    OUT,
    pictures,
    points,
    refusal,
    write_pictures,
    write_spec,
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_spec(points(), tmp_path / "net.yaml")
    write_spec(points([{"dens": 3}]), tmp_path / "bad.yaml")
    write_spec(pictures(), tmp_path / "photos.yaml")


def call(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(line, status=0):
    return json.loads(call(f"{line} --json", status).stdout)


def words(text):
    return [line.split() for line in text.splitlines()]


def test_check_prints_each_layer_and_the_total():
    rows = words(call("check net.yaml --set layers.hidden.units=10").stdout)
    assert ["hidden", "dense,", "tanh", "[10]", "40", "30"] in rows
    assert rows[-1] == ["total", "73", "60"]


def test_check_counts_a_layer_whatever_its_name_and_a_module_once(tmp_path):
    layers = [{"dense": {"name": "x_scale", "units": 5}}, "shared", "shared", OUT]
    spec = write_spec(points(layers) | {"modules": {"shared": [HIDDEN]}}, tmp_path / "net.yaml")
    assert netc.check(spec).parameters == netc.build(spec).parameters == 20 + 30 + 18


def test_check_goes_on_past_a_bad_spec():
    bad, good = as_json("check bad.yaml net.yaml", 1)
    assert (bad["errors"][0]["code"], bad["errors"][0]["file"]) == ("unknown-op", "bad.yaml")
    assert good["parameters"] == 38


def test_check_with_data_counts_splits_and_classes_and_names_bad_files(tmp_path):
    (write_pictures(tmp_path / "data") / "train/red/0.png").write_bytes(b"not a picture")
    result = call("check photos.yaml --data data")
    assert "data: 17 train, 12 val" in result.stdout
    assert ["red", "5", "4"] in words(result.stdout)
    assert "0.png" in result.stderr
    assert as_json("check photos.yaml --data data")["data"]["splits"] == {"train": 17, "val": 12}


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("check missing.yaml", "no-file"),
        ("check net.yaml --data missing", "no-data"),
        ("build bad.yaml", "unknown-op"),
        ("build net.yaml -o bad.yaml", "io"),
        ("build net.yaml --set nothing=1", "unknown-name"),
        ("build net.yaml --weights missing.pt", "no-file"),
        ("train photos.yaml", "no-data"),
        ("train photos.yaml --set inputs.label.classes=3", "no-data"),
        ("export .", "no-file"),
        ("verify .", "no-file"),
        ("run net.yaml x.csv", "bad-model"),
        ("eval missing.onnx --data .", "bad-model"),
    ],
)
def test_a_fault_of_the_users_is_status_1(line, code):
    result = call(line, 1)
    assert result.stdout == "" and result.stderr.startswith(f"error[{code}]")
    assert as_json(line, 1)["errors"][0]["code"] == code


@pytest.mark.parametrize(
    "line",
    [
        "compile",
        "check",
        "build net.yaml --fast",
        "train net.yaml --epochs 0",
        "run a --device tpu",
    ],
)
def test_wrong_usage_is_status_2(line):
    assert "Usage:" in call(line, 2).stderr


@pytest.mark.parametrize("option", [{"epochs": 0}, {"save_every": -1}])
def test_python_callers_get_an_error_for_wrong_usage(option):
    assert refusal(netc.train, "net.yaml", **option).code == "bad-option"


def test_run_warns_of_untrained_weights_and_fails_on_a_bad_image(tmp_path):
    write_pictures(tmp_path / "data")
    assert "untrained" in call("build photos.yaml --data data").stdout
    (tmp_path / "broken.png").write_bytes(b"")
    result = call("run build/photos/model.onnx data/val/red/0.png broken.png", 1)
    assert "untrained" in result.stderr and "broken.png" in result.stderr
    assert result.stdout.count("%") == 3


def test_each_command_after_training_on_pictures(tmp_path, in_process):
    write_pictures(tmp_path / "data")
    trained = as_json("train photos.yaml --data data --epochs 5")
    assert (trained["run"], len(trained["history"]), trained["kept"]["val"]["top1"]) == (1, 5, 1)
    model = "build/photos/model.onnx"
    assert as_json("build photos.yaml")["trained"]
    assert as_json("export build/photos -o copy.onnx") == {"models": ["copy.onnx"]}
    assert "matches PyTorch" in call("verify build/photos copy.onnx").stdout
    assert words(call(f"run {model} data/val/red/0.png").stdout)[1][1] == "red"
    assert len(as_json(f"run {model} data/val/red")["results"]) == 4
    assert as_json(f"eval {model} --data data")["outputs"]["out"]["metrics"]["top1"] == 1
    assert ["red", "4", "1.000", "1.000", "1.000"] in words(
        call(f"eval {model} --data data").stdout
    )
    assert len(as_json("train photos.yaml --resume --epochs 6")["history"]) == 6


def test_a_print_in_model_py_stays_out_of_the_json(tmp_path):
    call("build net.yaml")
    with (tmp_path / "build/net/model.py").open("a") as file:
        file.write("\nprint('hello')\n")
    assert as_json("verify build/net")[0]["difference"] < 1e-5
