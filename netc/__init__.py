"""netc, a network compiler: YAML in; checked shapes, PyTorch training code and ONNX out."""

import importlib
from typing import TYPE_CHECKING, Any

from .diagnostics import Diagnostic, Error

if TYPE_CHECKING:
    from .api.building import build
    from .api.checking import check
    from .api.creating import new
    from .api.diagnosing import doctor
    from .api.drawing import draw
    from .api.editors import schema
    from .api.exporting import export
    from .api.importing import import_model
    from .api.inference import bench, evaluate, nearest, run, run_tensors, stream
    from .api.inspecting import inspect
    from .api.reports import report
    from .api.shipped import shipped
    from .api.sweeping import sweep
    from .api.training import train
    from .api.verifying import verify
    from .api.watching import watch

__all__ = [
    "Diagnostic",
    "Error",
    "bench",
    "build",
    "check",
    "doctor",
    "draw",
    "evaluate",
    "export",
    "import_model",
    "inspect",
    "nearest",
    "new",
    "report",
    "run",
    "run_tensors",
    "schema",
    "shipped",
    "stream",
    "sweep",
    "train",
    "verify",
    "watch",
]

# Each is imported on first use: `check` needs neither NumPy nor ONNX, and only some need torch.
_HOMES = {
    "bench": "inference",
    "build": "building",
    "check": "checking",
    "doctor": "diagnosing",
    "draw": "drawing",
    "evaluate": "inference",
    "export": "exporting",
    "import_model": "importing",
    "inspect": "inspecting",
    "nearest": "inference",
    "new": "creating",
    "report": "reports",
    "run": "inference",
    "run_tensors": "inference",
    "schema": "editors",
    "shipped": "shipped",
    "stream": "inference",
    "sweep": "sweeping",
    "train": "training",
    "verify": "verifying",
    "watch": "watching",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netc' has no attribute {name!r}")
    return getattr(importlib.import_module(f"netc.api.{_HOMES[name]}"), name)
