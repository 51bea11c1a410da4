"""Special functions, and further functions of one element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import INFINITIES, NONFINITE, choose_shape, variants
from pytest_devcompat.ops.definitions import unary
from pytest_devcompat.ops.dtypes import FLOATS, FORMATS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op

NEWTON_STEPS = 4
"""Each step doubles the number of right digits, and the first guess of `erfinv` has about three."""
BERNOULLI_NUMBERS = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
POLYGAMMA_SHIFT = 24
"""An argument above -4 is moved this far up. There the asymptotic series is exact in float64."""
MODERATE_GAMMA = 100
"""The gamma function of a smaller argument is far from overflowing float64."""
BESSEL_ANGLES = 64
"""With this many points, the integral for `i0` is exact in float64 wherever its result is finite."""


# Values


def _at_any_scale(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.values(shape, choices.pick("scale", (1, 2.0**-6, 2)))


def _probability_differences(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.between(shape, -0.96, 0.96)


def _between_poles(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    """The gamma function has a pole at 0 and at each negative integer. Kernels reflect a negative argument."""
    if choices.flag("negative"):
        return fill.rounded(fill.between(shape, 0.25, 0.75) - fill.indices(shape, 3) - 1)
    return fill.positive(shape, choices.pick("scale", (1, 2.0**-4, 16)))


def _with_fractions(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.values(shape, 0.75)


def _degrees(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.values(shape, 45)


def build_signbit(choices: Choices, fill: Fill) -> Call:
    x = fill.sprinkled(fill.values(choose_shape(choices)), (0.0, -0.0))
    attrs = Attributes(sees_negative_zero=choices.convention("signbit_sees_negative_zero", True))
    return Call({"x": x}, attrs, trainable=(), output_dtypes={0: "bool"})


def build_scale(choices: Choices, fill: Fill) -> Call:
    x = fill.values(choose_shape(choices))
    if fill.integer_dtype:
        # Each factor turns a multiple of 4 into a whole number, so no rule for rounding is needed.
        x = fill.rounded(x * 4)
    attrs = Attributes(**choices.pick_each({"factor": (2.0, 0.5, -3.0, 1.25), "bias": (0.0, 1.0, -2.0)}))
    return Call({"x": x}, attrs)


# References


def _from_math(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """NumPy has no error function and no gamma function."""
    return np.vectorize(function, otypes=[np.float64])


def _erfinv(x: Array) -> Array:
    """Winitzki's approximation, refined by Newton's method."""
    logarithm = np.log1p(-x * x)
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    root = np.sign(x) * np.sqrt(np.sqrt(middle * middle - logarithm / 0.147) - middle)
    for _ in range(NEWTON_STEPS):
        root = root - (fn.erf(root) - x) * math.sqrt(math.pi) / 2 * np.exp(root * root)
    return np.where(np.abs(x) == 1, x * np.inf, root)


def _lgamma(x: float) -> float:
    """Where the gamma function is of moderate size, `math.lgamma` is several bits coarser than its logarithm."""
    return math.log(abs(math.gamma(x))) if abs(x) < MODERATE_GAMMA else math.lgamma(x)


def _polygamma(order: int, x: Array) -> Array:
    """The derivative of this order of the digamma function."""
    far = x + POLYGAMMA_SHIFT
    total = math.factorial(order - 1) / far**order if order else -np.log(far)
    total = total + math.factorial(order) / (2 * far ** (order + 1))
    for index, number in BERNOULLI_NUMBERS.items():
        total = total + number * math.factorial(index + order - 1) / math.factorial(index) / far ** (index + order)
    for step in reversed(range(POLYGAMMA_SHIFT)):
        total = total + math.factorial(order) / (x + step) ** (order + 1)
    return np.asarray(total if order % 2 else -total)


def polygamma(order: int) -> fn.Function:
    # Kernels move the argument up to about 10 too. The digamma function is then a difference of two terms near 2.
    absolute_error = 0 if order else 4
    return fn.smooth(partial(_polygamma, order), lambda x: polygamma(order + 1)(x), absolute_error)


def _bessel(order: int, x: Array) -> Array:
    """The derivative of this order of `i0`. It is the mean of cos(t)**order * exp(x * cos(t)) over half a turn."""
    # The angles t and pi - t are taken together, so that no terms cancel.
    pair = np.sinh if order % 2 else np.cosh
    cosines = np.cos((np.arange(BESSEL_ANGLES) + 0.5) * math.pi / (2 * BESSEL_ANGLES))
    return np.asarray(np.mean(cosines**order * pair(np.multiply.outer(x, cosines)), -1))


def bessel(order: int) -> fn.Function:
    return fn.smooth(partial(_bessel, order), lambda x: bessel(order + 1)(x))


erfc: fn.Function = fn.smooth(_from_math(math.erfc), lambda x: -2 / math.sqrt(math.pi) * fn.exp(-x * x))
erfinv: fn.Function = fn.smooth(_erfinv, lambda x: math.sqrt(math.pi) / 2 * fn.exp(fn.square(erfinv(x))))
exp2: fn.Function = fn.smooth(np.exp2, lambda x: math.log(2) * exp2(x))
# Around its zeros at 1 and 2, kernels compute it as a difference of terms near 1.
lgamma: fn.Function = fn.smooth(_from_math(_lgamma), polygamma(0), absolute_error=1)


def sinc(x: Bounded) -> Bounded:
    """At 0 the start of the series gives the value and the first two derivatives."""
    is_zero = np.asarray(x.value == 0)
    angle = x * math.pi
    divisor = select(is_zero, 1, angle)
    return select(is_zero, 1 - fn.square(angle) / 6, _sine_of_rounded_angle(divisor) / divisor)


def _cosine_of_rounded_angle(angle: Bounded) -> Bounded:
    """At a peak the angle's error counts only by its square, which matters for an angle of a million in float32."""
    return fn.cos(angle).allowing(np.square(angle.error) * FORMATS["float32"].roundoff / 2)


