"""Whatever a spec calls its parts, it is refused by `check` or its code computes the same."""

import pytest
import torch

import netc
from netc.backends.pytorch import write_model
from netc.ir.python_names import MODULE_ATTRIBUTES
from tests.ops.harness import refusal, spec
from tests.support import compile_document
from tests.training.projects import Project, points

ROLES = {"net": "Net", "block": "unit", "param": "width", "input": "given", "layer": "kept"}
NAMES = [
    *("Tensor", "nn", "F", "torch", "math", "self", "class", "len", "isinstance", "value_error"),
    *("init_normal", "fill_padding", "recur", "MultiHead", "multi_head", "Inner"),
    *("x", "y", "layer", "model", "batch", "kit", "measure", "training_outputs", "bce", "dim"),
]


def document(net, block, param, input, layer):
    inner = [{"dense": {"units": "$size", "init": {"normal": 0.5}}}, {"multihead": 1}]
    outer = [
        {"inner": {"size": f"${param}"}},
        {"dense": {"units": f"ceil(${param} * $nn_)", "init": {"normal": 0.4}}},
        {"lstm": {"size": 2, "bidirectional": True}},
    ]
    return spec(
        {input: {"type": "tensor", "shape": ["T", 4], "ragged": True}},
        {"tanh": {"name": layer}},
        {"dense": {"units": 4, "act": "relu", "repeat": 2}},
        {block: {"name": "used", param: 3}},
        {"add": {"from": ["used", layer, input]}},
        {"dense": {"name": "out", "units": 1}},
        "sigmoid",
        name=net,
        blocks={
            "inner": {"params": {"size": 2}, "layers": inner},
            block: {"params": {"nn_": 1.5, param: 2}, "layers": outer},
        },
        train={"loss": "bce(out, 1)"},
    )


def result(**roles):
    network, namespace = compile_document(document(**roles)), {}
    exec(write_model(network), namespace)
    torch.manual_seed(0)
    return namespace[network.name]()(torch.randn(2, 3, 4), torch.tensor([3, 2]))


@pytest.mark.parametrize("role", ROLES)
def test_a_name_that_the_code_uses_works_or_is_refused(role):
    expected, worked = result(**ROLES), 0
    for name in NAMES:
        try:
            found = result(**ROLES | {role: name})
        except netc.Error as failure:
            assert failure.diagnostics[0].position, name  # one from the back end has none
        else:
            assert torch.equal(found, expected), name
            worked += 1
    assert worked > len(NAMES) / 2


@pytest.mark.parametrize("name", ["train", "type", "a.b"])
def test_a_layer_that_cannot_be_an_attribute_is_refused(name):
    assert refusal([3], {"dense": {"name": name, "units": 2}}).code == "bad-name"


@pytest.mark.parametrize("name", ["bce", "project"])
def test_a_network_may_have_a_name_that_train_py_uses(tmp_path, name):
    project = Project(tmp_path, points(loss="bce(out, 1)") | {"name": name}).train()
    assert project.history[-1]["train"]["loss"] < project.history[0]["train"]["loss"]


def test_the_listed_attributes_are_pytorchs():
    assert {name for name in dir(torch.nn.Module()) if name[0] != "_"} <= MODULE_ATTRIBUTES
