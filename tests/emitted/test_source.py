"""How the emitted code reads, and that sharing a class between uses changes no result."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from netc.api.starting_weights import draw
from netc.backends.pytorch import write_model, write_tower, write_train
from netc.passes import inline, weights_of
from tests.ops.harness import spec
from tests.support import SPECS, Compiled, compile_document

HERE = Path(__file__).parent


def classes(compiled):
    return re.findall(r"^class (\w+)", compiled.source, re.M)


def network(blocks, layers, shape=(4, 8, 8)):
    inputs = {"x": {"type": "tensor", "shape": list(shape)}}
    return Compiled({"name": "Net", "inputs": inputs, "blocks": blocks, "layers": layers})


def test_resnet18_reads_as_expected():
    source = write_model(compile_document(SPECS / "resnet18.yaml"))
    assert source == (HERE / "resnet18_model.txt").read_text()


def test_ruff_passes_on_every_shipped_spec_and_would_not_format_it_otherwise(tmp_path):
    for path in SPECS.rglob("*.yaml"):
        found, folder = compile_document(path), tmp_path / path.stem
        (folder / "kit").mkdir(parents=True)
        (folder / "model.py").write_text(write_model(found))
        if found.stages:
            (folder / "train.py").write_text(write_train(found, folder))
            (folder / "tower.py").write_text(write_tower(found) or "")
    for job in (["check", "--select=B,C4,E,F,RUF,SIM,UP,W"], ["format", "--diff"]):
        rules = ["--isolated", "--line-length=100", "--no-cache"]
        command = [sys.executable, "-m", "ruff", *job, *rules, tmp_path]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout


def test_a_method_goes_on_from_another_and_repeats_no_layers():
    compiled = Compiled(SPECS / "autoencoder.yaml")
    assert compiled.source.count("self.encode1(") == 1
    compiled.assert_agree()


def test_a_module_is_called_in_the_specs_order_whatever_training_reads():
    """`netc verify` pairs a module's calls with the graph's by their order."""
    tensor = {"type": "tensor", "shape": [3]}
    layers = [
        {"shared": {"name": "left", "from": "a"}},
        {"shared": {"name": "inner", "from": "b"}},
        {"tanh": {"name": "right"}},
        {"add": {"from": ["left", "right"]}},
    ]
    document = {"inputs": {"a": tensor, "b": tensor}, "modules": {"shared": [{"dense": 2}]}}
    compiled, seen = Compiled(document | {"layers": layers, "train": {"loss": "mean(right)"}}), []
    compiled.model.shared.register_forward_pre_hook(lambda _, given: seen.append(given[0].numpy()))
    compiled.torch(*(inputs := compiled.sample()))
    np.testing.assert_array_equal(seen, inputs)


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


@pytest.mark.parametrize("weight", ["default", "he", {"normal": 0.3}, {"constant": 2}])
@pytest.mark.parametrize("bias", [0, 0.5, {"normal": 2}, {"uniform": 3}])
def test_weights_and_biases_each_take_their_own_numbers(weight, bias):
    layer = {"name": "a", "units": 8000, "init": {"weight": weight, "bias": bias}}
    found, namespace = compile_document(spec([4], {"dense": layer})), {}
    exec(write_model(found), namespace)
    torch.manual_seed(0)
    from_torch = namespace["Net"]().state_dict()
    for name, array in draw(weights_of(inline(found.graph)), seed=0).items():
        quantiles = [np.quantile(w, [0.1, 0.25, 0.9]) for w in (from_torch[name].numpy(), array)]
        np.testing.assert_allclose(*quantiles, rtol=0.1)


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


def test_a_number_too_large_for_an_int64_stays_a_float():
    compiled = network({}, [{"expr": "x * 1e20"}], shape=[3])
    (x,) = compiled.sample()
    compiled.assert_gives([x], x * 1e20)


def test_a_sum_of_hundreds_of_layers():
    compiled = network({}, [{"add": {"from": ["x"] * 600}}], shape=[3])
    (x,) = compiled.sample()
    compiled.assert_gives([x], 600 * x)
