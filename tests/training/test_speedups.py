"""The speed-ups: when each is chosen, and that none changes the weights beyond rounding."""

import functools
from dataclasses import replace

import pytest
import torch

from netc import kit
from netc.kit import capturing, speedups, updater
from netc.kit.options import Options
from netc_runtime.data import Error

from .projects import Project, gan, load_project, pictures, points, write_pictures


@pytest.fixture
def compiled(monkeypatch):
    """Traces as torch.compile does, without the minute that generating kernels takes."""
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    monkeypatch.setattr(speedups, "_compiler_fault", lambda device: None)
    return graphs


def test_each_is_printed_and_can_be_turned_off(tmp_path, capsys):
    data = write_pictures(tmp_path / "data")
    usual = Project(tmp_path / "usual", pictures(), data=data).train(data)
    assert (
        "speed-ups: channels-last, fused; without bf16 (the stage is in fp32), "
        "compile (too short a run), cuda-graphs (no GPU)"
    ) in capsys.readouterr().err
    plain = Project(tmp_path / "plain", pictures(precision="bf16"), data=data)
    plain.train(data, without=Options.SPEEDUPS)
    assert "in fp32\nspeed-ups: none; without bf16 (as asked)" in capsys.readouterr().err
    torch.testing.assert_close(plain.weights(), usual.weights(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"without": ["fp16"]}, "no speed-up `fp16`"),
        ({"without": ["compile"], "compile": True}, "does not go with --without"),
        ({"towers": ["cpu", "cpu"], "compile": True}, "does not go with --towers"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(Error, match=message):
        Options(**options).check()


def test_a_run_is_compiled_once_as_one_graph(tmp_path, compiled, capsys):
    data, document = write_pictures(tmp_path / "data"), pictures()
    document["layers"].insert(1, {"lrn": {"alpha": 0.1}})
    expected = Project(tmp_path / "eager", document, data=data).train(data).weights()
    assert not compiled
    project = Project(tmp_path / "long", document, data=data)
    declared = load_project(project.folder)
    assert declared.multiply_adds == 4 * 27 * 36 + 144 * 3
    kit.train(replace(declared, multiply_adds=10**15), str(data), device="cpu")
    assert "compile (no gain in fp32 on a CPU)" in capsys.readouterr().err and not compiled
    kit.train(declared, str(data), device="cpu", compile=True)
    assert "fused, compile;" in capsys.readouterr().err
    assert len(compiled) == 1  # the odd last batch and validation are not compiled
    torch.testing.assert_close(project.weights(), expected, rtol=1e-3, atol=1e-4)


def test_without_a_compiler_a_long_run_says_why_and_goes_on(tmp_path, monkeypatch, capsys):
    def broken(function):
        raise RuntimeError("no working C++ compiler\nfound")

    monkeypatch.setattr(torch, "compile", broken)
    monkeypatch.setattr(speedups, "_compiler_fault", speedups._compiler_fault.__wrapped__)
    declared = load_project(Project(tmp_path, points(precision="bf16")).folder)
    kit.train(replace(declared, multiply_adds=10**15), device="cpu")
    assert "compile (no working C++ compiler)" in capsys.readouterr().err
    with pytest.raises(Error, match="does not work here: no working C"):
        kit.train(declared, device="cpu", compile=True)


class Rerunning:
    """Like a CUDA graph, it reads and writes the same tensors each time, and only those."""

    replays = 0

    def __init__(self, passes, trained, recorder):
        self.trained, self.captured = trained, capturing.Captured(passes, trained, self)

    def __call__(self, *arguments):
        return self.captured(*arguments)

    def warm_up(self, run):
        return run()

    def written(self, result):
        loss, (losses, metrics) = result
        return [loss, *losses.values(), *metrics.values(), *(p.grad for p in self.trained)]

    def record(self, run):
        result = run()
        fixed = self.written(result)

        def replay():
            Rerunning.replays += 1
            for old, new in zip(fixed, self.written(run()), strict=True):
                old.copy_(new)
            for parameter in self.trained:
                parameter.grad = None

        return replay, result


@pytest.fixture
def graphs_on_the_cpu(monkeypatch):
    def turn_on():
        monkeypatch.setattr(speedups._Chooser, "cuda_graphs", lambda self: None)
        monkeypatch.setattr(updater, "Captured", Rerunning)
        monkeypatch.setattr(updater, "Recorder", object)
        monkeypatch.setattr(Rerunning, "replays", 0)

    return turn_on


RECORDED = [points(batch=5, epochs=5, clip=0.5), gan(batch=5, epochs=5, optimizer="adam")]


@pytest.mark.parametrize("document", RECORDED)
def test_replayed_batches_give_the_same_weights_and_figures(tmp_path, document, graphs_on_the_cpu):
    expected = Project(tmp_path / "plain", document).train()
    graphs_on_the_cpu()
    found = Project(tmp_path / "recorded", document).train()
    assert Rerunning.replays == 7 * len(document["train"].get("steps", [None]))
    torch.testing.assert_close(found.weights(), expected.weights(), rtol=0, atol=0)
    assert [row["train"] for row in found.history] == [row["train"] for row in expected.history]


def test_what_cannot_be_recorded_runs_as_usual(tmp_path, graphs_on_the_cpu, monkeypatch, capsys):
    def waiting(self, run):
        run()
        raise RuntimeError("called a synchronizing CUDA operation")

    expected = Project(tmp_path / "plain", RECORDED[0]).train().weights()
    graphs_on_the_cpu()
    monkeypatch.setattr(Rerunning, "record", waiting)
    found = Project(tmp_path / "recorded", RECORDED[0]).train().weights()
    assert capsys.readouterr().err.count("without a CUDA graph: called a sync") == 1
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device")
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("document", RECORDED)
def test_cuda_graphs_give_the_weights_of_a_plain_run(tmp_path, document, compile, capsys):
    plain = Project(tmp_path / "plain", document).train(device="cuda", without=["cuda-graphs"])
    found = Project(tmp_path / "recorded", document).train(device="cuda", compile=compile)
    printed = capsys.readouterr().err
    assert "cuda-graphs;" in printed and "without a CUDA graph" not in printed
    torch.testing.assert_close(found.weights(), plain.weights(), rtol=1e-3, atol=1e-4)
