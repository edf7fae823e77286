"""Whether the CUDA and TensorRT providers work on this machine, and the options that they get."""

import contextlib
import ctypes
import importlib.metadata
import os
import sys
import threading
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from ..data.files import cache_folder
from ..outline import Outline
from ..pieces import most_rows
from ..sessions import CPU, Recipe, Settings, first_line, is_out_of_memory
from .gate import GATE

CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
CUDA_OPTIONS = {
    "use_tf32": "0",  # on by default, and its ten-bit mantissa breaks the match with training
    "cudnn_conv_algo_search": "HEURISTIC",  # the value `DEFAULT` is the slow one
}
Provider = tuple[str, dict[str, str]]
_PRELOADING = threading.Lock()  # two redirections that cross would never put stdout back


def _installed(distribution: str) -> bool:
    return any(importlib.metadata.distributions(name=distribution))


def load_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def missing_gpu(number: int = 0) -> str | None:
    """Why this machine has no such GPU to offer, if it has none."""
    if (driver := load_driver()) is None:
        return "no NVIDIA driver is installed"
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return "the NVIDIA driver shows no GPU"
    if number >= count.value:
        return f"there is no GPU {number}: the NVIDIA driver shows {count.value}, numbered from 0"
    return None


def wheel_clash() -> str | None:
    if _installed("onnxruntime") and _installed("onnxruntime-gpu"):
        return (
            "onnxruntime and onnxruntime-gpu are both installed and overwrite each other; run "
            "`pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu`"
        )
    return None


def create(recipe: Recipe, providers: list[Provider]) -> Any:
    native = recipe.create([*providers, CPU])
    # A provider that cannot start is only logged and left out, even with the fall-back turned off.
    if providers[0][0] not in native.get_providers():
        raise RuntimeError("ONNX Runtime could not start it")
    return native


def _probe(number: int) -> None:
    """Run one convolution: cuDNN is loaded only when the first one runs."""
    from onnx import parser

    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> probe (float[1,1,2,2] x) => (float[1,1,1,1] y)'
        " { y = Conv(x, x) }"
    )
    recipe = Recipe(model.SerializeToString(), Settings(threads=1), Path())
    native = create(recipe, [(CUDA, CUDA_OPTIONS | {"device_id": str(number)})])
    native.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})


def cuda_obstacle(number: int = 0) -> str | None:
    """Why the CUDA provider cannot run here, if it cannot."""
    if obstacle := wheel_clash() or missing_gpu(number):
        return obstacle
    try:
        with _PRELOADING, contextlib.redirect_stdout(sys.stderr):  # it prints its notices to stdout
            ort.preload_dlls()  # first, as it registers a provider that is packaged as a plug-in
        if CUDA not in ort.get_available_providers():
            return "this build of ONNX Runtime has no CUDA provider; install onnxruntime-gpu"
        with GATE.shared():
            _probe(number)
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        if is_out_of_memory(error):
            return f"GPU {number} is out of memory; `nvidia-smi` shows what holds it"
        return (
            f"the CUDA provider failed ({first_line(error)}); netc's `cuda` extra installs the "
            "CUDA and cuDNN libraries that it needs"
        )
    return None


def _tensorrt_version() -> int | None:
    with contextlib.suppress(ImportError):
        importlib.import_module("tensorrt_libs")  # pip's copy, which this puts within reach
    try:
        library = ctypes.CDLL("nvinfer_10.dll" if sys.platform == "win32" else "libnvinfer.so.10")
    except OSError:
        return None
    return int(library.getInferLibVersion())


def _tensorrt_uses_tf32() -> bool:
    return os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"


def tensorrt_obstacle(settings: Settings) -> str | None:
    if TENSORRT not in ort.get_available_providers():
        return "this build of ONNX Runtime has no TensorRT provider"
    if _tensorrt_version() is None:
        return "TensorRT 10 is not installed"
    if settings.tf32 is False and _tensorrt_uses_tf32():
        return "TF32 must be off, which for TensorRT takes NVIDIA_TF32_OVERRIDE=0"
    return None


def cuda_provider(outline: Outline, settings: Settings, number: int) -> Provider:
    tf32 = outline.form.target == "cuda" if settings.tf32 is None else settings.tf32
    # Tensor cores work on NHWC, and cuDNN's plain float32 kernels on NCHW.
    nhwc = (tf32 or outline.form.precision == "fp16") if settings.nhwc is None else settings.nhwc
    chosen = {"device_id": number, "use_tf32": tf32, "prefer_nhwc": nhwc}
    return CUDA, CUDA_OPTIONS | {key: str(int(value)) for key, value in chosen.items()}


def has_batch_range(outline: Outline) -> bool:
    """Whether one TensorRT engine can serve every call. Others are rebuilt as new sizes come."""
    return outline.by_rows and not outline.free_axes


def tensorrt_provider(outline: Outline, number: int) -> Provider:
    """`trt_fp16_enable` stays off: each layer then keeps the type that the file gives it."""
    # ONNX Runtime names an engine after the file and its nodes, so new weights would get the old.
    versions = f"{ort.__version__}-{_tensorrt_version()}{'-tf32' * _tensorrt_uses_tf32()}"
    folder = cache_folder() / "tensorrt" / f"{outline.digest()[:32]}-{versions}"
    folder.mkdir(parents=True, exist_ok=True)
    options = {
        "device_id": str(number),
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(folder),
    }
    if has_batch_range(outline):
        most = most_rows(outline.row_bytes)
        for bound, rows in (("min", 1), ("opt", most), ("max", most)):
            options[f"trt_profile_{bound}_shapes"] = ",".join(
                f"{name}:{'x'.join(map(str, [rows, *shape[1:]]))}"
                for name, shape in outline.shapes.items()
            )
    return TENSORRT, options


def capturing(providers: list[Provider]) -> list[Provider]:
    """The same providers, for a session that captures its first run as a CUDA graph."""
    (name, options), *rest = providers
    switch = {"trt_cuda_graph_enable": "True"} if name == TENSORRT else {"enable_cuda_graph": "1"}
    return [(name, options | switch), *rest]
