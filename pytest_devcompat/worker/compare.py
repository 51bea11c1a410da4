"""The one comparison of a result with its reference. Copied into every script."""

from __future__ import annotations

from typing import Any

import numpy as np


def mismatches(observed: Any, expected: Any, tolerance: Any, largest: float, may_be_nan: bool) -> Any:
    """Where the result is off. An infinite tolerance admits anything, and `largest` is where the dtype overflows."""
    with np.errstate(all="ignore"):
        right = (np.abs(observed - expected) <= tolerance) | np.isinf(tolerance)
        right |= (observed == expected) | (np.isnan(observed) & (np.isnan(expected) | may_be_nan))
        right |= np.isinf(observed) & np.isfinite(expected) & (np.sign(observed) * expected + tolerance > largest)
    return ~right
