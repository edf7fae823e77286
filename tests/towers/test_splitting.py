"""tower.py against model.py: results, gradients, dropout, and the bytes that `check` reports."""

import os
import subprocess
import sys
from unittest import mock

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F

from netc.api.tower_report import report_towers
from netc.backends.pytorch import write_tower
from netc.backends.pytorch.model_file import training_graph, training_methods
from netc.ir import Free
from netc.passes import free_minimums, inline
from netc.passes.towers import tower_count
from netc.spec import dump
from tests.ops.random_graphs import Grower
from tests.support import SPECS, compile_document

from .groups import Meter, both, in_group
from .specs import ALEXNET, MIXED, spec

GRAPHS = int(os.environ.get("NETC_GRAPHS", "150")) // 2


def sample(graph, batch):
    least, inputs = free_minimums(inline(graph)), []
    for found in (value.type for value in graph.inputs):
        shape = [n.at(least[n.root] + 2) if isinstance(n, Free) else n for n in found.stored_shape]
        if found.lengths_of:
            inputs.append(least[found.lengths_of.root] + torch.arange(2, 2 - batch, -1).clamp(0))
        elif found.dtype == "float32":
            inputs.append(torch.randn(batch, *shape))
        else:
            drawn = torch.randint(found.classes or 256, (batch, *shape))
            inputs.append(drawn.to(getattr(torch, found.dtype)))
    return inputs


def compare(network):
    """In float64. Returns the tower, and the bytes that float32 sends forwards and backwards."""
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    model, tower, layout = both(network)
    graph = training_graph(network, network.objectives[0])
    inputs = sample(graph, batch=4)
    results = []
    with (
        mock.patch.object(dist, "batch_isend_irecv", Meter()) as meter,
        mock.patch.object(torch.Tensor, "float", torch.Tensor.double),  # as `one_hot` calls
    ):
        for module in (model, tower):
            module.train()
            for path in network.stages[0].settings.get("freeze", ()):
                module.get_submodule(path).requires_grad_(False)
            torch.manual_seed(1)
            outputs = getattr(module, training_methods(network)[graph.outputs])(*inputs)
            results.append(outputs if isinstance(outputs, tuple) else (outputs,))
            forward = meter.take()
            sum((y * torch.rand(y.shape)).sum() for y in results[-1]).backward()
        backward = meter.take()
    close = {"rtol": 1e-6, "atol": 1e-9, "check_stride": False}
    torch.testing.assert_close(results[1], results[0], **close)
    state = {name: layout.whole(name, tensor) for name, tensor in tower.state_dict().items()}
    torch.testing.assert_close(state, dict(model.state_dict()), **close)
    expected, parts = (
        {
            name: torch.zeros_like(p) if p.grad is None else p.grad
            for name, p in m.named_parameters()
        }
        for m in (model, tower)
    )
    torch.testing.assert_close({n: layout.whole(n, x) for n, x in parts.items()}, expected, **close)
    norm = torch.cat([x.flatten() for x in expected.values()]).norm()
    torch.testing.assert_close(layout.gradient_norm(parts), norm.float(), **close)
    return tower, (forward / 2, backward / 2)


def reported(network):
    crossings = report_towers(network).crossings
    return sum(c.forward for c in crossings), sum(c.backward for c in crossings)


def test_results_gradients_bytes_and_memory_are_as_the_whole_network_and_check_say():
    frozen = [["conv1", "conv2"], ["conv1", "conv2", "conv3", "conv4"]]
    documents = [spec(ALEXNET), spec(MIXED), *(spec(ALEXNET, freeze=names) for names in frozen)]
    networks = list(map(compile_document, documents))

    def job():
        found = []
        for network in networks:
            tower, sent = compare(network)
            tower.float()
            gradients = sum(p.grad.nbytes for p in tower.parameters() if p.grad is not None)
            weights = {x.data_ptr(): x.nbytes for x in tower.state_dict().values()}
            found.append((sent, sum(weights.values()), gradients))
        return found

    for rank, found in enumerate(in_group(2, job)):
        for network, (sent, weights, gradients) in zip(networks, found, strict=True):
            memory = report_towers(network).memory[rank]
            assert (sent, weights) == (reported(network), memory.weights)
            assert gradients == memory.gradients


