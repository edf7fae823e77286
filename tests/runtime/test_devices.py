from types import SimpleNamespace

import pytest

import netc_runtime
from netc_runtime import devices
from netc_runtime.devices import CPU, CUDA
from tests.data.samples import refused

from . import models
from .networks import WRITER, Exported


@pytest.fixture
def path(tmp_path):
    return models.save(tmp_path / "model.onnx", models.FLATTEN)


@pytest.fixture
def machine(monkeypatch):
    """A pretend GPU. Sessions really run on the CPU, and report what this object says."""
    state = SimpleNamespace(
        missing=None,
        wheels={"onnxruntime-gpu"},
        providers=[CUDA, CPU],
        probe="works",  # or "raises", or "drops" the provider
        model="works",
        on_cpu=[],
        requests=[],
    )
    real = devices.ort.InferenceSession

    def session(model, options, providers, **keywords):
        native = real(model, options, providers=[CPU])
        if providers == [CPU]:
            return native
        state.requests.append((providers, keywords))
        outcome = state.probe if isinstance(model, bytes) else state.model
        if outcome == "raises":
            raise RuntimeError("out of memory\nat line 1")
        nodes = [SimpleNamespace(name=name, op_type="Op") for name in state.on_cpu]
        part = SimpleNamespace(ep_name=CPU, get_nodes=lambda: nodes)
        native.get_providers = lambda: [CPU] if outcome == "drops" else [CUDA, CPU]
        native.get_provider_graph_assignment_info = lambda: [part]
        return native

    monkeypatch.setattr(devices, "_missing_gpu", lambda: state.missing)
    monkeypatch.setattr(devices, "_installed", lambda name: name in state.wheels)
    monkeypatch.setattr(devices.Session, "run", lambda self, arrays: {})
    monkeypatch.setattr(devices.ort, "InferenceSession", session)
    monkeypatch.setattr(devices.ort, "get_available_providers", lambda: state.providers)
    monkeypatch.setattr(devices.ort, "preload_dlls", lambda: print("a notice"), raising=False)
    return state


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"missing": "the NVIDIA driver shows no GPU"}, "shows no GPU"),
        ({"wheels": {"onnxruntime", "onnxruntime-gpu"}}, "pip uninstall -y onnxruntime"),
        ({"providers": [CPU]}, "install onnxruntime-gpu"),
        ({"probe": "drops"}, "`cuda` extra"),
        ({"probe": "raises"}, "(out of memory)"),
        ({"model": "drops"}, "failed on this model (ONNX Runtime could not start it)"),
        ({"model": "raises"}, "failed on this model (out of memory)"),
    ],
)
def test_cuda_fails_where_auto_says_why(machine, path, capfd, change, words):
    vars(machine).update(change)
    with refused("device", words):
        netc_runtime.load(path, "cuda")
    model = netc_runtime.load(path)
    assert model.device == "cpu"
    assert words in model.device_reason
    assert capfd.readouterr().out == ""


def test_a_working_gpu_is_used_with_no_fall_back_and_no_tf32(machine, path):
    machine.on_cpu = ["shape:size"]
    assert netc_runtime.load(path).device == netc_runtime.load(path, "cuda").device == "cuda"
    ((provider, options), _), keywords = machine.requests[-1]
    assert (provider, options["use_tf32"], keywords) == (CUDA, "0", {"enable_fallback": 0})


def test_nodes_on_the_cpu_are_named(machine, path):
    machine.on_cpu = ["shape:size", "pool1"]
    with refused("device", "does not run `pool1 (Op)`"):
        netc_runtime.load(path, "cuda")
    reason = netc_runtime.load(path).device_reason
    assert reason == "in part on the CPU: the CUDA provider does not run `pool1 (Op)`"


def test_a_damaged_file_is_not_blamed_on_the_gpu(machine, path):
    path.write_bytes(b"junk")
    with refused("bad-model", "model.onnx"):
        netc_runtime.load(path, "cuda")


def test_cpu_leaves_the_gpu_alone(machine, path):
    assert (netc_runtime.load(path, "cpu").device, machine.requests) == ("cpu", [])


def test_an_unknown_device(path):
    with refused("device", "`gpu` is not a device"):
        netc_runtime.load(path, "gpu")


def test_placement_is_read_from_a_real_session(path):
    (node,) = devices.nodes_on_cpu(devices.open_session(path, "cpu").native, path)
    assert node.endswith("(Reshape)")


def test_placement_sees_into_a_loop_and_spares_work_on_ids(tmp_path):
    net = Exported(tmp_path, WRITER)
    kinds = {node.split()[-1] for node in devices.nodes_on_cpu(net.model.session.native, net.path)}
    assert {"(Loop)", "(LogSoftmax)", "(CumSum)"} <= kinds
    assert kinds.isdisjoint({"(Pad)", "(Range)", "(Shape)"})


def test_the_real_provider_without_a_gpu(path, monkeypatch, capfd):
    if not devices._missing_gpu():
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(devices, "_missing_gpu", lambda: None)
    with refused("device", "cannot run on CUDA"):
        netc_runtime.load(path, "cuda")
    assert capfd.readouterr().out == ""
