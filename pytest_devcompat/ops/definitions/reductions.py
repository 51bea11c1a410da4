"""Reductions along axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded, concatenate, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    INFINITIES,
    NONFINITE,
    SPECIAL_VALUES,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
    with_specials,
)
from pytest_devcompat.ops.dtypes import FLOATS, NUMBERS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Call, Op, Variant

Values = Callable[[Choices, Fill, Sequence[int], int], Array]
"""Also takes the number of elements that make one result."""


def ordinary(c: Choices, fill: Fill, shape: Sequence[int], count: int) -> Array:
    return fill.values(shape)


def _apart(c: Choices, fill: Fill, shape: Sequence[int], count: int) -> Array:
    return fill.quarters(shape) if c.flag("ties") else fill.distinct(shape)


def factors(c: Choices, fill: Fill, shape: Sequence[int], count: int) -> Array:
    """So near 1 in size that their product fits every dtype."""
    count = max(count, 1)
    if fill.integers:
        sizes = np.where(fill.random.uniform(size=shape) < 1 / count, 2, 1)
    else:
        sizes = np.exp(fill.random.uniform(-1, 1, shape) / math.sqrt(count))
    return fill.rounded(sizes * fill.signs(shape) * ~(c.flag("zeros") & fill.mask(shape, 1 / count)))


def _truths(c: Choices, fill: Fill, shape: Sequence[int], count: int) -> Array:
    """About half of the results are true."""
    return fill.rounded(fill.mask(shape, 0.7 / max(count, 1)) ^ c.flag("mostly_true"))


def _logits(c: Choices, fill: Fill, shape: Sequence[int], count: int) -> Array:
    return fill.values(shape, c.pick("scale", (1, 32)))


def _with_nan(c: Choices, fill: Fill, shape: Sequence[int], count: int) -> Array:
    return fill.sprinkled(fill.values(shape), [math.nan])


def build(
    c: Choices,
    fill: Fill,
    values: Values = ordinary,
    axes: Sequence[str] = ("one", "all", "several"),
    specials: Sequence[float] = (),
    result: str = "",
    widens: bool = False,
    fewest: int = 0,
    options: dict[str, Sequence[Any]] | None = None,
) -> Call:
    """An op that `widens` may return any integer dtype for another. It reduces at least `fewest` elements."""
    shape = choose_shape(c, WITH_AXES, may_be_empty=not fewest)
    how = c.pick("axes", [kind for kind in axes if kind != "several" or len(shape) > 1])
    a = Attributes(
        axis=None if how == "all" else choose_axis(c, len(shape)), keepdim=how != "all" and c.flag("keepdim")
    )
    if how == "several":
        a.axis = (a.axis, c.pick("second_axis", [axis for axis in range(len(shape)) if axis != a.axis % len(shape)]))
    a.axes = (
        tuple(range(len(shape))) if how == "all" else tuple(axis % len(shape) for axis in np.ravel(a.axis).tolist())
    )
    shape[a.axes[0]] = max(shape[a.axes[0]], fewest)
    vars(a).update({name: c.pick(name, choices) for name, choices in (options or {}).items()})
    count = math.prod(shape[axis] for axis in a.axes)
    inputs = {"x": with_specials(c, fill, values(c, fill, shape, count), specials)}
    result = ANY_INTEGER if widens and fill.integer_dtype else result
    dtypes = {0: result} if result else {}
    return Call(inputs, a, strided=choose_strided(c, inputs), facts={"reduced": count}, output_dtypes=dtypes)


def _along_last(a: Attributes, x: Bounded, reduce: Callable[[Bounded], Any]) -> Any:
    """Moves the reduced axes to the end, as one."""
    kept = [axis for axis in range(x.ndim) if axis not in a.axes]
    rows = (*(x.shape[axis] for axis in kept), math.prod(x.shape[axis] for axis in a.axes))
    shape = [1 if axis in a.axes else size for axis, size in enumerate(x.shape) if a.keepdim or axis in kept]
    result = reduce(x.take(x.positions().transpose([*kept, *sorted(a.axes)]).reshape(rows)))
    return tuple(part.reshape(shape) for part in result) if isinstance(result, tuple) else result.reshape(shape)


def _product(rows: Bounded) -> Bounded:
    """By pairs, which needs no division for the gradient and so is right at a zero."""
    one = Bounded.constant(np.ones((*rows.shape[:-1], 1)))
    while rows.shape[-1] != 1:
        rows = concatenate([rows, one], -1) if rows.shape[-1] % 2 or not rows.shape[-1] else rows
        rows = rows[..., ::2] * rows[..., 1::2] if rows.shape[-1] > 1 else rows
    return rows


def logsumexp(x: Bounded, axis: int = -1) -> Bounded:
    top = x.value.max(axis, keepdims=True)
    # A kernel may differentiate through the maximum. Two terms then cancel there, and leave their rounding.
    shift = (x - x.value).where((x.value == top) & np.isfinite(top)).sum(axis, keepdims=True) + top
    # The gradient is often taken as exp(x - result), and then has the result's rounding in its exponent.
    return (x - shift).allowing(np.abs(top)).exp(absolute_error=2.0**-30).sum(axis, keepdims=True).log() + shift


def _variance(a: Attributes, rows: Bounded) -> Bounded:
    return f.variance(rows, -1) * (rows.shape[-1] / (rows.shape[-1] - a.correction))


def _root(rows: Bounded, squared: Callable[[Bounded], Bounded]) -> Bounded:
    """At 0 the root has no gradient, and near 0 it magnifies the square's error beyond any bound."""
    flat = f.near(squared(rows), 0)
    squares = squared(rows.with_open_gradient(np.broadcast_to(flat, rows.shape), math.inf))
    root = select(flat, Bounded.constant(np.sqrt(squares.value)).allowing(ANY_FINITE), (squares + flat).sqrt())
    return root.with_open_gradient(flat, math.inf)  # for the second gradient of the upstream one


