"""Which device is chosen, with which options, and what is said when none can be."""

from pathlib import Path

import onnx
import pytest

import netc_runtime
from netc_runtime.gpu import providers
from netc_runtime.gpu.providers import CUDA, TENSORRT
from netc_runtime.outline import Outline
from netc_runtime.placement import left_to
from netc_runtime.sessions import CPU, Recipe, Settings
from tests.data.samples import refused

from . import mixer, models
from .networks import WRITER, Exported
from .pretend import Machine

FULL = "Failed to allocate memory for requested buffer of size 151\nat line 1"


@pytest.fixture
def path(tmp_path):
    return mixer.save(tmp_path)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    return Machine(monkeypatch, tmp_path)


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"missing": "the NVIDIA driver shows no GPU"}, "device", "shows no GPU"),
        ({"wheels": {"onnxruntime", "onnxruntime-gpu"}}, "device", "pip uninstall -y onnxruntime"),
        ({"providers": [CPU]}, "device", "install onnxruntime-gpu"),
        ({"outcomes": {"probe": "drops"}}, "device", "`cuda` extra"),
        ({"outcomes": {"probe": "no cuDNN\nat line 1"}}, "device", "(no cuDNN)"),
        ({"outcomes": {"probe": FULL}}, "device", "GPU 0 is out of memory"),
        ({"outcomes": {CUDA: "drops"}}, "device", "on this model (ONNX Runtime could not start"),
        ({"outcomes": {CUDA: "no kernel"}}, "device", "failed on this model (no kernel)"),
        ({"outcomes": {CUDA: FULL}}, "out-of-memory", "does not fit in the free memory of GPU 0"),
    ],
)
def test_cuda_fails_where_auto_says_why(machine, path, capfd, change, code, words):
    vars(machine).update(change)
    with refused(code, words):
        netc_runtime.load(path, "cuda")
    model = netc_runtime.load(path)
    assert model.device == "cpu"
    assert words in model.device_reason
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("form", "keywords", "tf32", "nhwc"),
    [
        ({}, {}, "0", "0"),
        ({"precision": "fp16"}, {}, "0", "1"),
        ({"target": "cuda"}, {}, "1", "1"),
        ({"target": "cuda"}, {"tf32": False}, "0", "0"),
        ({"target": "cuda"}, {"nhwc": False}, "1", "0"),
        ({}, {"nhwc": True}, "0", "1"),
    ],
)
def test_tf32_and_nhwc_follow_the_form(machine, tmp_path, form, keywords, tf32, nhwc):
    machine.left = {CPU: ["shape:size"]}
    assert netc_runtime.load(mixer.save(tmp_path, **form), **keywords).device == "cuda"
    options = machine.sessions[-1].options[CUDA]
    assert (options["use_tf32"], options["prefer_nhwc"]) == (tf32, nhwc)
    assert options["cudnn_conv_algo_search"] == "HEURISTIC"


@pytest.mark.parametrize(
    ("form", "words"), [({"target": "cpu"}, "for the CPU"), ({"precision": "int8"}, "int8")]
)
def test_auto_keeps_files_for_the_cpu_there(machine, tmp_path, form, words):
    path = mixer.save(tmp_path, **form)
    model = netc_runtime.load(path)
    assert (model.device, machine.sessions) == ("cpu", [])
    assert words in model.device_reason
    assert netc_runtime.load(path, "cuda").device == "cuda"


@pytest.mark.parametrize("device", ["cuda:1", "tensorrt:1"])
def test_a_second_gpu(machine, path, device):
    machine.tensorrt = 101300
    assert netc_runtime.load(path, device).device == device
    assert {options["device_id"] for options in machine.sessions[0].options.values()} == {"1"}


def test_nodes_on_a_slower_provider_are_named(machine, path):
    machine.left = {CPU: ["shape:size", "pool1"]}
    with refused("device", "does not run `pool1 (Op)`"):
        netc_runtime.load(path, "cuda")
    model = netc_runtime.load(path)
    assert model.device_reason == "in part on the CPU: the CUDA provider does not run `pool1 (Op)`"
    assert model.graphs == "off: some nodes run on the CPU"
    machine.tensorrt, machine.left = 101300, {CUDA: ["norm"]}
    assert "TensorRT does not run `norm (Op)`" in netc_runtime.load(path, "tensorrt").device_reason


