"""From an ONNX model to a spec and its weights."""

from .checking import largest_difference
from .converting import check_runnable, convert
from .inputs import Picture, read_inputs
from .reading import read_source
from .writing import Spec

__all__ = [
    "Picture",
    "Spec",
    "check_runnable",
    "convert",
    "largest_difference",
    "read_inputs",
    "read_source",
]
