"""Ops that only move elements: views, joins, splits and padding."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, concatenate, select, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    EMPTY,
    MATRICES,
    STRIDED,
    WITH_AXES,
    choose_axis,
    choose_shape,
    choose_strided,
    variants,
)
from pytest_devcompat.ops.dtypes import FLOATS, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

MOVED_DTYPES = (*FLOATS, "int64", "uint8", "bool")
"""One of each width, since these kernels copy bytes."""

Options = Callable[[Choices, Attributes, list[int]], None]
"""Chooses the attributes, and may change the shape to suit them."""


def _move(
    name: str,
    options: Options,
    move: Callable[[Attributes, Array], Any],
    ranks: Sequence[int] = WITH_AXES,
    more: Sequence[Variant] = (STRIDED, EMPTY),
    dtypes: Sequence[str] = MOVED_DTYPES,
) -> Op:
    """`move` rearranges an array of positions, counted from 1 so that 0 can stand for a zero that it adds."""

    def build(c: Choices, fill: Fill) -> Call:
        a, shape = Attributes(), choose_shape(c, ranks, may_be_empty=EMPTY in more)
        options(c, a, shape)
        inputs = {"x": fill.values(shape)}
        return Call(inputs, a, strided=choose_strided(c, inputs))

    def reference(a: Attributes, x: Bounded) -> Bounded | tuple[Bounded, ...]:
        padded = concatenate([Bounded.constant([0]), x.reshape((x.value.size,))], 0)
        moved = move(a, x.positions() + 1)
        return tuple(map(padded.take, moved)) if isinstance(moved, list) else padded.take(moved)

    return Op(name, name, "views", build, reference, variants("any_shape", *more), dtypes=dtypes)


def _axis(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis = choose_axis(c, len(shape))


def _two_axes(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis, rank = choose_axis(c, len(shape)), len(shape)
    a.other = c.pick("second_axis", [axis for axis in range(-rank, rank) if (axis - a.axis) % rank])


def _reshape(c: Choices, a: Attributes, shape: list[int]) -> None:
    how = c.pick("into", ("flat", "reversed", "rows", "one_more_axis"))
    a.shape = {"flat": (-1,), "reversed": tuple(shape[::-1]), "rows": (-1, shape[0]), "one_more_axis": (1, *shape)}[how]


def _flatten(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.start = c.size("start", 0, len(shape) - 1)
    a.end = c.size("end", a.start, len(shape) - 1)
    a.into = (*shape[: a.start], math.prod(shape[a.start : a.end + 1]), *shape[a.end + 1 :])


def _squeeze(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis = choose_axis(c, len(shape))
    shape[a.axis] = 1


def _unsqueeze(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis = choose_axis(c, len(shape) + 1)


def _permute(c: Choices, a: Attributes, shape: list[int]) -> None:
    left = list(range(len(shape)))
    a.order = tuple(left.pop(left.index(c.pick(f"order_{place}", left[::-1]))) for place in range(len(shape)))


def _expand(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.shape = (*[2] * c.flag("new_axis"), *shape)
    shape[choose_axis(c, len(shape))] = 1


def _narrow(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis = choose_axis(c, len(shape))
    a.start = c.size("start", 0, shape[a.axis] - 1)
    a.length = c.size("length", 1, shape[a.axis] - a.start)


def _slice(c: Choices, a: Attributes, shape: list[int]) -> None:
    axis = c.pick("axis", tuple(range(len(shape))))
    start, stop = c.pick("start", ("", 1, -2)), c.pick("stop", ("", -1, 3, 99))
    step = c.pick("step", (2, 1, 3, -1, -2))
    a.slice = (*[slice(None)] * axis, slice(None if start == "" else start, None if stop == "" else stop, step))
    if not len(range(shape[axis])[a.slice[-1]]):
        start, stop, a.slice = "", "", (*a.slice[:-1], slice(None, None, step))
    a.key = ":, " * axis + f"{start}:{stop}:{step}"


def _split(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis = choose_axis(c, len(shape))
    a.sections = [shape[a.axis], *(c.size(f"section_{part}", 1, 3) for part in range(c.size("more_sections", 1, 2)))]
    shape[a.axis] = sum(a.sections)


def _chunk(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis, a.chunks = choose_axis(c, len(shape)), c.size("chunks", 1, 3)
    shape[a.axis] *= a.chunks


def _unbind(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis = choose_axis(c, len(shape))
    shape[a.axis] = min(shape[a.axis], 4)


def _some_axes(c: Choices, a: Attributes, shape: list[int]) -> None:
    (_two_axes if len(shape) > 1 and c.flag("two_axes") else _axis)(c, a, shape)
    a.axes = (a.axis, a.other) if hasattr(a, "other") else (a.axis,)


def _roll(c: Choices, a: Attributes, shape: list[int]) -> None:
    _some_axes(c, a, shape)
    a.shifts = tuple(c.pick(f"shift_{place}", (1, -1, 0, 2, -7)) for place in range(len(a.axes)))


def _tile(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.repeats = tuple(c.size(f"repeats_{place}", 1, 2 + (not place)) for place in range(c.size("repeated_axes", 1, 3)))


def _repeat(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.axis, a.repeats = choose_axis(c, len(shape)), c.size("repeats", 1, 3)


def _offset(c: Choices, a: Attributes, shape: list[int]) -> None:
    a.offset = c.pick("offset", (0, 1, -1, 2, -3))


def _diagonal(c: Choices, a: Attributes, shape: list[int]) -> None:
    _two_axes(c, a, shape)
    a.offset = c.pick("offset", [k for k in (0, 1, -1, 2) if -shape[a.axis] < k < shape[a.other]])


def _diagonal_matrices(a: Attributes, x: Array) -> Array:
    size = x.shape[-1] + abs(a.offset)
    result = np.zeros((*x.shape[:-1], size, size), int)
    result[..., np.eye(size, k=a.offset, dtype=bool)] = x
    return result


def _short_rows(c: Choices, a: Attributes, shape: list[int]) -> None:
    _offset(c, a, shape)
    shape[-1] = min(shape[-1], 17)


def _factor(*multiplied: int) -> Options:
    def options(c: Choices, a: Attributes, shape: list[int]) -> None:
        a.factor = c.size("factor", 1, 3)
        for axis in multiplied:
            shape[axis] *= a.factor

    return options


def _pixel_shuffle(a: Attributes, x: Array) -> Array:
    (n, _, h, w), r = x.shape, a.factor
    return x.reshape(n, -1, r, r, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, -1, h * r, w * r)


def _pixel_unshuffle(a: Attributes, x: Array) -> Array:
    (n, c, h, w), r = x.shape, a.factor
    return x.reshape(n, c, h // r, r, w // r, r).transpose(0, 1, 3, 5, 2, 4).reshape(n, -1, h // r, w // r)


def _channel_shuffle(a: Attributes, x: Array) -> Array:
    return x.reshape(len(x), a.factor, -1, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)


def _join(name: str, join: Callable[[Sequence[Bounded], int], Bounded]) -> Op:
    def build(c: Choices, fill: Fill) -> Call:
        shape = choose_shape(c, WITH_AXES)
        a, inputs = Attributes(axis=choose_axis(c, len(shape) + (join is stack))), {}
        for part in "xyz"[: c.size("parts", 1, 3)]:
            if join is concatenate and part != "x":
                shape[a.axis] = c.size(f"length_{part}", 1, 3)
            inputs[part] = fill.values(shape)
        a.parts = f"[{', '.join(inputs)}]"
        return Call(inputs, a, tuple(inputs), choose_strided(c, inputs))

    def reference(a: Attributes, **parts: Bounded) -> Bounded:
        return join(list(parts.values()), a.axis)

    return Op(name, name, "views", build, reference, variants("any_shape", STRIDED, EMPTY), dtypes=MOVED_DTYPES)


def build_pad(c: Choices, fill: Fill) -> Call:
    a = Attributes(how=c.pick("how", tuple(_PADDINGS)), rank=c.pick("spatial_axes", (2, 1, 3)), sides=())
    sizes = {axis: c.size(f"size_{axis}", 1, 4, (17,) * (axis == "w")) for axis in "dhw"[3 - a.rank :]}
    for axis, size in reversed(sizes.items()):
        most = min(3, {"reflect": size - 1, "circular": size}.get(a.how, 3))
        a.sides += (c.size(f"before_{axis}", 0, most), c.size(f"after_{axis}", 0, most))
    a.value = c.pick("value", (0, 2)) if a.how == "constant" else None
    inputs = {"x": fill.values([c.size("batch", 1, 2), c.size("channels", 1, 3), *sizes.values()])}
    return Call(inputs, a, strided=choose_strided(c, inputs))


def pad(a: Attributes, x: Bounded) -> Bounded:
    widths = [(0, 0), (0, 0), *np.reshape(a.sides, (-1, 2))[::-1].tolist()]
    positions = np.pad(x.positions() + 1, widths, _PADDINGS[a.how])
    return select(positions > 0, x.take(np.maximum(positions - 1, 0)), a.value or 0)


_PADDINGS: dict[str, Any] = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_IMAGES: dict[str, Any] = {"ranks": (4,), "more": [STRIDED], "dtypes": FLOATS}

OPS = [
    _move("clone", lambda c, a, shape: None, lambda a, x: x),
    _move("reshape", _reshape, lambda a, x: x.reshape(a.shape), more=[STRIDED]),
    _move("flatten", _flatten, lambda a, x: x.reshape(a.into)),
    _move("squeeze", _squeeze, lambda a, x: x.squeeze(a.axis), more=[STRIDED]),
    _move("unsqueeze", _unsqueeze, lambda a, x: np.expand_dims(x, a.axis)),
    _move("permute", _permute, lambda a, x: x.transpose(a.order), MATRICES),
    _move("movedim", _two_axes, lambda a, x: np.moveaxis(x, a.axis, a.other), MATRICES),
    _move("broadcast_to", _expand, lambda a, x: np.broadcast_to(x, a.shape), more=[STRIDED]),
    _move("narrow", _narrow, lambda a, x: x.take(range(a.start, a.start + a.length), a.axis), more=[STRIDED]),
    _move("slice", _slice, lambda a, x: x[a.slice], more=[STRIDED]),
    _move("split", _split, lambda a, x: np.split(x, np.cumsum(a.sections)[:-1], a.axis), more=[STRIDED]),
    _move("chunk", _chunk, lambda a, x: np.split(x, a.chunks, a.axis), more=[STRIDED]),
    _move("unbind", _unbind, lambda a, x: list(np.moveaxis(x, a.axis, 0)), more=[STRIDED]),
    _move("flip", _some_axes, lambda a, x: np.flip(x, a.axes)),
    _move("roll", _roll, lambda a, x: np.roll(x, a.shifts, a.axes)),
    _move("tile", _tile, lambda a, x: np.tile(x, a.repeats), (2, 1, 3)),
    _move("repeat_interleave", _repeat, lambda a, x: x.repeat(a.repeats, a.axis)),
    _move("tril", _offset, lambda a, x: np.tril(x, a.offset), MATRICES),
    _move("triu", _offset, lambda a, x: np.triu(x, a.offset), MATRICES),
    _move("diagonal", _diagonal, lambda a, x: x.diagonal(a.offset, a.axis, a.other), MATRICES, [STRIDED]),
    _move("diag_embed", _short_rows, _diagonal_matrices, (2, 1), [STRIDED]),
    _move("pixel_shuffle", _factor(1, 1), _pixel_shuffle, **_IMAGES),
    _move("pixel_unshuffle", _factor(2, 3), _pixel_unshuffle, **_IMAGES),
    _move("channel_shuffle", _factor(1), _channel_shuffle, **_IMAGES),
    _join("cat", concatenate),
    _join("stack", stack),
    Op(
        "pad",
        "padding",
        "views",
        build_pad,
        pad,
        variants(*(Variant(how, {"how": how}) for how in _PADDINGS), STRIDED),
        dtypes=(*FLOATS, "int64"),
    ),
]
