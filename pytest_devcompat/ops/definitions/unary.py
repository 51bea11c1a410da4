"""Functions of one element at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    INFINITIES,
    NONFINITE,
    SPECIAL_VALUES,
    STRIDED,
    call_of_one_input,
    choose_shape,
    variants,
    with_specials,
)
from pytest_devcompat.ops.dtypes import EVERY_DTYPE, FLOATS, FORMATS, INTEGERS_AND_BOOL, NUMBERS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

Values = Callable[[Choices, Fill, list[int]], Array]
"""Fills an input of this shape with values that suit the function."""

OUTSIDE_DOMAIN = (*NONFINITE, 0.0, -1.0)
"""The special values for functions such as log, which are not defined for every number."""


# Values


def _any_values(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.values(shape)


def _small(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.small(shape)


def _at_any_scale(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    """Near 0 a formula may lose its precision, and far from 0 a series or an argument reduction may fail."""
    return fill.values(shape, choices.pick("scale", (1, 2.0**-6, 2)))


def _positive(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.positive(shape, choices.pick("scale", (1, 2.0**-4, 16)))


def _nonzero(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.nonzero(shape)


def _with_fractions(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    """Values for functions that round. Whole numbers would show nothing, so halves take their place."""
    if fill.integers:
        return fill.rounded(fill.values(shape) / 2)
    return fill.values(shape, 4)


def _between(low: float, high: float) -> Values:
    return lambda choices, fill, shape: fill.between(shape, low, high)


def _with_nonfinite(choices: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.sprinkled(fill.values(shape), NONFINITE)


# Cases


def build(
    choices: Choices, fill: Fill, values: Values = _any_values, specials: Sequence[float] = (), output_dtype: str = ""
) -> Call:
    """`specials` are the values that the variant `nonfinite` puts into the input."""
    shape = choose_shape(choices)
    x = with_specials(choices, fill, values(choices, fill, shape), specials)
    return call_of_one_input(choices, x, Attributes(), output_dtype)


def build_round(choices: Choices, fill: Fill) -> Call:
    call = build(choices, fill, _with_fractions, NONFINITE)
    call.attributes.halves_to_even = choices.convention("rounds_halves_to_even", True)
    return call


def build_bitwise_not(choices: Choices, fill: Fill) -> Call:
    call = build(choices, fill)
    # This is the value whose bits are all set. In a signed dtype it is -1.
    call.attributes.all_ones = {"uint8": 255, "bool": 1}.get(fill.dtype.name, -1)
    return call


def build_clamp(choices: Choices, fill: Fill) -> Call:
    call = build(choices, fill, _small, INFINITIES)
    bounds = {"both": (1, 3), "low": (1, None), "high": (None, 3), "equal": (1, 1)}
    call.attributes.low, call.attributes.high = bounds[choices.pick("bounds", tuple(bounds))]
    return call


def build_nan_to_num(choices: Choices, fill: Fill) -> Call:
    x = _with_nonfinite(choices, fill, choose_shape(choices))
    replacements = choices.pick_each({"nan": (0.0, 2.0), "posinf": (8.0,), "neginf": (-0.5,)})
    return call_of_one_input(choices, x, Attributes(**replacements))


def build_cast(choices: Choices, fill: Fill) -> Call:
    """Every value fits the target dtype. Neither C nor any framework defines the cast of one that does not."""
    target = choices.pick("target", EVERY_DTYPE)
    shape = choose_shape(choices)
    large_values_fit = target in ("int32", "int64") and fill.dtype.name != "int64"
    x = fill.values(shape) if large_values_fit else fill.small(shape)
    if target == "uint8":
        x = fill.rounded(np.abs(x))
    return call_of_one_input(choices, x, Attributes(target=target), output_dtype=target)


# References


def rsqrt(x: Bounded) -> Bounded:
    """The result for -inf is NaN, as for every negative number, although (-inf) ** -0.5 is 0."""
    return select(x.value == -np.inf, np.nan, fn.power(x, -0.5))


def rounded(attrs: Attributes, x: Bounded) -> Bounded:
    nearest = Bounded.constant(np.rint(x.value))
    if attrs.halves_to_even:
        return nearest
    # The framework does not promise which way a half goes.
    return nearest.allowing_any(x.value % 1 == 0.5)


def bitwise_not(attrs: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(attrs.all_ones - x.value)


def clamp(attrs: Attributes, x: Bounded) -> Bounded:
    low = -math.inf if attrs.low is None else attrs.low
    high = math.inf if attrs.high is None else attrs.high
    return fn.clamp(x, low, high)


def nan_to_num(attrs: Attributes, x: Bounded) -> Bounded:
    replacements = np.nan_to_num(x.value, nan=attrs.nan, posinf=attrs.posinf, neginf=attrs.neginf)
    return select(np.isfinite(x.value), x, replacements)


def cast(attrs: Attributes, x: Bounded) -> Bounded:
    if attrs.target in FORMATS:
        return x
    if attrs.target == "bool":
        return Bounded.constant(x.value != 0)
    return Bounded.constant(np.trunc(x.value))


# Ops

_FINITE_VARIANTS = variants("any_shape", STRIDED, EMPTY)
_ALL_VARIANTS = variants("any_shape", STRIDED, EMPTY, SPECIAL_VALUES)
_CASTS = [Variant(f"to_{name}", {"target": name}, forward_only=name not in FORMATS) for name in EVERY_DTYPE]


def _unary(
    name: str,
    function: Callable[[Bounded], Bounded],
    values: Values = _any_values,
    dtypes: Sequence[str] = FLOATS,
    specials: Sequence[float] = NONFINITE,
    output_dtype: str = "",
) -> Op:
    return Op(
        name,
        title=name,
        suite="elementwise",
        build=partial(build, values=values, specials=specials, output_dtype=output_dtype),
        reference=lambda attrs, x: function(x),
        variants=_ALL_VARIANTS if specials else _FINITE_VARIANTS,
        dtypes=dtypes,
    )


def _exact(
    name: str,
    function: Callable[[Array], Array],
    values: Values,
    dtypes: Sequence[str] = FLOATS,
    specials: Sequence[float] = NONFINITE,
    output_dtype: str = "",
) -> Op:
    """An op that has no rounding error and no gradient, so that a NumPy function can be its reference."""
    op = _unary(name, lambda x: Bounded.constant(function(x.value)), values, dtypes, specials, output_dtype)
    return replace(op, differentiable=False)


def _predicate(name: str, function: Callable[[Array], Array], values: Values, dtypes: Sequence[str] = FLOATS) -> Op:
    return _exact(name, function, values, dtypes, specials=(), output_dtype="bool")


OPS = [
    _unary("abs", fn.absolute, dtypes=SIGNED),
    _unary("neg", lambda x: -x, dtypes=SIGNED),
    _unary("square", fn.square, _small, SIGNED),
    _unary("sqrt", fn.sqrt, _positive, specials=OUTSIDE_DOMAIN),
    _unary("rsqrt", rsqrt, _positive, specials=OUTSIDE_DOMAIN),
    _unary("reciprocal", lambda x: 1 / x, _nonzero, specials=OUTSIDE_DOMAIN),
    _unary("exp", fn.exp, _at_any_scale),
    _unary("expm1", fn.expm1, _at_any_scale),
    _unary("log", fn.log, _positive, specials=OUTSIDE_DOMAIN),
    _unary("log2", lambda x: fn.log(x) / math.log(2), _positive, specials=OUTSIDE_DOMAIN),
    _unary("log10", lambda x: fn.log(x) / math.log(10), _positive, specials=OUTSIDE_DOMAIN),
    _unary("log1p", fn.log1p, _positive, specials=OUTSIDE_DOMAIN),
    _unary("sin", fn.sin, _at_any_scale),
    _unary("cos", fn.cos, _at_any_scale),
    _unary("tan", fn.tan, _between(-1.4, 1.4)),
    _unary("asin", fn.asin, _between(-0.9, 0.9)),
    _unary("acos", fn.acos, _between(-0.9, 0.9)),
    _unary("atan", fn.atan, _at_any_scale),
    _unary("sinh", fn.sinh, _at_any_scale),
    _unary("cosh", fn.cosh, _at_any_scale),
    _unary("tanh", fn.tanh, _at_any_scale),
    _unary("asinh", fn.asinh, _at_any_scale),
    _unary("acosh", fn.acosh, _between(1.125, 9)),
    _unary("atanh", fn.atanh, _between(-0.9, 0.9)),
    _unary("erf", fn.erf, _at_any_scale),
    _unary("logit", lambda x: fn.log(x / (1 - x)), _between(0.05, 0.95), specials=()),
    _exact("floor", np.floor, _with_fractions),
    _exact("ceil", np.ceil, _with_fractions),
    _exact("trunc", np.trunc, _with_fractions),
    _exact("sign", np.sign, _any_values, SIGNED, specials=INFINITIES),
    Op("round", "round", "elementwise", build_round, rounded, _ALL_VARIANTS, differentiable=False),
    _predicate("isnan", np.isnan, _with_nonfinite),
    _predicate("isinf", np.isinf, _with_nonfinite),
    _predicate("isfinite", np.isfinite, _with_nonfinite),
    _predicate("logical_not", np.logical_not, _small, ("bool", "int32", "float32")),
    Op(
        "bitwise_not",
        title="bitwise_not",
        suite="elementwise",
        build=build_bitwise_not,
        reference=bitwise_not,
        variants=_FINITE_VARIANTS,
        dtypes=INTEGERS_AND_BOOL,
        differentiable=False,
    ),
    Op(
        "clamp",
        title="clamp",
        suite="elementwise",
        build=build_clamp,
        reference=clamp,
        variants=variants("any_bounds", STRIDED, EMPTY, SPECIAL_VALUES),
        dtypes=NUMBERS,
    ),
    Op("nan_to_num", "replacing NaN and infinities", "elementwise", build_nan_to_num, nan_to_num, _FINITE_VARIANTS),
    Op(
        "to",
        title="casting",
        suite="elementwise",
        build=build_cast,
        reference=cast,
        variants=variants(*_CASTS, STRIDED, EMPTY, base={"target": "float16"}),
        dtypes=EVERY_DTYPE,
    ),
]
