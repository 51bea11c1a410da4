"""Elementwise arithmetic, comparison and logic, with broadcasting."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    NONFINITE,
    SPECIAL_VALUES,
    STRIDED,
    choose_shape,
    choose_strided,
    variants,
    with_specials,
)
from pytest_devcompat.ops.dtypes import EVERY_DTYPE, FLOATS, FORMATS, INTEGERS_AND_BOOL, NUMBERS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

Values = Callable[[Fill, Sequence[int]], Array]
"""Fills an operand of this shape."""

PYTHON_SCALAR = Variant("python_scalar", {"operand": "scalar"}, dtypes=("float32", "float16"))
USUAL_SCALARS = (2, 0.5, -3)
BEYOND_FLOAT32 = 2**26
"""Neighbouring integers of this size are equal in float32."""


# Cases


@dataclass(frozen=True)
class Operands:
    """Describes the two operands of an op, and builds its cases."""

    first: Values = Fill.values
    second: Values = Fill.values
    scalars: Sequence[float] = ()
    """The Python numbers that the second operand may be instead of a tensor."""
    output_dtype: str = ""
    """Set this if the result does not have the operands' dtype."""

    def build(self, choices: Choices, fill: Fill) -> Call:
        """`attrs.y` is what a binding writes as the second operand: a number, or the name of the input `y`."""
        if self.scalars and choices.pick("operand", ("tensor", "scalar")) == "scalar":
            inputs = {"x": self.first(fill, choose_shape(choices))}
            attrs = Attributes(y=self._choose_scalar(choices, fill))
        else:
            x_shape, y_shape = choose_broadcasting_shapes(choices)
            inputs = {"x": self.first(fill, x_shape), "y": self.second(fill, y_shape)}
            attrs = Attributes(y="y")
        inputs = {name: with_specials(choices, fill, array, NONFINITE) for name, array in inputs.items()}
        call = Call(inputs, attrs, trainable=tuple(inputs), strided=choose_strided(choices, inputs))
        if self.output_dtype:
            call.output_dtypes = {0: self.output_dtype}
        return call

    def _choose_scalar(self, choices: Choices, fill: Fill) -> float:
        options = list(self.scalars)
        if fill.integer_dtype:
            # A fraction would change the result's dtype, and a negative number does not fit an unsigned dtype.
            options = [scalar for scalar in options if isinstance(scalar, int) and scalar > 0]
        return choices.pick("scalar", options)


def choose_broadcasting_shapes(choices: Choices) -> tuple[list[int], list[int]]:
    """Two shapes that broadcast together. If both are broadcast along axis 0, they may be [1, 3] and [2, 1]."""
    shape = choose_shape(choices)
    if not shape:
        return shape, shape
    kind = choices.pick("broadcast", ("none", "second", "first", "both", "fewer_axes", "no_axes"))
    if kind == "none":
        return shape, shape
    if kind == "no_axes":
        return shape, []
    axis = choices.pick("broadcast_axis", tuple(range(len(shape))))
    if kind == "fewer_axes":
        return shape, shape[max(axis, 1) :]
    without_axis = list(shape)
    without_axis[axis] = 1
    if kind == "first":
        return without_axis, shape
    if kind == "second":
        return shape, without_axis
    only_axis = [1] * len(shape)
    only_axis[axis] = shape[axis]
    return without_axis, only_axis


def _often_equal(fill: Fill, shape: Sequence[int]) -> Array:
    """Values for comparisons. Large integers that are this close show a kernel that compares them in float32."""
    is_large = fill.dtype.name in ("int32", "int64") and fill.data == "reals"
    offset = BEYOND_FLOAT32 if is_large else 0
    return fill.rounded(fill.quarters(shape) + offset)


def _often_zero(fill: Fill, shape: Sequence[int]) -> Array:
    return fill.rounded(fill.nonzero(shape) * fill.indices(shape, 2))


def _dividend(fill: Fill, shape: Sequence[int]) -> Array:
    """With quarters divided by small integers, no quotient is so near a whole number that rounding could reach it."""
    return fill.values(shape) if fill.integers else fill.quarters(shape)


def _divisor(fill: Fill, shape: Sequence[int]) -> Array:
    magnitudes = fill.indices(shape, 3) + 1
    return fill.rounded(magnitudes * fill.signs(shape))


def _exponent(fill: Fill, shape: Sequence[int]) -> Array:
    """An integer to a negative power is no integer, so integer dtypes get no negative exponent."""
    exponents = fill.small(shape)
    return fill.rounded(np.abs(exponents)) if fill.integer_dtype else exponents