def test_another_spec_with_towers_splits_as_a_module_under_map(tmp_path):
    inner = spec(ALEXNET)
    inner["layers"][-1] = {"dense": {"name": "fc8", "units": 4}}
    del inner["train"], inner["inputs"]["label"]
    (tmp_path / "inner.yaml").write_text(dump(inner))
    layers = [
        {"crops": 12},
        {"map": {"axis": "crop", "layers": ["inner"]}},
        {"reduce": {"name": "out", "axis": "crop", "how": "mean"}},
    ]
    document = {
        "name": "Outer",
        "modules": {"inner": {"spec": str(tmp_path / "inner.yaml")}},
        "inputs": {"image": {"like": "inner.image", "shape": [3, 14, 14]}},
        "layers": layers,
        "train": {"loss": "mean(out)", "batch": 4},
    }
    network = compile_document(document)
    assert in_group(2, lambda: compare(network)[1]) == [reported(network)] * 2
    assert report_towers(network).crossings[0].layer == "inner1.conv3"


def random_network(seed, towers):
    grower = Grower(seed)
    if grower.towers != towers:
        return None
    document = grower.grow()
    network = compile_document(document)
    flat = inline(network.graph.slice(network.graph.outputs))
    if tower_count(flat) != towers or any(not node.op.differentiable for node in flat.nodes):
        return None
    loss = " + ".join(f"mean({value.name})" for value in network.graph.outputs)
    return compile_document(document | {"train": {"loss": loss, "batch": 4}})


@pytest.mark.parametrize("towers", [2, 3])
def test_random_graphs_split_rightly(towers):
    networks = {seed: net for seed in range(GRAPHS) if (net := random_network(seed, towers))}
    assert len(networks) > GRAPHS / 30

    def job():
        for seed, network in networks.items():
            print("seed", seed, flush=True)
            with mock.patch.object(F, "dropout", lambda x, *_: x):
                sent = compare(network)[1]
            assert sent == reported(network) or free_minimums(inline(network.graph))

    in_group(towers, job)


def test_dropout_differs_between_parts_and_is_alike_on_whole_values():
    layers = [
        {"dense": {"name": "inside", "units": 400, "dropout": 0.5}},
        {"dense": {"name": "wide", "units": 400}},
        {"dropout": {"name": "alone", "rate": 0.25}},
        {"dense": {"name": "whole", "units": 200, "towers": 1, "dropout": 0.5}},
    ]
    document = {"name": "Net", "inputs": {"x": {"type": "tensor", "shape": [3]}}, "towers": 2}
    train = {"loss": "mean(inside) + mean(alone) + mean(whole)"}
    network = compile_document(document | {"layers": layers, "train": train})

    def job():
        torch.manual_seed(0)
        tower, x = both(network)[1], torch.randn(8, 3)
        dropped = [(y == 0).numpy() for y in tower.train().training_outputs(x)]
        return dropped, any((y == 0).any() for y in tower.eval().training_outputs(x))

    (first, when_evaluating), (second, _) = in_group(2, job)
    assert not when_evaluating
    for mask, rate in zip(first[:2], (0.5, 0.25), strict=True):
        assert mask.mean() == pytest.approx(rate, abs=0.04)
        assert (mask[:, :200] & mask[:, 200:]).mean() == pytest.approx(rate**2, abs=0.04)
    assert (first[2] == second[2]).all()
    assert first[2].mean() == pytest.approx(0.5, abs=0.05)


def test_alexnet_crosses_where_the_paper_does():
    report = report_towers(compile_document(SPECS / "alexnet.yaml"))
    sizes = {"conv3": 256 * 13 * 13, "fc6": 9216, "fc7": 4096, "fc8": 4096}
    assert {c.layer: (c.forward, c.backward) for c in report.crossings} == {
        layer: (4 * 64 * size, 4 * 64 * size * (layer != "fc8")) for layer, size in sizes.items()
    }
    weights = 4 * ((60_965_224 - 4_097_000) // 2 + 4_097_000)
    assert [(m.weights, m.gradients, m.optimizer) for m in report.memory] == [(weights,) * 3] * 2


def test_only_a_network_with_towers_gets_a_tower_file_and_ruff_passes_on_it(tmp_path):
    plain = compile_document(SPECS / "mnist_cnn.yaml")
    assert (write_tower(plain), report_towers(plain)) == (None, None)
    for name, document in {"alexnet": SPECS / "alexnet.yaml", "mixed": spec(MIXED)}.items():
        (tmp_path / f"{name}.py").write_text(write_tower(compile_document(document)))
    rules = ["--isolated", "--line-length=100", "--select=B,C4,E,F,RUF,SIM,UP,W", "--no-cache"]
    command = [sys.executable, "-m", "ruff", "check", *rules, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
