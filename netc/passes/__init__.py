"""Plain functions over graphs."""

from .analysis import (
    free_maximums,
    free_minimums,
    function_hash,
    multiply_adds,
    parameter_count,
    reached_weights,
    weights_of,
)
from .causality import Leak, compared_in_arithmetic, dependents, find_leak
from .inline import inline

__all__ = [
    "Leak",
    "compared_in_arithmetic",
    "dependents",
    "find_leak",
    "free_maximums",
    "free_minimums",
    "function_hash",
    "inline",
    "multiply_adds",
    "parameter_count",
    "reached_weights",
    "weights_of",
]
