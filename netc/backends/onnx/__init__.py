"""Writes ONNX straight from the typed graph, with no tracing."""

from .graph import OnnxModel, build_model
from .saving import remove_stale_data, save_model

__all__ = ["OnnxModel", "build_model", "remove_stale_data", "save_model"]
