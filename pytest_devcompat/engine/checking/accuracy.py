"""Judges the numbers in a result against the reference's error bound."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_devcompat.engine.checking.outcome import Outcome, OwnFault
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
from pytest_devcompat.ops.sampled import QUANTILES, Sampled
from pytest_devcompat.worker.compare import mismatches, statistics

SAFETY = 4
"""A kernel may order and fuse its arithmetic otherwise than the reference does."""
COARSER = {"float64": ("float32", "float16", "bfloat16"), "float32": ("float16", "bfloat16")}
FEW_ROUNDINGS = 32
"""Of a value's own size, which is an eighth of it in bfloat16. A running bound that stays below this is left alone."""
BIAS_SAMPLES = 6
LARGE_RESULT = 1024
"""Values that are not zero."""
HALF_PRECISION_EXCESS = 30
"""An error of this many bounds is more than a sloppy float32 function makes."""


def tolerance(expected: Bounded, dtype: NumberFormat, safety: float = SAFETY) -> Array:
    chance = expected.slack if isinstance(expected, Sampled) else 0
    if isinstance(dtype, IntegerFormat):
        # Frameworks differ in what an overflow gives: it may wrap, saturate or move to a wider dtype.
        overflows = (expected.value < dtype.lowest) | (expected.value >= dtype.largest + 1)
        is_open = overflows | (expected.error >= ANY_FINITE)
        if (~is_open & (np.abs(expected.value) >= LARGEST_EXACT_INTEGER)).any():
            raise OwnFault("the reference computes in float64, and cannot judge integers past 2**53")
        return np.where(is_open, np.inf, 0.0) + chance
    with np.errstate(all="ignore"):
        bound = _rounding(expected, dtype, safety) + safety * _flushed(expected, dtype) + chance
    bound = np.where(np.isfinite(expected.value), bound, 0.0)
    if np.isnan(bound).any():
        raise OwnFault("the reference has no error bound for a finite value")
    return bound


def _rounding(expected: Bounded, dtype: FloatFormat, safety: float) -> Array:
    single = FORMATS["float32"].roundoff
    roundoff: Array | float = dtype.roundoff
    if expected.whole:
        # Small integers are exact in any dtype. Float32's roundoff is left for kernels that work by transforms.
        exact = expected.error <= 2.0**dtype.significand_bits
        roundoff = np.where(exact, min(dtype.roundoff, single), dtype.roundoff)
    running = safety * roundoff * expected.error
    if dtype.name not in HALVES:
        return running
    # A kernel may also keep its sums in float32, and add to them one by one.
    likely = SAFETY * (dtype.roundoff * np.sqrt(expected.variance) + single * expected.error)
    likely = np.maximum(likely, FEW_ROUNDINGS * dtype.roundoff * np.abs(expected.value))
    return np.where(likely < running, likely, running)


def _flushed(expected: Bounded, dtype: FloatFormat) -> Array:
    """Devices flush subnormal numbers to zero. That excuses single values, and not the whole of a large result."""
    allowed = dtype.smallest_normal
    sizes = np.abs(expected.value)
    if np.count_nonzero(sizes) >= LARGE_RESULT:
        largest = np.max(sizes, initial=0, where=np.isfinite(sizes))
        allowed = min(allowed, max(largest / (4 * SAFETY), dtype.smallest_subnormal))
    return allowed * (expected.error > 0)


