"""Runs the ONNX files that netc writes. It imports neither netc nor torch."""

from . import privacy  # noqa: F401  (before anything imports ONNX Runtime)
from .data import Error, Source
from .evaluation import Evaluation, evaluate
from .model import Model, load
from .predictions import Predictions

__all__ = ["Error", "Evaluation", "Model", "Predictions", "Source", "evaluate", "load"]
