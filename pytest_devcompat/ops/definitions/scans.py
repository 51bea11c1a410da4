"""Running sums, products and extremes, and differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded, concatenate
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.definitions import reductions
from pytest_devcompat.ops.dtypes import FLOATS, SIGNED
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Call, Op, Variant


def build(c: Choices, fill: Fill, values: reductions.Values, widens: bool = False, differences: bool = False) -> Call:
    shape = choose_shape(c, WITH_AXES)
    a = Attributes(axis=choose_axis(c, len(shape)))
    if differences:
        a.n = c.pick("n", (1, 2))
        shape[a.axis] += a.n
    inputs = {"x": values(c, fill, shape, shape[a.axis])}
    dtypes = {0: ANY_INTEGER} if widens and fill.integer_dtype else {}
    return Call(inputs, a, strided=choose_strided(c, inputs), output_dtypes=dtypes)


def _running_sum(rows: Bounded) -> Bounded:
    count = rows.shape[-1]
    return (rows.reshape((*rows.shape[:-1], 1, count)) @ np.triu(np.ones((count, count)))).reshape(rows.shape)


def _running_product(rows: Bounded) -> Bounded:
    """By doubling the reach of each element."""
    reach = 1
    while reach < rows.shape[-1]:
        rows, reach = concatenate([rows[..., :reach], rows[..., reach:] * rows[..., :-reach]], -1), 2 * reach
    return rows


def _running_logsumexp(rows: Bounded) -> Bounded:
    # Kernels go step by step in the logarithms, and each step rounds at the size of the result.
    steps = np.sqrt(rows.shape[-1]) * np.abs(rows.value).max(-1, keepdims=True, initial=0)
    return _running_sum(rows.allowing(steps).exp()).log()


def _running_extreme(rows: Bounded, sign: int) -> tuple[Bounded, Bounded]:
    values = sign * rows.value
    best = np.maximum.accumulate(values, -1)
    index = np.maximum.accumulate(np.where(values == best, np.arange(rows.shape[-1]), 0), -1)
    equal = (values[..., None, :] == best[..., None]) & np.tri(rows.shape[-1], dtype=bool)
    tied = equal.sum(-1) > 1
    rows = rows.with_open_gradient((equal & tied[..., None]).any(-2))
    chosen = rows.take(np.take_along_axis(rows.positions(), index, -1))
    return chosen, Bounded.constant(index).allowing(ANY_FINITE * tied)


def _differences(a: Attributes, rows: Bounded) -> Bounded:
    for _ in range(a.n):
        rows = rows[..., 1:] - rows[..., :-1]
    return rows


def _scan(
    name: str,
    scan: Callable[[Attributes, Bounded], Any],
    dtypes: Sequence[str],
    more: Sequence[Variant] = (),
    **how: Any,
) -> Op:
    def reference(a: Attributes, x: Bounded) -> Any:
        result = scan(a, x.move_axis(a.axis, -1))
        if isinstance(result, tuple):
            return tuple(part.move_axis(-1, a.axis) for part in result)
        return result.move_axis(-1, a.axis)

    listed = variants("any_axis", *more, STRIDED, EMPTY, base={"zeros": False})
    builder = partial(build, **{"values": reductions.ordinary, **how})
    return Op(name, name, "reductions", builder, reference, listed, dtypes=dtypes, index_outputs=(1,))


OPS = [
    _scan("cumsum", lambda a, rows: _running_sum(rows), SIGNED, widens=True),
    _scan(
        "cumprod",
        lambda a, rows: _running_product(rows),
        SIGNED,
        [reductions.WITH_ZEROS],
        values=reductions.factors,
        widens=True,
    ),
    _scan("cummax", lambda a, rows: _running_extreme(rows, 1), SIGNED),
    _scan("cummin", lambda a, rows: _running_extreme(rows, -1), SIGNED),
    _scan("logcumsumexp", lambda a, rows: _running_logsumexp(rows), FLOATS),
    _scan("diff", _differences, SIGNED, differences=True),
]
