"""Further elementwise ops of several operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import INFINITIES, NONFINITE, SPECIAL_VALUES, WITH_AXES, choose_shape, variants
from pytest_devcompat.ops.definitions.binary import BEYOND_FLOAT32, Operands, choose_broadcasting_shapes
from pytest_devcompat.ops.dtypes import SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op, Variant

INTEGERS = ("int32", "int64")
OUTLIERS = {"none": (1, 1), "far": (1, 3), "relative": (32, 33), "nan": (math.nan, math.nan)}
"""The pair of values that `allclose` finds at one place. Only a relative tolerance makes 32 close to 33."""


# Values


def _dividend(fill: Fill, shape: Sequence[int]) -> Array:
    """With odd eighths divided by small integers, no quotient is so near a whole number that rounding reaches it."""
    return fill.values(shape) if fill.integers else fill.rounded(fill.quarters(shape) + 0.125)


def _divisor(fill: Fill, shape: Sequence[int]) -> Array:
    return fill.rounded((fill.indices(shape, 3) + 1) * fill.signs(shape))


def _often_equal(fill: Fill, shape: Sequence[int]) -> Array:
    """Large integers that are this close show a kernel that compares them in float32."""
    is_large = fill.integer_dtype and fill.data == "reals"
    return fill.rounded(fill.quarters(shape) + (BEYOND_FLOAT32 if is_large else 0))


def _often_zero(fill: Fill, shape: Sequence[int]) -> Array:
    return fill.rounded(np.where(fill.indices(shape, 3) == 0, 0, fill.nonzero(shape)))


def _with_common_factors(fill: Fill, shape: Sequence[int]) -> Array:
    """The multiples must still fit into int8."""
    return fill.rounded(np.fmod(fill.values(shape), fill.dtype.largest // 6) * 6)


def _shift_counts(fill: Fill, shape: Sequence[int], most: int) -> Array:
    return fill.rounded(fill.indices(shape, most + 1))


# Cases


def build_copysign(choices: Choices, fill: Fill) -> Call:
    call = Operands().build(choices, fill)
    if choices.flag("negative_zeros"):
        call.inputs["y"] = fill.sprinkled(call.inputs["y"], [-0.0])
    call.trainable = ("x",)
    return call


def build_xlogy(choices: Choices, fill: Fill) -> Call:
    call = Operands(_often_zero, Fill.positive).build(choices, fill)
    call.attributes.defines_zero = choices.convention("xlogy_defines_zero", True)
    if choices.flag("logarithm_of_zero"):
        call.inputs["y"] = fill.sprinkled(call.inputs["y"], [0.0], share=0.5)
    return call


def build_with_two_factors(choices: Choices, fill: Fill) -> Call:
    """The call is `x + factor * y * z`, or `x + factor * y / z`."""
    x_shape, y_shape = choose_broadcasting_shapes(choices)
    inputs = {"x": fill.values(x_shape), "y": fill.values(y_shape), "z": fill.nonzero(x_shape)}
    return Call(inputs, Attributes(factor=choices.pick("factor", (1.0, 0.5, -2.0))), trainable=tuple(inputs))


def build_isin(choices: Choices, fill: Fill) -> Call:
    """Kernels compare with each of a few members, and sort where there are many."""
    x = _often_equal(fill, choose_shape(choices, WITH_AXES, may_be_empty=False))
    members = _often_equal(fill, [choices.size("searched", 1, 5, VECTOR_EDGES)])
    attrs = Attributes(invert=choices.flag("invert"))
    return Call({"x": x, "members": members}, attrs, trainable=(), output_dtypes={0: "bool"})


def build_allclose(choices: Choices, fill: Fill) -> Call:
    """One element decides. All others differ by half of the absolute tolerance."""
    shape = choose_shape(choices, may_be_empty=False)
    attrs = Attributes(rtol=choices.pick("rtol", (0.0, 0.0625)), atol=0.25, equal_nan=choices.flag("equal_nan"))
    x = fill.quarters(shape)
    y = x + fill.signs(shape) * attrs.atol / 2
    x_outlier, y_outlier = OUTLIERS[choices.pick("outlier", tuple(OUTLIERS))]
    place = fill.mask(shape, 0)
    inputs = {"x": fill.rounded(np.where(place, x_outlier, x)), "y": fill.rounded(np.where(place, y_outlier, y))}
    return Call(inputs, attrs, trainable=(), output_dtypes={0: "bool"})


# References


def _open_at(operand: Bounded, places: Array) -> Bounded:
    """`places` are those of the result at which mathematics defines no gradient."""
    return operand.broadcast_to(places.shape).with_open_gradient(places)


def fmod(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    at_jump = np.asarray(np.fmod(x.value, y.value) == 0)
    return _open_at(x, at_jump) - _open_at(y, at_jump) * np.trunc(x.value / y.value)


def extreme_number(attrs: Attributes, x: Bounded, y: Bounded, beats: np.ufunc) -> Bounded:
    """A number wins against NaN. In a tie, the kernel may give the gradient to either side."""
    x_wins = np.asarray(beats(x.value, y.value) | np.isnan(y.value))
    is_tied = np.asarray(x.value == y.value)
    return select(x_wins, _open_at(x, is_tied), _open_at(y, is_tied))


def copysign(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    x = x.with_open_gradient(np.asarray(x.value == 0), math.inf)
    size = fn.absolute(x)
    signed = select(np.asarray(np.signbit(y.value) & np.ones(x.shape, bool)), -size, size)
    # Kernels may compute the slope as result / x. The second gradient is then a difference of two equal terms.
    # At 0, where there is no slope, it is 0 / 0.
    is_divisible = np.isfinite(signed.value) & (signed.value != 0)
    slope = select(is_divisible, signed, 1) / select(is_divisible, x, 1)

    def pullback(grad: Bounded) -> Bounded:
        # The added term is 0, and brings in the errors of that quotient.
        return grad + grad * (slope - slope.value)

    return Bounded(signed.value, signed.error, signed.whole, [(signed, pullback)], signed.variance)


def heaviside(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return select(np.asarray(x.value == 0), y, x.value > 0)


def xlogy(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    both_zero = np.asarray((x.value == 0) & (y.value == 0))
    product = select(both_zero, 0, x * fn.log(y))
    if attrs.defines_zero:
        return product
    return product.allowing(np.where(both_zero, math.inf, 0.0))


def of_integers(attrs: Attributes, x: Bounded, y: Bounded, function: np.ufunc) -> Bounded:
    return Bounded.constant(function(x.value.astype(np.int64), y.value.astype(np.int64)))


def addcmul(attrs: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    return x + attrs.factor * y * z


def addcdiv(attrs: Attributes, x: Bounded, y: Bounded, z: Bounded) -> Bounded:
    return x + attrs.factor * y / z


def isin(attrs: Attributes, x: Bounded, members: Bounded) -> Bounded:
    return Bounded.constant(np.isin(x.value, members.value, invert=attrs.invert))


def allclose(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return Bounded.constant(np.array(np.allclose(x.value, y.value, attrs.rtol, attrs.atol, attrs.equal_nan)))


# Ops


def _op(
    name: str,
    build: Builder,
    reference: Callable[..., Bounded],
    listed: Sequence[Variant] = variants("broadcasting"),
    **fields: Any,
) -> Op:
    return Op(name, name, "elementwise", build, reference, listed, **fields)


def _extreme(name: str, beats: np.ufunc) -> Op:
    build = Operands(_often_equal, _often_equal).build
    listed = variants("broadcasting", SPECIAL_VALUES)
    return _op(name, build, partial(extreme_number, beats=beats), listed, dtypes=SIGNED)


def _integer_op(name: str, operands: Operands, function: np.ufunc, dtypes: Sequence[str]) -> Op:
    reference = partial(of_integers, function=function)
    return _op(name, operands.build, reference, dtypes=dtypes, differentiable=False, has_free_values=False)


_XLOGY_VARIANTS = variants(
    "broadcasting",
    Variant("logarithm_of_zero", {"logarithm_of_zero": True}, dtypes=("float32",), forward_only=True),
    base={"logarithm_of_zero": False},
)
# The large values of int32 leave room for a shift by 4 to the left. A uint8 has no more than 7 places to the right.
_LEFT_SHIFTS = Operands(second=partial(_shift_counts, most=4))
_RIGHT_SHIFTS = Operands(second=partial(_shift_counts, most=7))

OPS = [
    _op("fmod", Operands(_dividend, _divisor).build, fmod, dtypes=SIGNED, has_free_values=False),
    _extreme("fmax", np.greater),
    _extreme("fmin", np.less),
    _op("copysign", build_copysign, copysign, specials=INFINITIES),
    _op("heaviside", Operands(_often_zero).build, heaviside, dtypes=SIGNED, differentiable=False, specials=INFINITIES),
    _op("xlogy", build_xlogy, xlogy, _XLOGY_VARIANTS, has_free_values=False),
    # Adding the same to both operands changes their common divisor in no regular way.
    replace(
        _integer_op("gcd", Operands(_with_common_factors, _with_common_factors), np.gcd, INTEGERS),
        has_free_values=False,
    ),
    _integer_op("bitwise_left_shift", _LEFT_SHIFTS, np.left_shift, (*INTEGERS, "uint8")),
    _integer_op("bitwise_right_shift", _RIGHT_SHIFTS, np.right_shift, (*INTEGERS, "uint8")),
    _op("addcmul", build_with_two_factors, addcmul, specials=NONFINITE),
    _op("addcdiv", build_with_two_factors, addcdiv, specials=NONFINITE),
    _op("isin", build_isin, isin, variants("any_shape"), dtypes=SIGNED, differentiable=False),
    _op("allclose", build_allclose, allclose, variants("any_shape"), differentiable=False, has_free_values=False),
]
