"""Reading and writing elements by index or by mask."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    MATRICES,
    OUT_OF_RANGE,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_index_dtype,
    choose_shape,
    choose_strided,
    spoil_index,
    variants,
)
from pytest_devcompat.ops.dtypes import EVERY_DTYPE, FLOATS, SIGNED, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes, Call, Op, Variant

NO_INDICES = Variant("no_indices", {"empty": True}, dtypes=("float32",))
_KEYS: dict[str, tuple[int, Callable[[Array], Any]]] = {
    ":, index": (1, lambda index: np.s_[:, index]),
    "index": (0, lambda index: index),
    "..., index": (-1, lambda index: np.s_[..., index]),
    "index, ::2": (0, lambda index: np.s_[index, ::2]),
    "None, :, index": (1, lambda index: np.s_[None, :, index]),
}
"""Each as source text, with the axis that it indexes."""


def _start(c: Choices, fill: Fill, ranks: Sequence[int] = WITH_AXES) -> tuple[Call, list[int]]:
    shape = choose_shape(c, ranks, may_be_empty=False)
    inputs = {"x": fill.values(shape)}
    return Call(inputs, strided=choose_strided(c, inputs)), shape


def _count(c: Choices, most: int = 5) -> int:
    return 0 if c.flag("empty") else c.size("indices", 1, most, (17,) if most == 5 else ())


def _with_source(call: Call, source: Array) -> None:
    call.inputs["source"], call.trainable = source, ("x", "source")


def build_along_axis(c: Choices, fill: Fill, writes: str = "") -> Call:
    """A list of indices on one axis."""
    call, shape = _start(c, fill)
    axis = call.attributes.axis = choose_axis(c, len(shape))
    size, shape[axis] = shape[axis], _count(c)
    call.inputs["index"] = fill.indices([shape[axis]], size, choose_index_dtype(c))
    if writes == "source":
        _with_source(call, fill.values(shape))
    elif writes:
        call.attributes.value = c.pick("value", (2, 0, -3))
    return spoil_index(c, fill, call, "index", size, -size)


def _selected(a: Attributes, x: Bounded, index: Array) -> Array:
    # A call with an index out of range has no right answer, but its shapes are still needed.
    return x.positions().take(index, a.axis, mode="wrap")


def _written(x: Bounded, positions: Array, source: Bounded, accumulates: bool) -> Bounded:
    added = source.scatter_add(positions, x.shape)
    return x + added if accumulates else select(np.isin(x.positions(), positions), added, x)


def index_fill(a: Attributes, x: Bounded, index: Array) -> Bounded:
    return select(np.isin(x.positions(), _selected(a, x, index)), a.value, x)


def build_elementwise(c: Choices, fill: Fill, writes: str = "") -> Call:
    """An index for each element. Which of two assignments to one place wins is open, so those are distinct."""
    call, shape = _start(c, fill)
    axis = call.attributes.axis = choose_axis(c, len(shape))
    size, dtype = shape[axis], choose_index_dtype(c)
    order = fill.random.uniform(size=shape).argsort(axis)
    shape[axis] = _count(c, min(size, 4) if writes == "assign" else 4)
    distinct = order.take(np.arange(shape[axis]), axis, mode="wrap").astype(dtype)
    call.inputs["index"] = distinct if writes == "assign" else fill.indices(shape, size, dtype)
    if writes:
        _with_source(call, fill.values(shape))
    return spoil_index(c, fill, call, "index", size, -size)


def _gathered(a: Attributes, x: Bounded, index: Array) -> Array:
    return np.take_along_axis(x.positions(), index % x.shape[a.axis], a.axis)


def build_index_put(c: Choices, fill: Fill) -> Call:
    call, shape = _start(c, fill, MATRICES)
    accumulate = call.attributes.accumulate = c.flag("accumulate")
    cells = shape[0] * shape[1]
    count = _count(c, 4 if accumulate else min(cells, 4))
    flat = fill.indices([count], cells) if accumulate else fill.random.permutation(cells)[:count]
    dtype = choose_index_dtype(c)
    call.inputs["index"], call.inputs["column"] = (part.astype(dtype) for part in np.divmod(flat, shape[1]))
    _with_source(call, fill.values([count, *shape[2:]]))
    return spoil_index(c, fill, call, "index", shape[0], -shape[0])


def index_put(a: Attributes, x: Bounded, index: Array, column: Array, source: Bounded) -> Bounded:
    return _written(x, x.positions()[index % x.shape[0], column], source, a.accumulate)


def build_take(c: Choices, fill: Fill) -> Call:
    call, shape = _start(c, fill)
    size = math.prod(shape)
    index = fill.indices([_count(c), *[2] * c.flag("matrix_of_indices")], size, choose_index_dtype(c))
    call.inputs["index"] = index - size if c.flag("from_the_end") else index
    return spoil_index(c, fill, call, "index", size, -size)


def build_getitem(c: Choices, fill: Fill) -> Call:
    call, shape = _start(c, fill, MATRICES)
    a = call.attributes
    a.key = c.pick("key", tuple(_KEYS))
    a.size = shape[_KEYS[a.key][0]]
    index = fill.indices([_count(c)], a.size, choose_index_dtype(c))
    call.inputs["index"] = index - a.size if c.flag("from_the_end") else index
    return spoil_index(c, fill, call, "index", a.size, -a.size)


def build_masked(c: Choices, fill: Fill, fills: bool) -> Call:
    call, shape = _start(c, fill)
    mask_shape = shape[-1:] if c.flag("mask_broadcasts") else shape
    call.inputs["mask"] = fill.mask(mask_shape, c.pick("hits", (0.5, 0.1, 1))) & (not c.flag("empty"))
    if fills:
        call.attributes.value = c.pick("value", ("value", 1, 0))
        if call.attributes.value == "value":
            call.inputs["value"], call.trainable = fill.values(()), ("x", "value")
        elif not (c.flag("integer_value") or fill.integer_dtype):
            call.attributes.value = float(call.attributes.value)
    return call


def masked_fill(a: Attributes, x: Bounded, mask: Array, value: Bounded | None = None) -> Bounded:
    return select(np.broadcast_to(mask, x.shape), value or a.value, x)


def build_nonzero(c: Choices, fill: Fill) -> Call:
    call, shape = _start(c, fill)
    call.inputs["x"] = fill.rounded(call.inputs["x"] * fill.indices(shape, 2) * (not c.flag("empty")))
    call.output_dtypes = {0: ANY_INTEGER}
    return call


def _ids(c: Choices, fill: Fill, size: int) -> Array:
    return fill.indices([_count(c), *[3] * c.flag("matrix_of_indices")], size, choose_index_dtype(c))


def build_embedding(c: Choices, fill: Fill) -> Call:
    rows, width = c.size("rows", 1, 5, (33,)), c.size("width", 1, 4, (16, 17, 33, 64))
    a = Attributes(padding=c.size("padding_index", 0, rows - 1) if c.flag("has_padding") else None)
    x = fill.values((rows, width))
    if a.padding is not None:
        x[a.padding] = 0  # as the layers start it: Paddle returns zeros for that row, and others what it holds
    return spoil_index(c, fill, Call({"x": x, "index": _ids(c, fill, rows)}, a), "index", rows, 0)


def embedding(a: Attributes, x: Bounded, index: Array) -> Bounded:
    return x[index % x.shape[0]].where((index != a.padding)[..., None])


def build_one_hot(c: Choices, fill: Fill) -> Call:
    a = Attributes(classes=c.size("classes", 1, 5, (17, 33)))
    index = _ids(c, fill, a.classes).astype(fill.dtype.name)
    result = c.convention("one_hot_dtype", ANY_INTEGER)
    return spoil_index(c, fill, Call({"index": index}, a, (), output_dtypes={0: result}), "index", a.classes, 0)


def _op(
    name: str,
    build: Callable[[Choices, Fill], Call],
    reference: Callable[..., Bounded],
    dtypes: Sequence[str] = SIGNED,
    more: Sequence[Variant] = (STRIDED, NO_INDICES, *OUT_OF_RANGE),
    **rest: Any,
) -> Op:
    return Op(name, name, "indexing", build, reference, variants("any_indices", *more), dtypes=dtypes, **rest)


_MASK_VARIANTS = (STRIDED, NO_INDICES)

OPS = [
    _op("index_select", build_along_axis, lambda a, x, index: x.take(_selected(a, x, index)), EVERY_DTYPE),
    _op(
        "index_add",
        partial(build_along_axis, writes="source"),
        lambda a, x, index, source: _written(x, _selected(a, x, index), source, True),
    ),
    _op("index_fill", partial(build_along_axis, writes="value"), index_fill),
    _op("gather", build_elementwise, lambda a, x, index: x.take(_gathered(a, x, index)), EVERY_DTYPE),
    _op(
        "scatter",
        partial(build_elementwise, writes="assign"),
        lambda a, x, index, source: _written(x, _gathered(a, x, index), source, False),
    ),
    _op(
        "scatter_add",
        partial(build_elementwise, writes="add"),
        lambda a, x, index, source: _written(x, _gathered(a, x, index), source, True),
    ),
    _op("index_put", build_index_put, index_put),
    _op("take", build_take, lambda a, x, index: x.take(index % x.value.size)),
    _op("getitem", build_getitem, lambda a, x, index: x[_KEYS[a.key][1](index % a.size)], EVERY_DTYPE),
    replace(
        _op("masked_fill", partial(build_masked, fills=True), masked_fill),
        variants=variants(
            "any_indices",
            Variant("integer_value", {"value": (1, 0), "integer_value": True}, dtypes=FLOATS),
            *_MASK_VARIANTS,
            base={"integer_value": False},
        ),
    ),
    _op(
        "masked_select",
        partial(build_masked, fills=False),
        lambda a, x, mask: x[np.broadcast_to(mask, x.shape)],
        SIGNED,
        _MASK_VARIANTS,
    ),
    _op(
        "nonzero",
        build_nonzero,
        lambda a, x: Bounded.constant(np.argwhere(x.value)),
        EVERY_DTYPE,
        _MASK_VARIANTS,
        differentiable=False,
    ),
    _op("embedding", build_embedding, embedding, FLOATS, (NO_INDICES, *OUT_OF_RANGE)),
    _op(
        "one_hot",
        build_one_hot,
        lambda a, index: Bounded.constant(index[..., None] == np.arange(a.classes)),
        ("int64", "int32"),
        [replace(variant, dtypes=("int64",)) for variant in (NO_INDICES, *OUT_OF_RANGE)],
        differentiable=False,
    ),
]
