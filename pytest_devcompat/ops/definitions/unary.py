"""Functions of one element at a time."""

from __future__ import annotations

import math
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
    INFINITIES,
    NONFINITE,
    SPECIAL_VALUES,
    STRIDED,
    choose_shape,
    choose_strided,
    variants,
    with_specials,
)
from pytest_devcompat.ops.dtypes import DTYPES, EVERY_DTYPE, FLOATS, FORMATS, NUMBERS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

Domain = Callable[[Choices, Fill, list[int]], Array]


def _anywhere(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.values(shape)


def _small(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.small(shape)


def _near_and_far(c: Choices, fill: Fill, shape: list[int]) -> Array:
    """Where a series or an argument reduction may give out."""
    return fill.values(shape, c.pick("scale", (1, 2.0**-6, 2)))


def _positive(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.positive(shape, c.pick("scale", (1, 2.0**-4, 16)))


def _nonzero(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.nonzero(shape)


def _quarters(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.rounded(fill.values(shape) / 2) if fill.integers else fill.values(shape, 4)


def _between(low: float, high: float) -> Domain:
    return lambda c, fill, shape: fill.between(shape, low, high)


def _with_nonfinite(c: Choices, fill: Fill, shape: list[int]) -> Array:
    return fill.sprinkled(fill.values(shape), NONFINITE)


def build(
    c: Choices,
    fill: Fill,
    domain: Domain = _anywhere,
    specials: Sequence[float] = (),
    result: str = "",
    options: dict[str, Sequence[Any]] | None = None,
) -> Call:
    inputs = {"x": with_specials(c, fill, domain(c, fill, choose_shape(c)), specials)}
    a = Attributes(**{name: c.pick(name, values) for name, values in (options or {}).items()})
    return Call(inputs, a, strided=choose_strided(c, inputs), output_dtypes={0: result} if result else {})


def rsqrt(x: Bounded) -> Bounded:
    """Of -inf it is NaN, though the power of -0.5 is 0 there."""
    return select(x.value == -np.inf, np.nan, f.power(x, -0.5))


def _unary(
    name: str,
    reference: Callable[[Bounded], Bounded],
    domain: Domain = _anywhere,
    dtypes: Sequence[str] = FLOATS,
    specials: Sequence[float] = NONFINITE,
) -> Op:
    listed = variants("any_shape", STRIDED, EMPTY, *[SPECIAL_VALUES] * bool(specials))
    builder = partial(build, domain=domain, specials=specials)
    return Op(name, name, "elementwise", builder, lambda a, x: reference(x), listed, dtypes=dtypes)


def _steps(name: str, function: Callable[[Array], Array], specials: Sequence[float] = NONFINITE, **rest: Any) -> Op:
    op = _unary(name, lambda x: Bounded.constant(function(x.value)), specials=specials, **{"domain": _quarters, **rest})
    return replace(op, differentiable=False)


def _test(name: str, function: Callable[[Array], Array], domain: Domain, dtypes: Sequence[str] = FLOATS) -> Op:
    op = _steps(name, function, (), dtypes=dtypes)
    return replace(op, build=partial(build, domain=domain, result="bool"))


def build_round(c: Choices, fill: Fill) -> Call:
    call = build(c, fill, _quarters, NONFINITE)
    call.attributes.halves_to_even = c.convention("rounds_halves_to_even", True)
    return call


def rounded(a: Attributes, x: Bounded) -> Bounded:
    return Bounded.constant(np.rint(x.value)).allowing(ANY_FINITE * (x.value % 1 == 0.5) * (not a.halves_to_even))


def build_bitwise_not(c: Choices, fill: Fill) -> Call:
    call = build(c, fill)
    call.attributes.all_ones = {"uint8": 255, "bool": 1}.get(fill.dtype.name, -1)
    return call


def build_clamp(c: Choices, fill: Fill) -> Call:
    call = build(c, fill, _small, INFINITIES)
    sides = c.pick("bounds", ("both", "low", "high", "equal"))
    call.attributes.low = None if sides == "high" else 1
    call.attributes.high = None if sides == "low" else 1 if sides == "equal" else 3
    return call


def clamped(a: Attributes, x: Bounded) -> Bounded:
    return f.clamp(x, -math.inf if a.low is None else a.low, math.inf if a.high is None else a.high)


def nan_to_num(a: Attributes, x: Bounded) -> Bounded:
    replacements = np.nan_to_num(x.value, nan=a.nan, posinf=a.posinf, neginf=a.neginf)
    return select(np.isfinite(x.value), x, replacements)


def build_cast(c: Choices, fill: Fill) -> Call:
    target, shape = c.pick("target", EVERY_DTYPE), choose_shape(c)
    # What a value outside the target's range becomes is left open by C, and so by every framework.
    wide = target in ("int32", "int64") and fill.dtype.name != "int64"
    x = fill.values(shape) if wide else fill.small(shape)
    inputs = {"x": fill.rounded(np.abs(x)) if target == "uint8" else x}
    a = Attributes(target=target)
    return Call(inputs, a, strided=choose_strided(c, inputs), output_dtypes={0: target})


def cast(a: Attributes, x: Bounded) -> Bounded:
    return x if a.target in FORMATS else Bounded.constant(x.value != 0 if a.target == "bool" else np.trunc(x.value))


_UNIT = _between(-0.9, 0.9)
_OUTSIDE = (*NONFINITE, 0.0, -1.0)
_CASTS = [Variant(f"to_{name}", {"target": name}, forward_only=name not in FORMATS) for name in DTYPES]

OPS = [
    _unary("abs", f.absolute, dtypes=SIGNED),
    _unary("neg", lambda x: -x, dtypes=SIGNED),
    _unary("square", f.square, _small, SIGNED),
    _unary("sqrt", f.sqrt, _positive, specials=_OUTSIDE),
    _unary("rsqrt", rsqrt, _positive, specials=_OUTSIDE),
    _unary("reciprocal", lambda x: 1 / x, _nonzero, specials=_OUTSIDE),
    _unary("exp", f.exp, _near_and_far),
    _unary("expm1", f.expm1, _near_and_far),
    _unary("log", f.log, _positive, specials=_OUTSIDE),
    _unary("log2", lambda x: f.log(x) / math.log(2), _positive, specials=_OUTSIDE),
    _unary("log10", lambda x: f.log(x) / math.log(10), _positive, specials=_OUTSIDE),
    _unary("log1p", f.log1p, _positive, specials=_OUTSIDE),
    _unary("sin", f.sin, _near_and_far),
    _unary("cos", f.cos, _near_and_far),
    _unary("tan", f.tan, _between(-1.4, 1.4)),
    _unary("asin", f.asin, _UNIT),
    _unary("acos", f.acos, _UNIT),
    _unary("atan", f.atan, _near_and_far),
    _unary("sinh", f.sinh, _near_and_far),
    _unary("cosh", f.cosh, _near_and_far),
    _unary("tanh", f.tanh, _near_and_far),
    _unary("asinh", f.asinh, _near_and_far),
    _unary("acosh", f.acosh, _between(1.125, 9)),
    _unary("atanh", f.atanh, _UNIT),
    _unary("erf", f.erf, _near_and_far),
    _unary("logit", lambda x: f.log(x / (1 - x)), _between(0.05, 0.95), specials=()),
    _steps("floor", np.floor),
    _steps("ceil", np.ceil),
    _steps("trunc", np.trunc),
    _steps("sign", np.sign, INFINITIES, domain=_anywhere, dtypes=SIGNED),
    replace(_steps("round", np.rint), build=build_round, reference=rounded),
    _test("isnan", np.isnan, _with_nonfinite),
    _test("isinf", np.isinf, _with_nonfinite),
    _test("isfinite", np.isfinite, _with_nonfinite),
    _test("logical_not", np.logical_not, _small, ("bool", "int32", "float32")),
    replace(
        _steps("bitwise_not", np.invert, (), dtypes=("int32", "int64", "uint8", "bool")),
        build=build_bitwise_not,
        reference=lambda a, x: Bounded.constant(a.all_ones - x.value),
    ),
    Op(
        "clamp",
        "clamp",
        "elementwise",
        build_clamp,
        clamped,
        variants("any_bounds", STRIDED, EMPTY, SPECIAL_VALUES),
        dtypes=NUMBERS,
    ),
    Op(
        "nan_to_num",
        "replacing NaN and infinities",
        "elementwise",
        partial(build, domain=_with_nonfinite, options={"nan": (0.0, 2.0), "posinf": (8.0,), "neginf": (-0.5,)}),
        nan_to_num,
        variants("any_shape", STRIDED, EMPTY),
    ),
    Op(
        "to",
        "casting",
        "elementwise",
        build_cast,
        cast,
        variants(*_CASTS, STRIDED, EMPTY, base={"target": "float16"}),
        dtypes=EVERY_DTYPE,
    ),
]
