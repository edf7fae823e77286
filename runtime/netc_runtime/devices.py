"""Opening an ONNX Runtime session on the device asked for, with no silent fall-back."""

import contextlib
import ctypes
import importlib.metadata
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from .data import Arrays, Error, listing
from .placement import CPU, nodes_on_cpu

CUDA = "CUDAExecutionProvider"
CUDA_OPTIONS = {
    "use_tf32": "0",  # on by default, and its ten-bit mantissa breaks the match with training
    "cudnn_conv_algo_search": "HEURISTIC",
}
_DTYPES = {"float": "float32", "double": "float64"}


def dtype_of(argument: Any) -> np.dtype[Any]:
    name = argument.type.removeprefix("tensor(").removesuffix(")")
    if not re.fullmatch(r"bool|double|float(16)?|u?int(8|16|32|64)", name):
        message = f"the input `{argument.name}` is a {argument.type}, which netc cannot feed"
        raise Error("bad-model", message)
    return np.dtype(_DTYPES.get(name, name))


@dataclass(frozen=True)
class Settings:
    threads: int | None = None  # for one run on the CPU; by default one for each core
    profile: str | os.PathLike[str] | None = None  # how the profiler's file name starts
    folder: Path | None = None  # where a model that is given as bytes keeps its external weights

    def __post_init__(self) -> None:
        if self.threads is not None and not (isinstance(self.threads, int) and self.threads > 0):
            raise Error("bad-input", f"`threads` must be 1 or more, not {self.threads!r}")


@dataclass(frozen=True)
class Session:
    native: Any  # the onnxruntime.InferenceSession
    device: str
    reason: str  # why it is on this device

    def run(self, arrays: Arrays) -> Arrays:
        # A binding for each call: sessions may be shared between threads, and bindings may not.
        binding = self.native.io_binding()
        values = {
            # A bound pointer has no strides, so the array must be laid out as its shape says.
            name: ort.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
            for name, array in arrays.items()
        }
        # Binding copies each to the device that reads it, which for a Loop's limit is the CPU.
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)  # `bind_cpu_input` refuses optional inputs
        names = [output.name for output in self.native.get_outputs()]
        for name in names:
            binding.bind_output(name, self.device)
        self.native.run_with_iobinding(binding)
        return dict(zip(names, binding.copy_outputs_to_cpu(), strict=True))


def _installed(distribution: str) -> bool:
    return any(importlib.metadata.distributions(name=distribution))


def _missing_gpu() -> str | None:
    """Why this machine has no GPU to offer, if it has none."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return "the NVIDIA driver shows no GPU"
    return None


def _wheel_clash() -> str | None:
    if _installed("onnxruntime") and _installed("onnxruntime-gpu"):
        return (
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other; run "
            "`pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu`"
        )
    return None


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def _create(model: Path | bytes, providers: list[Any], settings: Settings) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = settings.threads or 0
    if settings.profile:
        options.enable_profiling = True
        options.profile_file_prefix = os.fspath(settings.profile)
    if settings.folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(settings.folder))
    options.log_severity_level = 4  # failures come back as exceptions, and are reported once
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    # Threads that spin between runs would take the cores from those that decode the next batch.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return ort.InferenceSession(model, options, providers=providers, enable_fallback=0)


def _create_on_cuda(model: Path | bytes, settings: Settings) -> Any:
    native = _create(model, [(CUDA, CUDA_OPTIONS), CPU], settings)
    # A provider that cannot start is only logged and left out, even with the fall-back turned off.
    if CUDA not in native.get_providers():
        raise RuntimeError("ONNX Runtime could not start it")
    return native


def _probe() -> None:
    """Run one convolution: cuDNN is loaded only when the first one runs."""
    from onnx import parser

    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> probe (float[1,1,2,2] x) => (float[1,1,1,1] y)'
        " { y = Conv(x, x) }"
    )
    native = _create_on_cuda(model.SerializeToString(), Settings())
    Session(native, "cuda", "").run({"x": np.ones((1, 1, 2, 2), np.float32)})


def cuda_obstacle() -> str | None:
    """Why the CUDA provider cannot run here, if it cannot."""
    if obstacle := _wheel_clash() or _missing_gpu():
        return obstacle
    try:
        with contextlib.redirect_stdout(sys.stderr):  # it prints its notices to stdout
            ort.preload_dlls()  # first, as it registers a provider that is packaged as a plug-in
            if CUDA not in ort.get_available_providers():
                return "this build of ONNX Runtime has no CUDA provider; install onnxruntime-gpu"
            _probe()
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        return (
            f"the CUDA provider failed ({first_line(error)}); netc's `cuda` extra installs the "
            "CUDA and cuDNN libraries that it needs"
        )
    return None


def _load_on_cpu(model: Path | bytes, settings: Settings) -> Any:
    try:
        return _create(model, [CPU], settings)
    except Exception as error:
        name = model if isinstance(model, Path) else "the model"
        raise Error("bad-model", f"cannot load {name}: {first_line(error)}") from None


def _refusal(obstacle: str) -> Error:
    return Error("device", f"cannot run on CUDA: {obstacle}", "--device cpu runs on the CPU")


def open_session(
    model: Path | bytes, device: str, folder: Path | None = None, **keywords: Any
) -> Session:
    settings = Settings(folder=folder, **keywords)
    if device not in ("auto", "cuda", "cpu"):
        raise Error("device", f"`{device}` is not a device", "choose auto, cuda or cpu")
    if obstacle := "as asked" if device == "cpu" else cuda_obstacle():
        if device == "cuda":
            raise _refusal(obstacle)
        return Session(_load_on_cpu(model, settings), "cpu", obstacle)
    try:
        native = _create_on_cuda(model, settings)
    except Exception as error:
        native = _load_on_cpu(model, settings)  # if this fails too, the file is at fault
        obstacle = f"the CUDA provider failed on this model ({first_line(error)})"
        if device == "cuda":
            raise _refusal(obstacle) from None
        return Session(native, "cpu", obstacle)
    if strays := nodes_on_cpu(native, model):
        problem = f"the CUDA provider does not run {listing(strays)}"
        if device == "cuda":
            raise Error("device", problem, "--device auto runs those nodes on the CPU")
        return Session(native, "cuda", f"in part on the CPU: {problem}")
    return Session(native, "cuda", "as asked" if device == "cuda" else "a GPU was found")
