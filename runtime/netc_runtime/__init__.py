"""Runs the ONNX files that netc writes. It imports neither netc nor torch."""

import importlib
from typing import TYPE_CHECKING, Any

from . import privacy  # noqa: F401  (before anything imports ONNX Runtime)
from .data import Error, Source

if TYPE_CHECKING:
    from .evaluation import Evaluation, evaluate
    from .model import Model, load
    from .predictions import Predictions

__all__ = ["Error", "Evaluation", "Model", "Predictions", "Source", "evaluate", "load"]

# Each is imported on first use: building and exporting read data, and need no ONNX Runtime.
_HOMES = {
    "Evaluation": "evaluation",
    "Model": "model",
    "Predictions": "predictions",
    "evaluate": "evaluation",
    "load": "model",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netc_runtime' has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
