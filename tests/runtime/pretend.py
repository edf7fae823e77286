"""A pretend GPU. Sessions, bindings and buffers are real ones on the CPU."""

import threading
from types import SimpleNamespace

import onnx
import onnxruntime as ort

from netc_runtime import checking, devices
from netc_runtime.gpu import providers
from netc_runtime.gpu.buffers import Memory
from netc_runtime.gpu.providers import CUDA, TENSORRT
from netc_runtime.sessions import CPU

_Real = ort.InferenceSession


class Machine:
    def __init__(self, monkeypatch, folder):
        self.missing = None
        self.wheels = {"onnxruntime-gpu"}
        self.providers = [TENSORRT, CUDA, CPU]
        self.tensorrt = None  # its version
        self.outcomes = {}  # for "probe", "graph" or a provider: "drops" it, or an error's text
        self.left = {}  # the names of the nodes on each slower provider
        self.sessions = []  # but for the probe's
        self.before_run = lambda session: None
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        monkeypatch.delenv("NVIDIA_TF32_OVERRIDE", raising=False)
        monkeypatch.setattr(providers, "missing_gpu", lambda number=0: self.missing)
        monkeypatch.setattr(providers, "_installed", lambda name: name in self.wheels)
        monkeypatch.setattr(providers, "_tensorrt_version", lambda: self.tensorrt)
        monkeypatch.setattr(devices.Device, "memory", Memory("cpu", 0))
        monkeypatch.setattr(checking, "on_gpu", lambda value: hasattr(value, "detach"))
        monkeypatch.setattr(ort, "InferenceSession", self._open)
        monkeypatch.setattr(ort, "get_available_providers", lambda: self.providers)
        monkeypatch.setattr(ort, "preload_dlls", lambda: print("a notice"), raising=False)

    @property
    def graphs(self):
        return [session for session in self.sessions if session.captures]

    def _open(self, model, options, providers, enable_fallback):
        assert not enable_fallback
        options.intra_op_num_threads = 1
        if providers == [CPU]:
            return _Real(model, options, providers=[CPU])
        session = _Session(self, model, options, dict(providers[:-1]))
        probe = session.get_modelmeta().graph_name == "probe"
        outcome = self.outcomes.get("probe" if probe else providers[0][0])
        if outcome == "drops":
            session.options = {}
        elif outcome:
            raise RuntimeError(outcome)
        if not probe:
            self.sessions.append(session)
        return session


class _Session(_Real):
    def __init__(self, machine, model, options, chosen):
        super().__init__(model, options, providers=[CPU])
        self.machine, self.options = machine, chosen
        switches = {"enable_cuda_graph", "trt_cuda_graph_enable"}
        self.captures = bool(switches & next(iter(chosen.values())).keys())
        self.runs = []  # the address and shape of each input and output that was bound
        self.threads = set()
        proto = onnx.load_from_string(model if isinstance(model, bytes) else model.read_bytes())
        self.operators = {node.op_type for node in proto.graph.node}

    def get_providers(self):
        return [*self.options, CPU]

    def get_provider_graph_assignment_info(self):
        def part(provider, names):
            nodes = [SimpleNamespace(name=name, op_type="Op") for name in names]
            return SimpleNamespace(ep_name=provider, get_nodes=lambda: nodes)

        return [part(*pair) for pair in self.machine.left.items()]

    def io_binding(self):
        return _Binding(self)

    def run(self, names, feed):
        assert not self.captures
        self.machine.before_run(self)
        return super().run(names, feed)

    def run_with_iobinding(self, binding):
        self.machine.before_run(self)
        self.runs.append({k: (v.data_ptr(), v.shape()) for k, v in binding.values.items()})
        self.threads.add(threading.current_thread())
        if self.captures:  # a real graph would silently use what it captured
            if failure := self.machine.outcomes.get("graph"):
                raise RuntimeError(failure)
            assert len(self.runs[0]) == len(self.get_inputs()) + len(self.get_outputs())
            assert self.runs[-1] == self.runs[0]
            assert len(self.threads) == 1
        super().run_with_iobinding(binding)


class _Binding(ort.IOBinding):
    def __init__(self, session):
        super().__init__(session)
        self.values = {}

    def bind_ortvalue_input(self, name, value):
        self.values[name] = value
        super().bind_ortvalue_input(name, value)

    def bind_ortvalue_output(self, name, value):
        self.values[name] = value
        super().bind_ortvalue_output(name, value)

    def copy_outputs_to_cpu(self):
        """From a GPU these are always copies."""
        return [array.copy() for array in super().copy_outputs_to_cpu()]
