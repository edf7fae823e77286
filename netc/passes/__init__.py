"""Plain functions over graphs."""

from .analysis import free_minimums, function_hash, multiply_adds, parameter_count, weights_of
from .inline import inline

__all__ = [
    "free_minimums",
    "function_hash",
    "inline",
    "multiply_adds",
    "parameter_count",
    "weights_of",
]
