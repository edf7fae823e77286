"""How far apart two computations of one tensor are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4  # of the largest value in the tensor


def difference(expected: NDArray[Any], found: NDArray[Any], least: float = 1e-3) -> float:
    """Relative to the largest expected value, or to `least` if that is more.

    Both sides may hold an infinity or a NaN, as a logarithm of noise does, but not one side.
    """
    finite = np.isfinite(expected)
    if expected.shape != found.shape or not np.array_equal(finite, np.isfinite(found)):
        return np.inf
    expected, found = expected[finite].astype(np.float64), found[finite]
    return float(np.abs(expected - found).max(initial=0) / np.abs(expected).max(initial=least))