def _sine_of_rounded_angle(angle: Bounded) -> Bounded:
    sine = fn.sin(angle)
    parents = [(angle, lambda grad: grad * _cosine_of_rounded_angle(angle))]
    return Bounded(sine.value, sine.error, False, parents, sine.variance)


def frac(x: Bounded) -> Bounded:
    whole_part = np.trunc(x.value)
    at_jump = np.asarray(x.value == whole_part)
    return x.with_open_gradient(at_jump) - whole_part


def signbit(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.signbit(x.value) if attrs.sees_negative_zero else x.value < 0)


def scale(attrs: Attributes, x: Bounded) -> Bounded:
    return x * attrs.factor + attrs.bias


# Ops

_VARIANTS = variants("any_shape")


def _function(name: str, function: fn.Function, values: unary.Values, specials: Sequence[float] = ()) -> Op:
    return Op(
        name,
        title=name,
        suite="elementwise",
        build=partial(unary.build, values=values),
        reference=lambda attrs, x: function(x),
        variants=_VARIANTS,
        specials=specials,
    )


OPS = [
    _function("erfc", erfc, _at_any_scale, NONFINITE),
    replace(_function("erfinv", erfinv, _probability_differences, NONFINITE), has_free_values=False),
    _function("exp2", exp2, _at_any_scale, NONFINITE),
    replace(_function("lgamma", lgamma, _between_poles, NONFINITE), has_free_values=False),
    replace(_function("digamma", polygamma(0), _between_poles), has_free_values=False),
    _function("sinc", sinc, _with_fractions),
    _function("frac", frac, _with_fractions),
    _function("deg2rad", lambda x: x * (math.pi / 180), _degrees, NONFINITE),
    _function("i0", bessel(0), _at_any_scale),
    Op(
        "signbit",
        title="signbit",
        suite="elementwise",
        build=build_signbit,
        reference=signbit,
        variants=_VARIANTS,
        dtypes=FLOATS,
        differentiable=False,
        specials=INFINITIES,
    ),
    Op(
        "scale", "scaling and shifting", "elementwise", build_scale, scale, _VARIANTS, dtypes=SIGNED, specials=NONFINITE
    ),
]
