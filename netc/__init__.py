"""netc, a network compiler: YAML in; checked shapes, PyTorch training code and ONNX out."""

import importlib
from typing import TYPE_CHECKING, Any

from .diagnostics import Diagnostic, Error

if TYPE_CHECKING:
    from .api.building import build
    from .api.checking import check
    from .api.drawing import draw
    from .api.exporting import export
    from .api.inference import bench, evaluate, nearest, run, run_tensors, stream
    from .api.inspecting import inspect
    from .api.training import train
    from .api.verifying import verify

__all__ = [
    "Diagnostic",
    "Error",
    "bench",
    "build",
    "check",
    "draw",
    "evaluate",
    "export",
    "inspect",
    "nearest",
    "run",
    "run_tensors",
    "stream",
    "train",
    "verify",
]

# Each is imported on first use: `check` needs neither NumPy nor ONNX, and only some need torch.
_HOMES = {
    "bench": "inference",
    "build": "building",
    "check": "checking",
    "draw": "drawing",
    "evaluate": "inference",
    "export": "exporting",
    "inspect": "inspecting",
    "nearest": "inference",
    "run": "inference",
    "run_tensors": "inference",
    "stream": "inference",
    "train": "training",
    "verify": "verifying",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"netc.api.{_HOMES[name]}"), name)
