"""Elementary functions, which take a Bounded or an array, and what else several references share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import ANY_FINITE, TRANSCENDENTAL_ROUNDINGS, Bounded, select
from pytest_devcompat.ops.dtypes import Array

NEAR = 2.0**-6
"""In units of a value's error: how far the coarsest dtype may move it."""

Function = Callable[[Any], Any]


def smooth(value: Function, slope: Function, absolute_error: float = 0) -> Function:
    """A function with this derivative, which is written with arithmetic and with other such functions."""

    def function(x: Any) -> Any:
        if not isinstance(x, Bounded):
            return value(x)
        result = value(x.value)
        steepness = np.where(x.error == 0, 0.0, np.abs(slope(x.value)))
        error = steepness * x.error + TRANSCENDENTAL_ROUNDINGS * np.abs(result) + absolute_error
        variance = steepness**2 * x.variance + TRANSCENDENTAL_ROUNDINGS * result**2 + absolute_error**2
        return Bounded(result, error, False, [(x, lambda g: g * slope(x))], variance)

    return function


def _erf(x: Array) -> Array:
    return np.reshape([math.erf(value) for value in np.ravel(x).tolist()], np.shape(x))


exp: Function = smooth(np.exp, lambda x: exp(x), absolute_error=1e-300)  # so that a subnormal number may stand for 0
log: Function = smooth(np.log, lambda x: 1 / x)
sqrt: Function = smooth(np.sqrt, lambda x: 0.5 / sqrt(x))
expm1: Function = smooth(np.expm1, lambda x: expm1(x) + 1)
log1p = smooth(np.log1p, lambda x: 1 / (1 + x))
sin: Function = smooth(np.sin, lambda x: cos(x))
cos: Function = smooth(np.cos, lambda x: -sin(x))
tan: Function = smooth(np.tan, lambda x: 1 + square(tan(x)))
asin = smooth(np.arcsin, lambda x: 1 / sqrt(1 - x * x))
acos = smooth(np.arccos, lambda x: -1 / sqrt(1 - x * x))
atan = smooth(np.arctan, lambda x: 1 / (1 + x * x))
sinh: Function = smooth(np.sinh, lambda x: cosh(x))
cosh: Function = smooth(np.cosh, lambda x: sinh(x))
asinh = smooth(np.arcsinh, lambda x: 1 / sqrt(x * x + 1))
acosh = smooth(np.arccosh, lambda x: 1 / sqrt(x * x - 1))
atanh = smooth(np.arctanh, lambda x: 1 / (1 - x * x))
# Kernels compute these three from one another or from exp, and so are right only in absolute terms.
erf = smooth(_erf, lambda x: 2 / math.sqrt(math.pi) * exp(-x * x), absolute_error=1)
tanh: Function = smooth(np.tanh, lambda x: 1 - square(tanh(x)), absolute_error=1)
sigmoid: Function = smooth(lambda x: 1 / (1 + np.exp(-x)), lambda x: _logistic_slope(sigmoid(x)), absolute_error=1)
softplus = smooth(lambda x: np.logaddexp(0, x), lambda x: sigmoid(x), absolute_error=1)


def _logistic_slope(probability: Any) -> Any:
    return probability * (1 - probability)


def square(x: Any) -> Any:
    return x * x


def power(x: Bounded, exponent: float) -> Bounded:
    """Kernels may go through a logarithm, whose error the exponential magnifies."""
    if exponent == 0:
        return Bounded.constant(np.ones(x.shape))
    value = x.value**exponent
    size = np.where(value == 0, 0.0, np.abs(value) * (TRANSCENDENTAL_ROUNDINGS + np.abs(np.log(np.abs(value)))))
    steepness = np.where(x.error == 0, 0.0, np.abs(exponent * x.value ** (exponent - 1)))
    parents = [(x, lambda g: g * (exponent * power(x, exponent - 1)))]
    return Bounded(value, steepness * x.error + size, False, parents, steepness**2 * x.variance + size**2)


def near(x: Bounded, point: float) -> Array:
    return np.asarray(np.abs(x.value - point) <= NEAR * x.error)


def kinked(x: Bounded, *points: float) -> Bounded:
    """For a function with a corner at these points: its gradient there is the kernel's choice."""
    for point in points:
        x = x.with_open_gradient(near(x, point))
    return x


def bent(x: Bounded, point: float) -> Bounded:
    """For a function whose slope has a corner at this point: its second gradient there is the kernel's choice."""
    return Bounded(x.value, x.error, x.whole, [(x, lambda g: g + kinked(x, point) * 0)], x.variance)


def absolute(x: Bounded) -> Bounded:
    x = kinked(x, 0)
    return select(x.value < 0, -x, x)


def clamp(x: Bounded, low: float = -math.inf, high: float = math.inf) -> Bounded:
    corners = [bound for bound in (low, high) if math.isfinite(bound)]
    # A value that was rounded across a bound keeps its error.
    unsure = sum(np.where(near(x, corner), x.error, 0.0) for corner in corners)
    unsure_variance = np.where(unsure, x.variance, 0.0)
    x = kinked(x, *corners)
    return select((x.value < low) | (x.value > high), np.clip(x.value, low, high), x).allowing(unsure, unsure_variance)


def relu(x: Bounded) -> Bounded:
    return clamp(x, low=0)


def variance(x: Bounded, axis: int | tuple[int, ...] | None) -> Bounded:
    """The biased one, with its axes kept. Many kernels take the square of the mean from the mean of the squares."""
    centred = square(x - x.mean(axis, keepdims=True)).mean(axis, keepdims=True)
    if not x.value.size:
        return centred
    squares = square(x).mean(axis, keepdims=True)
    return centred.allowing(squares.error, squares.variance)


def extreme(x: Bounded, axis: int, largest: bool) -> tuple[Bounded, Bounded]:
    """The value and its index, with the axis kept. Of tied elements, any may be named and take the gradient."""
    index = (np.argmax if largest else np.argmin)(x.value, axis, keepdims=True)
    winners = x.value == np.take_along_axis(x.value, index, axis)
    tied = winners.sum(axis, keepdims=True) > 1
    value = x.with_open_gradient(winners & tied).take(np.take_along_axis(x.positions(), index, axis))
    return value, Bounded.constant(index).allowing(ANY_FINITE * tied)


def reduced(losses: Bounded, reduction: str) -> Bounded:
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()