def vector_norm(rows: Bounded, order: int | str) -> Bounded:
    if order == 2:
        return _root(rows, lambda x: f.square(x).sum(-1, keepdims=True))
    sizes = f.absolute(rows)
    return sizes.sum(-1, keepdims=True) if order == 1 else f.extreme(sizes, -1, True)[0]


def _median(rows: Bounded) -> Bounded:
    """The lower of the two middle elements, where there are two."""
    index = np.argsort(rows.value, -1)[..., (rows.shape[-1] - 1) // 2, None]
    equal = rows.value == np.take_along_axis(rows.value, index, -1)
    tied = equal & (equal.sum(-1, keepdims=True) > 1)
    return rows.with_open_gradient(tied).take(np.take_along_axis(rows.positions(), index, -1))


def _reduction(
    name: str,
    reduce: Callable[[Attributes, Bounded], Any],
    dtypes: Sequence[str] = FLOATS,
    more: Sequence[Variant] = (),
    **how: Any,
) -> Op:
    listed = [*more, STRIDED, *[EMPTY] * (not how.get("fewest")), *[SPECIAL_VALUES] * ("specials" in how)]
    return Op(
        name,
        name,
        "reductions",
        partial(build, **how),
        lambda a, x: _along_last(a, x, partial(reduce, a)),
        variants("any_axes", *listed, base={"zeros": False, "scale": 1}),
        dtypes=dtypes,
        differentiable="result" not in how,
    )


def _extreme(name: str, largest: bool, part: int | slice, **how: Any) -> Op:
    how = {"values": _apart, "specials": INFINITIES, "fewest": 1, **how}
    return _reduction(name, lambda a, rows: f.extreme(rows, -1, largest)[part], NUMBERS, **how)


def _counting(name: str, function: Callable[..., Array], dtypes: Sequence[str], result: str) -> Op:
    return _reduction(
        name, lambda a, rows: Bounded.constant(function(rows.value, -1)), dtypes, values=_truths, result=result
    )


_SPREAD: dict[str, Any] = {"fewest": 2, "options": {"correction": (1, 0)}}
WITH_ZEROS = Variant("with_zeros", {"zeros": True}, dtypes=("float32",))

OPS = [
    _reduction("sum", lambda a, rows: rows.sum(-1), (*NUMBERS, "bool"), specials=NONFINITE, widens=True),
    _reduction("mean", lambda a, rows: rows.mean(-1), specials=NONFINITE, fewest=1),
    _reduction("nansum", lambda a, rows: rows.where(~np.isnan(rows.value)).sum(-1), values=_with_nan),
    _reduction("prod", lambda a, rows: _product(rows), SIGNED, [WITH_ZEROS], values=factors, widens=True),
    _extreme("amax", True, 0),
    _extreme("amin", False, 0),
    _extreme("argmax", True, 1, axes=("one", "all"), result=ANY_INTEGER),
    _extreme("argmin", False, 1, axes=("one", "all"), result=ANY_INTEGER),
    _counting("all", np.all, ("bool",), "bool"),
    _counting("any", np.any, ("bool",), "bool"),
    _counting("count_nonzero", np.count_nonzero, ("float32", "float16", "int32", "bool"), ANY_INTEGER),
    _reduction(
        "logsumexp",
        lambda a, rows: logsumexp(rows),
        more=[Variant("large_values", {"scale": 32}, dtypes=("float32", "float16"))],
        values=_logits,
        axes=("one", "several"),
        fewest=1,
    ),
    _reduction("var", _variance, **_SPREAD),
    _reduction("std", lambda a, rows: _root(rows, partial(_variance, a)), **_SPREAD),
    _reduction("vector_norm", lambda a, rows: vector_norm(rows, a.order), fewest=1, options={"order": (2, 1, "inf")}),
    _reduction("median", lambda a, rows: _median(rows), SIGNED, values=_apart, axes=("one",), fewest=1),
]
