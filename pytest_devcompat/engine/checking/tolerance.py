"""How far a result may be from the reference. `docs/probes.md` gives the reasons for these rules."""

from __future__ import annotations

import numpy as np

from pytest_devcompat.engine.checking.outcome import OwnFault
from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded
from pytest_devcompat.ops.dtypes import (
    FORMATS,
    HALVES,
    LARGEST_EXACT_INTEGER,
    Array,
    FloatFormat,
    IntegerFormat,
    NumberFormat,
)
from pytest_devcompat.ops.sampled import Sampled

SAFETY = 4
"""The reference's bound is multiplied by this, because a kernel may order and fuse its arithmetic differently."""
FEW_ROUNDINGS = 32
"""In half precision, a bound of up to this many roundings of the value is kept. In bfloat16 that is an eighth."""
LARGE_RESULT = 1024
"""A result with this many values that are not zero must not be flushed to zero as a whole."""


def tolerance(expected: Bounded, dtype: NumberFormat, safety: float = SAFETY) -> Array:
    """The largest allowed difference for each element. An infinite one admits any value."""
    by_chance = expected.slack if isinstance(expected, Sampled) else 0
    if isinstance(dtype, IntegerFormat):
        return _integer_tolerance(expected, dtype) + by_chance
    with np.errstate(all="ignore"):
        bound = _rounding(expected, dtype, safety) + safety * _flushing(expected, dtype) + by_chance
    bound = np.where(np.isfinite(expected.value), bound, 0.0)
    if np.isnan(bound).any():
        raise OwnFault("the reference has no error bound for a finite value")
    return bound


def _integer_tolerance(expected: Bounded, dtype: IntegerFormat) -> Array:
    # Frameworks differ in what an overflow gives: it may wrap, saturate or move to a wider dtype.
    overflows = (expected.value < dtype.lowest) | (expected.value >= dtype.largest + 1)
    is_open = overflows | (expected.error >= ANY_FINITE)
    is_inexact = np.abs(expected.value) >= LARGEST_EXACT_INTEGER
    if (is_inexact & ~is_open).any():
        raise OwnFault("the reference computes in float64, and cannot judge integers past 2**53")
    return np.where(is_open, np.inf, 0.0)


def _rounding(expected: Bounded, dtype: FloatFormat, safety: float) -> Array:
    float32_roundoff = FORMATS["float32"].roundoff
    roundoff: Array | float = dtype.roundoff
    if expected.whole and dtype.roundoff > float32_roundoff:
        # Small integers are exact in any dtype. The roundoff of float32 remains for kernels that work by transforms.
        is_exact = expected.error <= 2.0**dtype.significand_bits
        roundoff = np.where(is_exact, float32_roundoff, dtype.roundoff)
    worst_case = safety * roundoff * expected.error
    if dtype.name not in HALVES:
        return worst_case
    # In half precision the worst case would soon admit a result of zeros, so roundings count as independent there.
    # The second term is for a kernel that keeps its sums in float32 and adds to them one by one.
    likely = SAFETY * (dtype.roundoff * np.sqrt(expected.variance) + float32_roundoff * expected.error)
    likely = np.maximum(likely, FEW_ROUNDINGS * dtype.roundoff * np.abs(expected.value))
    return np.where(likely < worst_case, likely, worst_case)


def _flushing(expected: Bounded, dtype: FloatFormat) -> Array:
    """Devices flush subnormal numbers to zero. That excuses single values, but not the whole of a large result."""
    allowed = dtype.smallest_normal
    if np.count_nonzero(expected.value) >= LARGE_RESULT:
        sizes = np.abs(expected.value)
        largest = np.max(sizes, initial=0, where=np.isfinite(sizes))
        allowed = min(allowed, max(largest / (4 * SAFETY), dtype.smallest_subnormal))
    return np.where(expected.error > 0, allowed, 0.0)
