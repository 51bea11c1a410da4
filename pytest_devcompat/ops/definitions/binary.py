"""Elementwise arithmetic, comparison and logic, with broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded, select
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
from pytest_devcompat.ops.dtypes import EVERY_DTYPE, FLOATS, NUMBERS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

Values = Callable[[Fill, Sequence[int]], Array]
SCALAR = Variant("python_scalar", {"operand": "scalar"}, dtypes=("float32", "float16"))


def broadcasting_shapes(c: Choices) -> tuple[list[int], list[int]]:
    shape = choose_shape(c)
    how = c.pick("broadcast", ("none", "second", "first", "both", "fewer_axes", "no_axes")) if shape else "none"
    if how in ("none", "no_axes"):
        return shape, shape if how == "none" else []
    axis = c.pick("broadcast_axis", tuple(range(len(shape))))
    if how == "fewer_axes":
        return shape, shape[max(axis, 1) :]
    flat, rest = ([1 if (place == axis) == same else n for place, n in enumerate(shape)] for same in (True, False))
    return {"second": (shape, flat), "first": (flat, shape), "both": (flat, rest)}[how]


def build(
    c: Choices,
    fill: Fill,
    first: Values = Fill.values,
    second: Values = Fill.values,
    result: str = "",
    scalars: Sequence[float] = (),
) -> Call:
    """`a.y` is the second operand as source text."""
    if scalars and c.pick("operand", ("tensor", "scalar")) == "scalar":
        inputs = {"x": first(fill, choose_shape(c))}
        # Beside integers a fraction changes the dtype, and a negative number may not fit.
        fitting = [s for s in scalars if not fill.integer_dtype or (isinstance(s, int) and s > 0)]
        a = Attributes(y=c.pick("scalar", fitting))
    else:
        shapes = broadcasting_shapes(c)
        inputs, a = {"x": first(fill, shapes[0]), "y": second(fill, shapes[1])}, Attributes(y="y")
    inputs = {name: with_specials(c, fill, array, NONFINITE) for name, array in inputs.items()}
    return Call(inputs, a, tuple(inputs), choose_strided(c, inputs), output_dtypes={0: result} if result else {})


def _binary(
    name: str,
    function: Callable[[Bounded, Any], Bounded],
    dtypes: Sequence[str] = FLOATS,
    nonfinite: bool = False,
    **how: Any,
) -> Op:
    def reference(a: Attributes, x: Bounded, y: Bounded | None = None) -> Bounded:
        return function(x, y or a.y)

    extra = [*[SCALAR] * ("scalars" in how), *[SPECIAL_VALUES] * nonfinite]
    listed = variants("broadcasting", *extra, STRIDED, EMPTY, base={"operand": "tensor"})
    return Op(name, name, "elementwise", partial(build, **how), reference, listed, dtypes=dtypes)


def _exact(name: str, function: Callable[[Array, Array], Array], dtypes: Sequence[str], **how: Any) -> Op:
    op = _binary(name, lambda x, y: Bounded.constant(function(x.value, y.value)), dtypes, **how)
    return replace(op, differentiable=False)


def _comparison(name: str, dtypes: Sequence[str] = NUMBERS) -> Op:
    return _exact(name, getattr(operator, name), dtypes, nonfinite=True, first=_close, second=_close, result="bool")


def _logical(name: str) -> Op:
    dtypes = ("bool", "int32", "float32")
    return _exact(name, getattr(np, name), dtypes, first=_often_zero, second=_often_zero, result="bool")


def _bitwise(name: str) -> Op:
    def function(x: Array, y: Array) -> Array:
        return getattr(np, name)(x.astype(np.int64), y.astype(np.int64))

    return _exact(name, function, ("int32", "int64", "uint8", "bool"))


def _close(fill: Fill, shape: Sequence[int]) -> Array:
    """Large integers that differ by 1 are equal to a kernel that compares in float32."""
    offset = 2**26 if fill.dtype.name in ("int32", "int64") and fill.data == "reals" else 0
    return fill.rounded(fill.quarters(shape) + offset)


def _often_zero(fill: Fill, shape: Sequence[int]) -> Array:
    return fill.rounded(fill.nonzero(shape) * fill.indices(shape, 2))


def _dividend(fill: Fill, shape: Sequence[int]) -> Array:
    """Quarters over integers, so that no quotient is rounded to a whole number."""
    return fill.values(shape) if fill.integers else fill.quarters(shape)


def _divisor(fill: Fill, shape: Sequence[int]) -> Array:
    return fill.rounded((fill.indices(shape, 3) + 1) * fill.signs(shape))


def power(x: Bounded, y: Bounded | float) -> Bounded:
    if not isinstance(y, Bounded):
        return f.power(x, y)
    result = f.exp(y * f.log(x))
    result.value = x.value**y.value  # exact for integers
    return result


def _exponent(fill: Fill, shape: Sequence[int]) -> Array:
    return fill.rounded(np.abs(fill.small(shape))) if fill.integer_dtype else fill.small(shape)


def remainder(x: Bounded, y: Bounded) -> Bounded:
    jumps = np.asarray(x.value % y.value == 0)
    x, y = (operand.broadcast_to(jumps.shape).with_open_gradient(jumps) for operand in (x, y))
    return x - y * np.floor_divide(x.value, y.value)


def _larger(x: Bounded, y: Bounded, sign: int) -> Bounded:
    tied = np.asarray(x.value == y.value)
    x, y = (operand.broadcast_to(tied.shape).with_open_gradient(tied) for operand in (x, y))
    return select((sign * x.value > sign * y.value) | np.isnan(x.value), x, y)


def atan2(x: Bounded, y: Bounded) -> Bounded:
    angle = f.atan(x / y)
    return angle + np.pi * np.rint((np.arctan2(x.value, y.value) - angle.value) / np.pi)


def logaddexp(x: Bounded, y: Bounded) -> Bounded:
    top = np.maximum(x.value, y.value)
    return ((x - top).exp() + (y - top).exp()).log() + top


def build_isclose(c: Choices, fill: Fill) -> Call:
    shape = choose_shape(c)
    inputs = {name: with_specials(c, fill, fill.quarters(shape), NONFINITE) for name in "xy"}
    a = Attributes(rtol=c.pick("rtol", (0.0, 0.75)), atol=c.pick("atol", (0.625, 0.0)), equal_nan=c.flag("equal_nan"))
    return Call(inputs, a, (), choose_strided(c, inputs), output_dtypes={0: "bool"})


def isclose(a: Attributes, x: Bounded, y: Bounded) -> Bounded:
    close = Bounded.constant(np.isclose(x.value, y.value, a.rtol, a.atol, a.equal_nan))
    borderline = f.near(f.absolute(x - y) - a.rtol * f.absolute(y), a.atol) & np.isfinite(x.value + y.value)
    return close.allowing(ANY_FINITE * (borderline & (x.value != y.value)))


def build_where(c: Choices, fill: Fill) -> Call:
    call = build(c, fill)
    shape = np.broadcast_shapes(*(array.shape for array in call.inputs.values()))
    call.inputs["condition"] = fill.indices(shape[-1:] if c.flag("condition_broadcasts") else shape, 2, "bool")
    return call


def build_lerp(c: Choices, fill: Fill) -> Call:
    call = build(c, fill)
    call.inputs["weight"] = fill.between(call.inputs["x"].shape, -0.5, 1.5)
    call.trainable = tuple(call.inputs)
    return call


def lerp(a: Attributes, x: Bounded, y: Bounded, weight: Bounded) -> Bounded:
    return x + weight * (y - x)


_DIVIDING: dict[str, Any] = {"first": _dividend, "second": _divisor}
_COMMON = variants("broadcasting", STRIDED, EMPTY)

OPS = [
    _binary("add", operator.add, NUMBERS, True, scalars=(2, 0.5, -3)),
    _binary("sub", operator.sub, NUMBERS, True, scalars=(2, 0.5, -3)),
    _binary("mul", operator.mul, NUMBERS, True, second=Fill.small, scalars=(2, 0.5, -3)),
    _binary("div", operator.truediv, FLOATS, True, second=Fill.nonzero, scalars=(2, 0.5, -3)),
    _binary("pow", power, SIGNED, first=Fill.positive, second=_exponent, scalars=(2, 3, 0.5, -1, 1.5, 1)),
    _exact("floor_divide", np.floor_divide, NUMBERS, **_DIVIDING),
    _binary("remainder", remainder, NUMBERS, **_DIVIDING),
    _binary("maximum", partial(_larger, sign=1), NUMBERS, True, first=_close, second=_close),
    _binary("minimum", partial(_larger, sign=-1), NUMBERS, True, first=_close, second=_close),
    _binary("atan2", atan2, first=Fill.nonzero, second=Fill.nonzero),
    _binary("logaddexp", logaddexp),
    _comparison("eq", EVERY_DTYPE),
    _comparison("ne", EVERY_DTYPE),
    *map(_comparison, ("lt", "le", "gt", "ge")),
    *map(_logical, ("logical_and", "logical_or", "logical_xor")),
    *map(_bitwise, ("bitwise_and", "bitwise_or", "bitwise_xor")),
    Op(
        "isclose",
        "isclose",
        "elementwise",
        build_isclose,
        isclose,
        variants("any_shape", SPECIAL_VALUES, STRIDED, EMPTY),
        differentiable=False,
    ),
    Op(
        "where",
        "where",
        "elementwise",
        build_where,
        lambda a, x, y, condition: select(condition, x, y),
        (*_COMMON, *variants(SPECIAL_VALUES)),
        dtypes=EVERY_DTYPE,
    ),
    Op("lerp", "linear interpolation", "elementwise", build_lerp, lerp, _COMMON),
]
