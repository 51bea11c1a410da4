"""Running sums, products and extremes, and differences.

Each reference here works along the last axis, and `_scan` moves the case's axis there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, concatenate
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    INFINITIES,
    NONFINITE,
    STRIDED,
    WITH_AXES,
    call_of_one_input,
    choose_axis,
    choose_shape,
    variants,
)
from pytest_devcompat.ops.definitions import reductions
from pytest_devcompat.ops.dtypes import FLOATS, SIGNED
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Builder, Call, Op, Variant


def build(choices: Choices, fill: Fill, values: reductions.Values = reductions.ordinary, widens: bool = False) -> Call:
    """An op that `widens` may return another integer dtype than it was given."""
    shape = choose_shape(choices, WITH_AXES)
    attrs = Attributes(axis=choose_axis(choices, len(shape)))
    x = values(choices, fill, shape, shape[attrs.axis])
    output_dtype = ANY_INTEGER if widens and fill.integer_dtype else ""
    return call_of_one_input(choices, x, attrs, output_dtype)


def build_diff(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES)
    attrs = Attributes(axis=choose_axis(choices, len(shape)), n=choices.pick("n", (1, 2)))
    # Each difference makes the axis one shorter, so the result has the chosen shape.
    shape[attrs.axis] += attrs.n
    return call_of_one_input(choices, fill.values(shape), attrs)


def cumsum(attrs: Attributes, rows: Bounded) -> Bounded:
    return rows.cumsum()


def cumprod(attrs: Attributes, rows: Bounded) -> Bounded:
    """After each round, an element is the product of the last `reach` inputs up to it. Each round doubles `reach`."""
    rows = fn.divided_out(rows)
    reach = 1
    while reach < rows.shape[-1]:
        finished = rows[..., :reach]
        extended = rows[..., reach:] * rows[..., :-reach]
        rows = concatenate([finished, extended], -1)
        reach *= 2
    return rows


def logcumsumexp(attrs: Attributes, rows: Bounded) -> Bounded:
    # Kernels apply logaddexp step by step, and each step is rounded at the size of the result.
    # In a long row, the last result is larger than any element.
    sizes = np.maximum(np.abs(rows.value), np.logaddexp.accumulate(rows.value, -1))
    error_of_steps = np.sqrt(rows.shape[-1]) * sizes.max(-1, keepdims=True, initial=0)
    return cumsum(attrs, rows.allowing(error_of_steps).exp()).log()


def cummax(attrs: Attributes, rows: Bounded) -> tuple[Bounded, Bounded]:
    return _running_extreme(rows, np.maximum)


def cummin(attrs: Attributes, rows: Bounded) -> tuple[Bounded, Bounded]:
    return _running_extreme(rows, np.minimum)


def _running_extreme(rows: Bounded, extreme_of: np.ufunc) -> tuple[Bounded, Bounded]:
    """The values and their indices. In a tie, a kernel may name any of the elements and give it the gradient."""
    length = rows.shape[-1]
    extremes = extreme_of.accumulate(rows.value, -1)
    own_index_if_extreme = np.where(rows.value == extremes, np.arange(length), 0)
    index = np.maximum.accumulate(own_index_if_extreme, -1)
    # The outputs that have the same extreme form a run. Each input in the run that equals it is a candidate.
    is_candidate = rows.value == extremes
    starts_run = np.ones(rows.shape, bool)
    starts_run[..., 1:] = extremes[..., 1:] != extremes[..., :-1]
    run_start = np.maximum.accumulate(np.where(starts_run, np.arange(length), 0), -1)
    is_tied = index != run_start
    runs = starts_run.cumsum().reshape(rows.shape)
    in_a_tie = is_candidate & np.isin(runs, runs[is_tied])
    values = rows.with_open_gradient(in_a_tie).take_along_axis(index, -1)
    return values, Bounded.constant(index).allowing_any(is_tied)


def diff(attrs: Attributes, rows: Bounded) -> Bounded:
    for _ in range(attrs.n):
        rows = rows[..., 1:] - rows[..., :-1]
    return rows


def _scan(
    name: str,
    build: Builder,
    along_last_axis: Callable[[Attributes, Bounded], Bounded | tuple[Bounded, ...]],
    dtypes: Sequence[str],
    extra_variants: Sequence[Variant] = (),
) -> Op:
    def reference(attrs: Attributes, x: Bounded) -> Bounded | tuple[Bounded, ...]:
        result = along_last_axis(attrs, x.move_axis(attrs.axis, -1))
        if isinstance(result, tuple):
            return tuple(part.move_axis(-1, attrs.axis) for part in result)
        return result.move_axis(-1, attrs.axis)

    specials = INFINITIES if name in ("cummax", "cummin") else NONFINITE
    listed = variants("any_axis", *extra_variants, STRIDED, EMPTY, base={"zeros": False})
    return Op(name, name, "reductions", build, reference, listed, dtypes=dtypes, index_outputs=(1,), specials=specials)


OPS = [
    _scan("cumsum", partial(build, widens=True), cumsum, SIGNED),
    _scan("cumprod", partial(build, values=reductions.factors, widens=True), cumprod, SIGNED, [reductions.WITH_ZEROS]),
    _scan("cummax", build, cummax, SIGNED),
    _scan("cummin", build, cummin, SIGNED),
    _scan("logcumsumexp", build, logcumsumexp, FLOATS),
    _scan("diff", build_diff, diff, SIGNED),
]
