"""The one comparison of a result with its reference. It is copied into every script."""

from __future__ import annotations

from typing import Any

import numpy as np


def mismatches(observed: Any, expected: Any, tolerance: Any, largest: float, may_be_nan: bool) -> Any:
    """Where the result is off. An infinite tolerance admits anything, and `largest` is where the dtype overflows."""
    with np.errstate(all="ignore"):
        is_close = (np.abs(observed - expected) <= tolerance) | np.isinf(tolerance)
        # In the common case every element is close, and the rules for NaN and infinity need not be applied.
        if is_close.all():
            return ~is_close
        is_same_infinity = observed == expected
        is_due_nan = np.isnan(observed) & (np.isnan(expected) | may_be_nan)
        may_overflow = np.isfinite(expected) & (np.sign(observed) * expected + tolerance > largest)
    return ~(is_close | is_same_infinity | is_due_nan | (np.isinf(observed) & may_overflow))


def statistics(sample: Any) -> Any:
    """Describes the results of two calls of a random op by 65 quantiles, the mean and two correlations."""
    values = sample.astype("float64").ravel()
    places = np.linspace(0, values.size - 1, 65).round().astype(int)
    quantiles = np.sort(values)[places]
    with np.errstate(all="ignore"):
        scores = (values - values.mean()) / values.std()
    first_call, second_call = np.split(scores, 2)
    between_neighbours = (scores[1:] * scores[:-1]).mean()
    between_calls = (first_call * second_call).mean()
    return np.append(quantiles, [values.mean(), between_neighbours, between_calls])


def is_same(first: Any, second: Any) -> bool:
    """Whether two arrays hold exactly the same. Older releases of NumPy cannot be told that NaN equals NaN."""
    if first.shape != second.shape:
        return False
    is_equal = first == second
    return bool(is_equal.all() or (is_equal | (np.isnan(first) & np.isnan(second))).all())


def as_pairs(array: Any) -> Any:
    """Gives complex numbers a last axis that holds their real and imaginary parts."""
    return np.stack([np.real(array), np.imag(array)], -1)


def has_dtype(observed: str, allowed: Any) -> bool:
    return observed in allowed or ("integer" in allowed and "int" in observed)