def test_auto_takes_tensorrt_only_for_files_made_for_cuda(machine, tmp_path):
    machine.tensorrt = 101300
    assert netc_runtime.load(mixer.save(tmp_path)).device == "cuda"
    path = mixer.save(tmp_path, target="cuda")
    assert [netc_runtime.load(path, name).device for name in ("auto", "cuda")] == [
        "tensorrt",
        "cuda",
    ]
    free = models.save(tmp_path / "free.onnx", "(float[N,T] x) => (float[N,T] y) { y = Neg(x) }")
    assert "free axes" in netc_runtime.load(mixer.with_form(free, target="cuda")).device_reason


@pytest.mark.parametrize(
    ("change", "keywords", "words"),
    [
        ({"tensorrt": None}, {}, "TensorRT 10 is not installed"),
        ({"providers": [CUDA, CPU]}, {}, "no TensorRT provider"),
        ({"outcomes": {TENSORRT: "drops"}}, {}, "TensorRT provider failed on this model"),
        ({}, {"tf32": False}, "NVIDIA_TF32_OVERRIDE=0"),
    ],
)
def test_tensorrt_fails_where_auto_says_why(machine, tmp_path, change, keywords, words):
    vars(machine).update({"tensorrt": 101300} | change)
    path = mixer.save(tmp_path, target="cuda")
    with refused("device", "cannot run on TensorRT", words):
        netc_runtime.load(path, "tensorrt", **keywords)
    model = netc_runtime.load(path, **keywords)
    assert model.device == "cuda"
    assert words in model.device_reason


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_get_a_new_engine(machine, path, external):
    machine.tensorrt = 101300
    proto, folders = onnx.load(path), []
    for scale in (1, 1, 2):
        weights = onnx.numpy_helper.from_array(mixer.batch(1, scale)["x"][0], "scale")
        proto.graph.initializer[1].CopyFrom(weights)
        path.with_name("weights").unlink(missing_ok=True)
        onnx.save(proto, path, save_as_external_data=external, location="weights", size_threshold=0)
        netc_runtime.load(path, "tensorrt")
        options = machine.sessions[-1].options[TENSORRT]
        folders.append(Path(options["trt_engine_cache_path"]))
    assert folders[0] == folders[1] != folders[2]
    assert folders[2].is_dir()
    assert options["trt_profile_min_shapes"] == "x:1x3,kind:1"
    assert options["trt_profile_max_shapes"] == "x:4096x3,kind:4096"


@pytest.mark.parametrize("device", ["cuda", "auto"])
def test_a_damaged_file_is_not_blamed_on_the_gpu(machine, path, device):
    proto = onnx.load(path)
    proto.graph.node[0].op_type = "Nonsense"
    for content in (b"junk", b"", path.read_bytes()[:-5], proto.SerializeToString()):
        path.write_bytes(content)
        with refused("bad-model", "mixer.onnx"):
            netc_runtime.load(path, device)


def test_cpu_leaves_the_gpu_alone(machine, path):
    assert (netc_runtime.load(path, "cpu").device, machine.sessions) == ("cpu", [])


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cpu:1", "auto:0", None])
def test_an_unknown_device(path, name):
    with refused("device", f"`{name}` is not a device"):
        netc_runtime.load(path, name)


def test_placement_sees_into_a_loop_and_spares_work_on_ids(tmp_path):
    net = Exported(tmp_path, WRITER)
    nodes = left_to(CPU, net.model.session.native, Outline(Recipe(net.path, Settings(), tmp_path)))
    kinds = {node.split()[-1] for node in nodes}
    assert {"(Loop)", "(LogSoftmax)", "(CumSum)"} <= kinds
    assert kinds.isdisjoint({"(Pad)", "(Range)", "(Shape)"})


def test_the_real_provider_without_a_gpu(path, monkeypatch, capfd):
    if not providers.missing_gpu():
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(providers, "missing_gpu", lambda number: None)
    with refused("device", "cannot run on CUDA"):
        netc_runtime.load(path, "cuda")
    assert capfd.readouterr().out == ""


def test_the_probe_runs_a_convolution(machine, path):
    """cuDNN is loaded only then, so a session that opens proves nothing."""

    def without_cudnn(session):
        if "Conv" in session.operators:
            raise RuntimeError("no cuDNN")

    machine.before_run = without_cudnn
    with refused("device", "(no cuDNN)"):
        netc_runtime.load(path, "cuda")
