import json
from types import SimpleNamespace

import pytest

import netc
from netc.api.diagnosing import findings, machine, probes
from netc.api.diagnosing.machine import Driver
from netc.api.diagnosing.probes import Outcome
from netc_runtime.gpu import providers

from .calling import call

WHEELS = {"onnxruntime-gpu": "1.32.0", "torch": "2.14.1", "nvidia-cudnn-cu13": "9.1"}
GPU = Driver((13, 0), 1, 0)


@pytest.fixture
def pretend(monkeypatch):
    """The faults found on a made-up machine, by subject."""

    def faults(driver=GPU, wheels=WHEELS, failure=None, cuda="13.0", on="cuda:0"):
        def convolve(script, device):
            return Outcome(failure if device == on else None, {"version": "1", "cuda": cuda})

        monkeypatch.setattr(findings, "find_driver", lambda: driver)
        monkeypatch.setattr(findings, "installed_wheels", lambda: wheels)
        monkeypatch.setattr(findings, "convolve", convolve)
        return {f.subject: f.mend for f in netc.doctor() if f.status == "fault"}

    return faults


def test_this_machine_runs_real_convolutions_whatever_the_working_folder_holds(write):
    write("raise SystemExit(3)", "torch.py")
    found = {f["subject"]: f["status"] for f in json.loads(call("doctor --json").stdout)}
    assert found["wheels"] == found["ONNX Runtime on cpu"] == found["torch on cpu"] == "ok"


@pytest.mark.gpu
@pytest.mark.skipif(bool(providers.missing_gpu()), reason="needs an NVIDIA GPU")
def test_a_gpu_runs_them_too():
    found = {finding.subject: finding.status for finding in netc.doctor()}
    assert found["driver"] == found["ONNX Runtime on cuda:0"] == found["torch on cuda:0"] == "ok"


def test_no_gpu_and_no_torch_are_not_faults(pretend):
    assert pretend() == pretend(None) == pretend(Driver((13, 0), 0, 0)) == {}
    assert pretend(None, {"onnxruntime": "1.32.0"}) == {}
    assert "absent" in call("doctor").stdout


def test_clashing_wheels_get_the_command_that_mends_them(pretend):
    mend = pretend(wheels=WHEELS | {"onnxruntime": "1.30"})["wheels"]
    assert "uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu`" in mend
    assert "overwrite each other" in call("doctor", 1).stdout
    mend = pretend(wheels=WHEELS | {"nvidia-cudnn-cu12": "9.1"})["wheels"]
    assert mend.endswith("pip install nvidia-cudnn-cu13`")


def test_each_failure_gets_its_own_advice(pretend):
    def advice(*arguments, **keywords):
        found = pretend(*arguments, **keywords)
        return found["ONNX Runtime on cuda:0"], found["torch on cuda:0"]

    assert "[cuda,cudnn]" in advice(failure="libcudnn.so.9: no such file")[0]
    assert all("update the driver" in m for m in advice(Driver((12, 4), 1, 0), failure="no"))
    assert all("has no CUDA" in m for m in advice(failure="no", cuda=None))
    assert all("nvidia-smi" in m for m in advice(failure="GPU 0 is out of memory"))
    assert list(pretend(Driver((13, 0), 0, 803))) == ["driver"]
    assert list(pretend(failure="ImportError", on="cpu")) == ["ONNX Runtime on cpu", "torch on cpu"]


@pytest.mark.parametrize(
    ("status", "expected"),
    [(0, Driver((12, 4), 2, 0)), (100, Driver((12, 4), 0, 0)), (803, Driver((12, 4), 0, 803))],
)
def test_the_drivers_answers_are_read(monkeypatch, status, expected):
    def giving(number):
        return lambda pointer: setattr(pointer._obj, "value", number) or 0

    library = SimpleNamespace(
        cuInit=lambda flags: status, cuDriverGetVersion=giving(12040), cuDeviceGetCount=giving(2)
    )
    monkeypatch.setattr(providers, "load_driver", lambda: library)
    assert machine.find_driver() == expected


def test_a_probe_that_fails_dies_or_is_wrong_is_reported():
    failed = probes.convolve("tell(cuda='13.0'); raise OSError('no cuDNN\\nmore')", "cpu")
    assert failed == Outcome("OSError: no cuDNN", {"cuda": "13.0"})
    assert probes.convolve("import os; os._exit(134)", "cpu").failure == "it ended with status 134"
    assert "gave [0]" in probes.convolve("tell(result=[0])", "cpu").failure