ANY_OPERANDS = Operands()


def build_isclose(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices)
    x = with_specials(choices, fill, fill.quarters(shape), NONFINITE)
    y = with_specials(choices, fill, fill.quarters(shape), NONFINITE)
    attrs = Attributes(
        rtol=choices.pick("rtol", (0.0, 0.75)),
        atol=choices.pick("atol", (0.625, 0.0)),
        equal_nan=choices.flag("equal_nan"),
    )
    inputs = {"x": x, "y": y}
    return Call(inputs, attrs, trainable=(), strided=choose_strided(choices, inputs), output_dtypes={0: "bool"})


def build_where(choices: Choices, fill: Fill) -> Call:
    call = ANY_OPERANDS.build(choices, fill)
    shape = np.broadcast_shapes(call.inputs["x"].shape, call.inputs["y"].shape)
    if choices.flag("condition_broadcasts"):
        shape = shape[-1:]
    call.inputs["condition"] = fill.indices(shape, 2, "bool")
    return call


def build_lerp(choices: Choices, fill: Fill) -> Call:
    call = ANY_OPERANDS.build(choices, fill)
    call.inputs["weight"] = fill.between(call.inputs["x"].shape, -0.5, 1.5)
    call.trainable = tuple(call.inputs)
    return call


# References


def power(x: Bounded, y: Bounded | float) -> Bounded:
    if not isinstance(y, Bounded):
        return fn.power(x, y)
    result = fn.exp(y * fn.log(x))
    # That formula gives the error and the gradient. The value comes from `**`, which is exact for integers.
    result.value = x.value**y.value
    return result


def remainder(x: Bounded, y: Bounded) -> Bounded:
    at_jump = np.asarray(x.value % y.value == 0)
    x = _without_gradient_at(x, at_jump)
    y = _without_gradient_at(y, at_jump)
    return x - y * np.floor_divide(x.value, y.value)


def maximum(x: Bounded, y: Bounded) -> Bounded:
    return _one_of(x, y, x_wins=x.value > y.value)


def minimum(x: Bounded, y: Bounded) -> Bounded:
    return _one_of(x, y, x_wins=x.value < y.value)


def _one_of(x: Bounded, y: Bounded, x_wins: Array) -> Bounded:
    """A NaN on either side wins. In a tie, the kernel may give the gradient to either side."""
    is_tied = np.asarray(x.value == y.value)
    return select(x_wins | np.isnan(x.value), _without_gradient_at(x, is_tied), _without_gradient_at(y, is_tied))


def _without_gradient_at(operand: Bounded, places: Array) -> Bounded:
    """`places` are those of the result at which mathematics defines no gradient."""
    return operand.broadcast_to(places.shape).with_open_gradient(places)


def atan2(x: Bounded, y: Bounded) -> Bounded:
    angle = fn.atan(x / y)
    half_turns = np.rint((np.arctan2(x.value, y.value) - angle.value) / np.pi)
    return angle + np.pi * half_turns


def logaddexp(x: Bounded, y: Bounded) -> Bounded:
    larger = np.maximum(x.value, y.value)
    # A vectorised exp clamps its argument, and so stays near the smallest normal float32 where it should give 0.
    floor = FORMATS["float32"].smallest_normal / FORMATS["float32"].roundoff
    return ((x - larger).exp(floor) + (y - larger).exp(floor)).log() + larger