def judge_values(name: str, observed: Array, expected: Bounded, dtype: NumberFormat) -> Outcome:
    if observed.dtype.kind == "c":
        return Outcome("wrong", "dtype", f"{name} is complex, expected {dtype.name}")
    # An integer that this cast changes is past 2**53, and then no right answer is near it.
    observed = observed.astype(np.float64)
    if isinstance(expected, Sampled):
        return _judge_sample(name, observed, expected, dtype)
    bound = tolerance(expected, dtype)
    with np.errstate(all="ignore"):
        excess = np.abs(observed - expected.value) / (bound + 1e-300)
    largest_excess = float(excess.max(initial=0))
    if largest_excess <= 1:
        return Outcome(error_over_bound=largest_excess)
    largest_excess = float(np.max(excess, initial=0, where=np.isfinite(excess) & (bound > 0)))
    off = mismatches(observed, expected.value, bound, dtype.largest, expected.may_be_nan)
    if not off.any():
        return Outcome(error_over_bound=largest_excess)
    for coarser in (FORMATS[name] for name in COARSER.get(dtype.name, ())):
        if _right_in(coarser, observed, expected):
            times = f"{largest_excess:.0f}" if 10 <= largest_excess < 1e5 else f"{largest_excess:.2g}"
            message = f"off by {times} times {dtype.name}'s bound, within {coarser.name}'s: "
            message += _worst_element(name, observed, expected, off, excess)
            sample = _relative_errors(observed, expected, off)
            return Outcome("imprecise", "precision", message, coarser.name, largest_excess, sample)
    nonfinite = off & ~(np.isfinite(observed) & np.isfinite(expected.value))
    symptom, shown = ("nonfinite", nonfinite) if nonfinite.any() else ("value", off)
    message = f"{_worst_element(name, observed, expected, shown, excess)} ({off.sum()} of {off.size} elements are off)"
    return Outcome("wrong", symptom, message, error_over_bound=largest_excess)


def _judge_sample(name: str, observed: Array, expected: Sampled, dtype: NumberFormat) -> Outcome:
    found, bound = statistics(observed), tolerance(expected, dtype)
    off = np.flatnonzero(mismatches(found, expected.value, bound, np.inf, False))
    if not off.size:
        return Outcome()
    names = [f"{level:.3g} quantile" for level in np.linspace(0, 1, QUANTILES)]
    names += ["mean", "correlation between neighbours", "correlation between two calls"]
    first = off[0]
    message = f"{name}'s {names[first]} is {found[first]:.9g}, expected {expected.value[first]:.9g} "
    message += f"within {bound[first]:.9g}"
    if dtype.name == "float64" and _right_in(FORMATS["float32"], found, expected):
        return Outcome("imprecise", "precision", f"off in float64, within float32's: {message}", "float32")
    return Outcome("wrong", "distribution", message)


def bias(relative_errors: Sequence[float]) -> float | None:
    """The factor that these errors share, less 1. Lost precision scatters; a wrong constant does not."""
    if len(relative_errors) < BIAS_SAMPLES:
        return None
    middle = float(np.median(relative_errors))
    close = np.abs(np.array(relative_errors) - middle) <= 0.1 * abs(middle)
    return middle if close.mean() >= 0.75 else None


def _right_in(coarser: FloatFormat, observed: Array, expected: Bounded) -> bool:
    """A half-precision bound is so wide that it would excuse real faults, so there it gets no safety factor."""
    if coarser.name == "bfloat16":
        # It has to bear the marks of bfloat16. Zeros are the same in every dtype.
        is_rounded = np.array_equal(coarser.round(observed), observed, equal_nan=True)
        if not (is_rounded and observed.any()):
            return False
    bound = tolerance(expected, coarser, SAFETY if coarser.name == "float32" else 1)
    return not mismatches(observed, expected.value, bound, np.inf, expected.may_be_nan).any()


def _relative_errors(observed: Array, expected: Bounded, off: Array) -> tuple[float, ...]:
    """Of the largest distinct values: copies of one value round alike, and would look like a bias."""
    wanted, got = np.asarray(expected.value)[off], observed[off]
    places = np.unique(np.abs(wanted), return_index=True)[1][-BIAS_SAMPLES:]
    return tuple(float(got[place] / wanted[place] - 1) for place in places if wanted[place])


def _worst_element(name: str, observed: Array, expected: Bounded, off: Array, excess: Array) -> str:
    place = np.unravel_index(np.where(off, np.nan_to_num(excess, nan=np.inf), -1).argmax(), off.shape)
    index = str([int(i) for i in place]) if place else ""
    return f"{name}{index} is {observed[place]:.9g}, expected {np.asarray(expected.value)[place]:.9g}"
