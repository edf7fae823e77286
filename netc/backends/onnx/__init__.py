"""Writes ONNX straight from the typed graph, with no tracing."""

from .decoder import build_decoder
from .framing import add_framing
from .graph import OnnxModel, build_model
from .saving import save_model

__all__ = ["OnnxModel", "add_framing", "build_decoder", "build_model", "save_model"]