def isclose(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    is_close = np.isclose(x.value, y.value, attrs.rtol, attrs.atol, attrs.equal_nan)
    # Where the distance is right at the tolerance, rounding may decide either way.
    at_tolerance = fn.near(fn.absolute(x - y) - attrs.rtol * fn.absolute(y), attrs.atol)
    is_undecided = at_tolerance & np.isfinite(x.value + y.value) & (x.value != y.value)
    return Bounded.constant(is_close).allowing_any(is_undecided)


def where(attrs: Attributes, x: Bounded, y: Bounded, condition: Array) -> Bounded:
    return select(condition, x, y)


def lerp(attrs: Attributes, x: Bounded, y: Bounded, weight: Bounded) -> Bounded:
    return x + weight * (y - x)


# Ops

_SPECIALS: dict[str, Sequence[float]] = {
    "pow": (math.nan, math.inf),
    "atan2": NONFINITE,
    "logaddexp": NONFINITE,
    "remainder": (math.nan,),
}


def _binary(
    name: str,
    function: Callable[[Bounded, Any], Bounded],
    dtypes: Sequence[str],
    operands: Operands,
    nonfinite: bool = False,
) -> Op:
    """`nonfinite` adds a variant with infinities and NaN."""

    def reference(attrs: Attributes, x: Bounded, y: Bounded | None = None) -> Bounded:
        return function(x, attrs.y if y is None else y)

    extra_variants = []
    if operands.scalars:
        extra_variants.append(PYTHON_SCALAR)
    if nonfinite:
        extra_variants.append(SPECIAL_VALUES)
    listed = variants("broadcasting", *extra_variants, STRIDED, EMPTY, base={"operand": "tensor"})
    return Op(
        name, name, "elementwise", operands.build, reference, listed, dtypes=dtypes, specials=_SPECIALS.get(name, ())
    )


def _exact(
    name: str,
    function: Callable[[Array, Array], Array],
    dtypes: Sequence[str],
    operands: Operands,
    nonfinite: bool = False,
) -> Op:
    """An op that has no rounding error and no gradient, so that a NumPy function can be its reference."""
    op = _binary(name, lambda x, y: Bounded.constant(function(x.value, y.value)), dtypes, operands, nonfinite)
    return replace(op, differentiable=False)


def _comparison(name: str, function: Callable[[Array, Array], Array], dtypes: Sequence[str] = NUMBERS) -> Op:
    return _exact(name, function, dtypes, Operands(_often_equal, _often_equal, output_dtype="bool"), nonfinite=True)


def _logical(name: str, function: np.ufunc) -> Op:
    return _exact(name, function, ("bool", "int32", "float32"), Operands(_often_zero, _often_zero, output_dtype="bool"))


def _bitwise(name: str, function: np.ufunc) -> Op:
    return _exact(name, lambda x, y: function(x.astype(np.int64), y.astype(np.int64)), INTEGERS_AND_BOOL, ANY_OPERANDS)


OPS = [
    _binary("add", operator.add, NUMBERS, Operands(scalars=USUAL_SCALARS), nonfinite=True),
    _binary("sub", operator.sub, NUMBERS, Operands(scalars=USUAL_SCALARS), nonfinite=True),
    _binary("mul", operator.mul, NUMBERS, Operands(second=Fill.small, scalars=USUAL_SCALARS), nonfinite=True),
    _binary("div", operator.truediv, FLOATS, Operands(second=Fill.nonzero, scalars=USUAL_SCALARS), nonfinite=True),
    _binary("pow", power, SIGNED, Operands(Fill.positive, _exponent, scalars=(2, 3, 0.5, -1, 1.5, 1))),
    _exact("floor_divide", np.floor_divide, NUMBERS, Operands(_dividend, _divisor)),
    _binary("remainder", remainder, NUMBERS, Operands(_dividend, _divisor)),
    _binary("maximum", maximum, NUMBERS, Operands(_often_equal, _often_equal), nonfinite=True),
    _binary("minimum", minimum, NUMBERS, Operands(_often_equal, _often_equal), nonfinite=True),
    _binary("atan2", atan2, FLOATS, Operands(Fill.nonzero, Fill.nonzero)),
    _binary("logaddexp", logaddexp, FLOATS, ANY_OPERANDS),
    _comparison("eq", operator.eq, EVERY_DTYPE),
    _comparison("ne", operator.ne, EVERY_DTYPE),
    _comparison("lt", operator.lt),
    _comparison("le", operator.le),
    _comparison("gt", operator.gt),
    _comparison("ge", operator.ge),
    _logical("logical_and", np.logical_and),
    _logical("logical_or", np.logical_or),
    _logical("logical_xor", np.logical_xor),
    _bitwise("bitwise_and", np.bitwise_and),
    _bitwise("bitwise_or", np.bitwise_or),
    _bitwise("bitwise_xor", np.bitwise_xor),
    Op(
        "isclose",
        title="isclose",
        suite="elementwise",
        build=build_isclose,
        reference=isclose,
        variants=variants("any_shape", SPECIAL_VALUES, STRIDED, EMPTY),
        differentiable=False,
    ),
    Op(
        "where",
        title="where",
        suite="elementwise",
        build=build_where,
        reference=where,
        variants=variants("broadcasting", STRIDED, EMPTY, SPECIAL_VALUES),
        dtypes=EVERY_DTYPE,
    ),
    Op("lerp", "linear interpolation", "elementwise", build_lerp, lerp, variants("broadcasting", STRIDED, EMPTY)),
]
