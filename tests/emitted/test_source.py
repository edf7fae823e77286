"""How the emitted code reads, and that sharing a class between uses changes no result."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from netc.api.starting_weights import draw
from netc.backends.pytorch import write_model, write_train
from netc.passes import inline, weights_of
from tests.support import SPECS, Compiled, compile_document
from tests.training.projects import Project, points

HERE = Path(__file__).parent


def classes(compiled):
    return re.findall(r"^class (\w+)", compiled.source, re.M)


def network(blocks, layers, shape=(4, 8, 8)):
    inputs = {"x": {"type": "tensor", "shape": list(shape)}}
    return Compiled({"name": "Net", "inputs": inputs, "blocks": blocks, "layers": layers})


def test_resnet18_reads_as_expected():
    source = write_model(compile_document(SPECS / "resnet18.yaml"))
    assert source == (HERE / "resnet18_model.txt").read_text()


def test_ruff_passes_on_every_shipped_spec(tmp_path):
    for spec in SPECS.glob("*.yaml"):
        found, folder = compile_document(spec), tmp_path / spec.stem
        (folder / "kit").mkdir(parents=True)
        (folder / "model.py").write_text(write_model(found))
        if found.stages:
            (folder / "train.py").write_text(write_train(found, folder))
    rules = ["--isolated", "--line-length=100", "--select=B,C4,E,F,RUF,SIM,UP,W", "--no-cache"]
    command = [sys.executable, "-m", "ruff", "check", *rules, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_class_works_with_arguments_that_no_use_gave():
    conv = {"filters": "$width * 2", "kernel": "$kernel", "pad": "same"}
    block = {"params": {"width": 2, "kernel": 3}, "layers": [{"conv": conv}, "batchnorm"]}
    compiled = network({"unit": block}, ["unit", {"unit": {"width": 3, "kernel": 5}}])
    assert classes(compiled) == ["Unit", "Net"]
    unit = type(compiled.model.unit1)(7, width=5, kernel=7)
    assert unit(torch.zeros(2, 7, 9, 9)).shape == (2, 10, 9, 9)
    compiled.assert_agree()


def test_uses_that_differ_in_more_than_numbers_get_a_class_each():
    block = {"params": {"kind": "relu"}, "layers": [{"identity": {"act": "$kind"}}]}
    compiled = network({"unit": block}, ["unit", {"unit": {"kind": "tanh"}}, "unit"])
    assert classes(compiled) == ["Unit", "Unit2", "Net"]
    (x,) = compiled.sample()
    compiled.assert_gives([x], np.tanh(np.maximum(x, 0)))


def test_a_skipped_layer_that_changes_later_widths_is_not_shared_wrongly():
    layers = [
        {"conv": {"filters": 9, "kernel": 1, "when": "$widen"}},
        {"conv": {"filters": 4, "kernel": 1}},
    ]
    block = {"params": {"widen": True}, "layers": layers}
    compiled = network({"unit": block}, ["unit", {"unit": {"widen": False}}])
    assert compiled.model.unit2.conv2.in_channels == 4
    compiled.assert_agree()


def test_a_parameter_that_forward_needs_is_kept():
    block = {"params": {"gain": 2, "type": 1}, "layers": [{"expr": "x * $gain + $type"}]}
    compiled = network({"unit": block}, ["unit", {"unit": {"gain": -0.5, "type": 3}}])
    assert classes(compiled) == ["Unit", "Net"]
    (x,) = compiled.sample()
    compiled.assert_gives([x], (x * 2 + 1) * -0.5 + 3)


def test_a_repeat_with_an_activation_is_a_loop_that_leaves_its_input_alone():
    layers = [
        {"dense": {"name": "stack", "units": 3, "act": "tanh", "repeat": 4}},
        {"add": {"from": ["stack", "x"]}},
    ]
    compiled = network({}, layers, shape=[3])
    assert "for layer in self.stack:" in compiled.source
    (x,) = compiled.sample()
    y = x
    for index in range(4):
        y = np.tanh(
            y @ compiled.weights[f"stack.{index}.weight"].T
            + compiled.weights[f"stack.{index}.bias"]
        )
    compiled.assert_gives([x], x + y)


@pytest.mark.parametrize(
    "name", ["x", "y", "self", "F", "torch", "nn", "class", "layer", "len", "crops"]
)
def test_names_that_python_or_the_emitted_code_uses_work_for_inputs_and_layers(name):
    for first, second in ((name, "kept"), ("given", name)):
        layers = [
            {"tanh": {"name": second}},
            {"dense": {"units": 3, "act": "relu", "repeat": 2}},
            {"add": {"from": ["dense1", second, first]}},
        ]
        Compiled(
            {"inputs": {first: {"type": "tensor", "shape": [3]}}, "layers": layers}
        ).assert_agree()


@pytest.mark.parametrize(
    "init",
    [None, "he", "he_uniform", "xavier", "xavier_uniform", {"normal": 0.3}, {"uniform": 0.2}],
)
@pytest.mark.parametrize("op", ["conv", "deconv"])
def test_model_py_and_the_build_draw_from_one_distribution(op, init):
    compiled = network(
        {}, [{op: {"name": "a", "filters": 96, "kernel": 3, "init": init}}], (32, 4, 4)
    )
    torch.manual_seed(0)
    from_torch = type(compiled.model)().a.weight.detach().numpy()
    from_build = draw(weights_of(inline(compiled.network.graph)), seed=0)["a.weight"]
    quantiles = [np.quantile(np.abs(w), [0.25, 0.5, 0.9, 0.99]) for w in (from_torch, from_build)]
    np.testing.assert_allclose(*quantiles, rtol=0.05)


def test_a_masked_copy_leaves_the_layers_name_to_its_result():
    source = write_model(compile_document(SPECS / "gnmt.yaml"))
    assert "encoder_masked = fill_padding(encoder, source_lengths)" in source
    assert "context = attend(" in source


def test_a_named_formula_has_its_name_in_the_code():
    layers = [{"expr": {"name": "doubled", "formula": "2 * x"}}, "tanh", {"expr": "tanh1 + 1"}]
    source = network({}, layers).source
    assert "doubled = 2 * x" in source
    assert "return torch.tanh(doubled) + 1" in source


@pytest.mark.parametrize(
    "formula",
    [
        " - ".join(["tanh(x) * (x - 1) / (2 + sigmoid(x))"] * 5),
        "-sum(" + " * ".join(["(1 + sigmoid(x) / 3)"] * 8) + ", keep=true)",
        "1 / (" + " + ".join(["exp(-x ** 2)"] * 9) + ")",
    ],
)
def test_a_long_formula_is_broken_into_lines_that_mean_the_same(formula):
    compiled = network({}, [{"expr": formula}], shape=[3])
    assert max(map(len, compiled.source.splitlines())) <= 100
    compiled.assert_agree()


def test_a_network_may_have_the_name_of_a_helper_of_train_py(tmp_path):
    project = Project(tmp_path, points(loss="bce(out, 1)") | {"name": "bce"}).train()
    assert project.history[-1]["train"]["loss"] < project.history[0]["train"]["loss"]


def test_a_number_too_large_for_an_int64_stays_a_float():
    compiled = network({}, [{"expr": "x * 1e20"}], shape=[3])
    (x,) = compiled.sample()
    compiled.assert_gives([x], x * 1e20)
