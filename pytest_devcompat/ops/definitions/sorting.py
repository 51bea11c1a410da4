"""Sorting, top-k, unique elements, searching and counting."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import (
    INFINITIES,
    OUT_OF_RANGE,
    SPECIAL_VALUES,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_shape,
    choose_strided,
    spoil_index,
    variants,
    with_specials,
)
from pytest_devcompat.ops.dtypes import SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def build_sort(c: Choices, fill: Fill, limited: bool = False) -> Call:
    shape = choose_shape(c, WITH_AXES, may_be_empty=False)
    a = Attributes(axis=choose_axis(c, len(shape)), descending=c.flag("descending"))
    a.k = c.size("k", 1, shape[a.axis]) if limited else shape[a.axis]
    x = fill.quarters(shape) if c.flag("ties") else fill.distinct(shape)
    inputs = {"x": with_specials(c, fill, x, INFINITIES)}
    return Call(inputs, a, strided=choose_strided(c, inputs))


def ordered(a: Attributes, x: Bounded) -> tuple[Bounded, Bounded]:
    """The first k values and their indices. Equal elements may come in any order."""
    rows = x.move_axis(a.axis, -1)
    order = np.argsort(-rows.value if a.descending else rows.value, -1)
    same = np.diff(np.nan_to_num(np.take_along_axis(rows.value, order, -1)) / 2) == 0
    edge = np.zeros((*rows.shape[:-1], 1), bool)
    tied = np.concatenate([same, edge], -1) | np.concatenate([edge, same], -1)
    rows = rows.with_open_gradient(np.take_along_axis(tied, order.argsort(-1), -1))
    values = rows.take(np.take_along_axis(rows.positions(), order[..., : a.k], -1))
    indices = Bounded.constant(order[..., : a.k]).allowing(ANY_FINITE * tied[..., : a.k])
    return values.move_axis(-1, a.axis), indices.move_axis(-1, a.axis)


def build_unique(c: Choices, fill: Fill) -> Call:
    x = fill.quarters([c.size("size", 1, 12, VECTOR_EDGES)])
    a = Attributes(is_sorted=c.convention("unique_sorts", True))
    return Call({"x": x.repeat(fill.indices(x.shape, 3) + 1) + 0}, a, ())  # adding 0 leaves no negative zero


def unique(a: Attributes, x: Bounded) -> tuple[Bounded, Bounded]:
    """The values, and each element's place among them."""
    values, first, inverse = np.unique(x.value, return_index=True, return_inverse=True)
    order = np.arange(len(values)) if a.is_sorted else first.argsort()
    return Bounded.constant(values[order]), Bounded.constant(order.argsort()[inverse])


def unique_consecutive(a: Attributes, x: Bounded) -> tuple[Bounded, Bounded, Bounded]:
    """The values, each element's place among them, and their counts."""
    starts = np.append(True, x.value[1:] != x.value[:-1])
    inverse = starts.cumsum() - 1
    return Bounded.constant(x.value[starts]), Bounded.constant(inverse), Bounded.constant(np.bincount(inverse))


def build_searchsorted(c: Choices, fill: Fill) -> Call:
    rows = [c.size("rows", 1, 3)] * c.flag("batched")
    x = np.sort(fill.quarters([*rows, c.size("size", 1, 8, VECTOR_EDGES)]))
    wanted = fill.quarters([*rows, c.size("searched", 1, 5, (17,))])
    return Call({"x": x, "wanted": wanted}, Attributes(right=c.flag("right")), ())


def searchsorted(a: Attributes, x: Bounded, wanted: Bounded) -> Bounded:
    before = (np.less_equal if a.right else np.less)(x.value[..., None, :], wanted.value[..., None])
    return Bounded.constant(before.sum(-1))


def build_bincount(c: Choices, fill: Fill) -> Call:
    bins = c.size("bins", 1, 6, (33,))
    a = Attributes(minlength=c.pick("minlength", (0, 8)))
    index = fill.indices([c.size("size", 1, 8, VECTOR_EDGES)], bins, c.pick("index_dtype", ("int32", "int64")))
    call = Call({"index": index, "x": fill.values(index.shape)}, a, ())
    return spoil_index(c, fill, call, "index", bins, 0)


def bincount(a: Attributes, index: Array, x: Bounded) -> Bounded:
    return x.scatter_add(np.abs(index), (max(a.minlength, np.abs(index).max() + 1),))


def _op(
    name: str,
    build: Callable[[Choices, Fill], Call],
    reference: Callable[..., Any],
    indices: Sequence[int],
    more: Sequence[Variant] = (),
    **rest: Any,
) -> Op:
    rest = {"dtypes": SIGNED, "differentiable": False, **rest}
    return Op(name, name, "sorting", build, reference, variants("any_shape", *more), index_outputs=indices, **rest)


_EDGES = (STRIDED, SPECIAL_VALUES)

OPS = [
    _op("sort", build_sort, lambda a, x: ordered(a, x)[0], (), _EDGES, differentiable=True),
    _op("argsort", build_sort, lambda a, x: ordered(a, x)[1], (0,), _EDGES),
    _op("topk", partial(build_sort, limited=True), ordered, (1,), _EDGES, differentiable=True),
    _op("unique", build_unique, unique, (1,)),
    _op("unique_consecutive", build_unique, unique_consecutive, (1, 2)),
    _op("searchsorted", build_searchsorted, searchsorted, (0,)),
    # The output grows to fit a large index, so only a negative one is out of range.
    _op("bincount", build_bincount, bincount, (), OUT_OF_RANGE[-1:], dtypes=("float32", "float64")),
]
