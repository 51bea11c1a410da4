"""Judges the numbers in a result against the reference's error bound."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded
from pytest_devcompat.ops.dtypes import FORMATS, Array, FloatFormat, IntegerFormat, NumberFormat
from pytest_devcompat.ops.sampled import QUANTILES, Sampled
from pytest_devcompat.probing.outcome import Outcome, OwnFault
from pytest_devcompat.worker.compare import mismatches, statistics

SAFETY = 4
"""A kernel may order and fuse its arithmetic otherwise than the reference does."""
COARSER = {"float64": ("float32", "float16", "bfloat16"), "float32": ("float16", "bfloat16")}
BIAS_SAMPLES = 6
HALF_PRECISION_EXCESS = 30
"""An error of this many bounds is more than a sloppy float32 function makes."""


def tolerance(expected: Bounded, dtype: NumberFormat) -> Array:
    chance = expected.slack if isinstance(expected, Sampled) else 0
    if isinstance(dtype, IntegerFormat):
        # Frameworks differ in what an overflow gives: it may wrap, saturate or move to a wider dtype.
        overflows = (expected.value < dtype.lowest) | (expected.value > dtype.largest)
        return np.where(overflows | (expected.error >= ANY_FINITE), np.inf, 0.0) + chance
    roundoff: Array | float = dtype.roundoff
    if expected.whole:
        # Small integers are exact in any dtype. Float32's roundoff is left for kernels that work by transforms.
        exact = expected.error <= 2.0**dtype.significand_bits
        roundoff = np.where(exact, min(dtype.roundoff, FORMATS["float32"].roundoff), dtype.roundoff)
    with np.errstate(all="ignore"):
        # Devices flush subnormal numbers to zero.
        bound = SAFETY * (roundoff * expected.error + dtype.smallest_normal * (expected.error > 0)) + chance
    bound = np.where(np.isfinite(expected.value), bound, 0.0)
    if np.isnan(bound).any():
        raise OwnFault("the reference has no error bound for a finite value")
    return bound


def judge_values(name: str, observed: Array, expected: Bounded, dtype: NumberFormat) -> Outcome:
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
    if coarser.name == "bfloat16" and not np.array_equal(coarser.round(observed), observed, equal_nan=True):
        return False
    bound = tolerance(expected, coarser) / (1 if coarser.name == "float32" else SAFETY)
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
