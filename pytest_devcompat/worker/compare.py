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


def statistics(sample: Any) -> Any:
    """Of the results of two calls of a random op: 65 quantiles, the mean, and two correlations."""
    flat = sample.astype("float64").ravel()
    quantiles = np.sort(flat)[np.linspace(0, flat.size - 1, 65).round().astype(int)]
    with np.errstate(all="ignore"):
        scores = (flat - flat.mean()) / flat.std()
    first, second = np.split(scores, 2)
    return np.append(quantiles, [flat.mean(), (scores[1:] * scores[:-1]).mean(), (first * second).mean()])


def has_dtype(observed: str, allowed: Any) -> bool:
    return observed in allowed or ("integer" in allowed and "int" in observed)
