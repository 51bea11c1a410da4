"""Elementary functions with their error bounds and gradients, and other parts that several references share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import TRANSCENDENTAL_ROUNDINGS, Bounded, select
from pytest_devcompat.ops.dtypes import Array

NEAR = 2.0**-6
"""The coarsest dtype may move a value by this share of its `error`. It is four roundoffs of bfloat16."""

Function = Callable[[Any], Any]
"""Takes a Bounded and returns a Bounded, or takes an array and returns an array."""


def smooth(value: Function, slope: Function, absolute_error: float = 0) -> Function:
    """Makes an elementary function from its NumPy form `value` and its derivative `slope`.

    Write `slope` with arithmetic and the functions of this module, so that it can be differentiated in turn.
    `absolute_error` is allowed however small the result is.
    """

    def function(x: Any) -> Any:
        if not isinstance(x, Bounded):
            return value(x)
        result = value(x.value)
        # The slope may be infinite, but an exact input has no error that it could magnify.
        steepness = np.where(x.error == 0, 0.0, np.abs(slope(x.value)))
        error = steepness * x.error + TRANSCENDENTAL_ROUNDINGS * np.abs(result) + absolute_error
        variance = steepness**2 * x.variance + TRANSCENDENTAL_ROUNDINGS * result**2 + absolute_error**2
        return Bounded(result, error, False, [(x, lambda grad: grad * slope(x))], variance)

    return function


def _erf(x: Array) -> Array:
    results = [math.erf(value) for value in np.ravel(x).tolist()]
    return np.reshape(results, np.shape(x))


def _sigmoid_slope(x: Any) -> Any:
    probability = sigmoid(x)
    return probability * (1 - probability)


# The tiny absolute error keeps the bound above 0 where the result underflows, so a subnormal number passes for 0.
exp: Function = smooth(np.exp, lambda x: exp(x), absolute_error=1e-300)
log: Function = smooth(np.log, lambda x: 1 / x)
sqrt: Function = smooth(np.sqrt, lambda x: 0.5 / sqrt(x))
expm1: Function = smooth(np.expm1, lambda x: expm1(x) + 1)
log1p: Function = smooth(np.log1p, lambda x: 1 / (1 + x))
sin: Function = smooth(np.sin, lambda x: cos(x))
cos: Function = smooth(np.cos, lambda x: -sin(x))
tan: Function = smooth(np.tan, lambda x: 1 + square(tan(x)))
asin: Function = smooth(np.arcsin, lambda x: 1 / sqrt(1 - x * x))
acos: Function = smooth(np.arccos, lambda x: -1 / sqrt(1 - x * x))
atan: Function = smooth(np.arctan, lambda x: 1 / (1 + x * x))
sinh: Function = smooth(np.sinh, lambda x: cosh(x))
cosh: Function = smooth(np.cosh, lambda x: sinh(x))
asinh: Function = smooth(np.arcsinh, lambda x: 1 / sqrt(x * x + 1))
acosh: Function = smooth(np.arccosh, lambda x: 1 / sqrt(x * x - 1))
atanh: Function = smooth(np.arctanh, lambda x: 1 / (1 - x * x))

# Kernels compute these four from one another or from exp. So a small result has the rounding error of the number 1.
erf: Function = smooth(_erf, lambda x: 2 / math.sqrt(math.pi) * exp(-x * x), absolute_error=1)
tanh: Function = smooth(np.tanh, lambda x: 1 - square(tanh(x)), absolute_error=1)
sigmoid: Function = smooth(lambda x: 1 / (1 + np.exp(-x)), _sigmoid_slope, absolute_error=1)
softplus: Function = smooth(lambda x: np.logaddexp(0, x), sigmoid, absolute_error=1)


def square(x: Any) -> Any:
    return x * x


def power(x: Bounded, exponent: float) -> Bounded:
    if exponent == 0:
        return Bounded.constant(np.ones(x.shape))
    value = x.value**exponent
    magnitude = np.abs(value)
    # Kernels may compute exp(exponent * log(x)), in which the exponential magnifies the rounding of its argument.
    own_error = np.where(value == 0, 0.0, magnitude * (TRANSCENDENTAL_ROUNDINGS + np.abs(np.log(magnitude))))
    steepness = np.where(x.error == 0, 0.0, np.abs(exponent * x.value ** (exponent - 1)))
    error = steepness * x.error + own_error
    variance = steepness**2 * x.variance + own_error**2
    parents = [(x, lambda grad: grad * (exponent * power(x, exponent - 1)))]
    return Bounded(value, error, False, parents, variance)


def near(x: Bounded, point: float) -> Array:
    """True where rounding could move the value to the point, or across it."""
    return np.asarray(np.abs(x.value - point) <= NEAR * x.error)


def kinked(x: Bounded, *points: float) -> Bounded:
    """Marks the input of a function that has a corner at these points. There the kernel may choose the gradient."""
    for point in points:
        x = x.with_open_gradient(near(x, point))
    return x


def bent(x: Bounded, point: float) -> Bounded:
    """Marks the input of a function whose slope has a corner. There the kernel may choose the second gradient."""

    def pullback(grad: Bounded) -> Bounded:
        # Adding zero keeps the first gradient, but makes it depend on an input that has a corner.
        return grad + kinked(x, point) * 0

    return Bounded(x.value, x.error, x.whole, [(x, pullback)], x.variance)


def divided_out(factors: Bounded) -> Bounded:
    """The same values, for a product whose gradient a kernel may find by dividing the product by each factor.

    The second gradient of such a kernel has two terms that cancel. Each is the first gradient divided by the factor.
    """

    def pullback(grad: Bounded) -> Bounded:
        terms = np.where(factors.value == 0, 0.0, (np.abs(grad.value) + grad.error) / np.abs(factors.value))
        zeros = np.zeros(factors.shape)
        parents = [(grad, lambda second: second), (factors, lambda second: Bounded(zeros, terms * abs(second.value)))]
        return Bounded(grad.value, grad.error, grad.whole, parents, grad.variance)

    return Bounded(factors.value, factors.error, factors.whole, [(factors, pullback)], factors.variance)


def absolute(x: Bounded) -> Bounded:
    x = kinked(x, 0)
    return select(x.value < 0, -x, x)


def clamp(x: Bounded, low: float = -math.inf, high: float = math.inf) -> Bounded:
    corners = [limit for limit in (low, high) if math.isfinite(limit)]
    # A value just outside a limit may be rounded to the inside, and is then not clamped. So it keeps its error.
    kept_error = sum(np.where(near(x, corner), x.error, 0.0) for corner in corners)
    kept_variance = np.where(kept_error != 0, x.variance, 0.0)
    x = kinked(x, *corners)
    is_outside = (x.value < low) | (x.value > high)
    clamped = select(is_outside, np.clip(x.value, low, high), x)
    return clamped.allowing(kept_error, kept_variance)


def relu(x: Bounded) -> Bounded:
    return clamp(x, low=0)


def variance(x: Bounded, axis: int | tuple[int, ...] | None) -> Bounded:
    """The biased variance, with the reduced axes kept."""
    result = square(x - x.mean(axis, keepdims=True)).mean(axis, keepdims=True)
    if x.value.size == 0:
        return result
    # Many kernels compute mean(x**2) - mean(x)**2, which has the larger error of the mean of the squares.
    mean_square = square(x).mean(axis, keepdims=True)
    return result.allowing(mean_square.error, mean_square.variance)


def extreme(x: Bounded, axis: int, largest: bool) -> tuple[Bounded, Bounded]:
    """The largest or smallest value and its index, with the axis kept.

    Where several elements tie, a kernel may return the index of any of them, and may share the gradient among them.
    """
    find = np.argmax if largest else np.argmin
    index = find(x.value, axis, keepdims=True)
    is_extreme = x.value == np.take_along_axis(x.value, index, axis)
    is_tied = is_extreme.sum(axis, keepdims=True) > 1
    value = x.with_open_gradient(is_extreme & is_tied).take_along_axis(index, axis)
    return value, Bounded.constant(index).allowing_any(is_tied)


def per_channel(values: Bounded, image_rank: int) -> Bounded:
    """Reshapes a value for each channel so that it broadcasts over an image of shape (batch, channels, ...)."""
    spatial_axes = (1,) * (image_rank - 2)
    return values.reshape((-1, *spatial_axes))


def reduced(losses: Bounded, reduction: str) -> Bounded:
    """Applies the `reduction` argument of a loss function."""
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    return losses.mean()
