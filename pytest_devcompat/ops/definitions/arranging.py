"""Further ops that join, split and rearrange tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, concatenate
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import (
    MATRICES,
    NONFINITE,
    WITH_AXES,
    choose_axis,
    choose_channels_last,
    choose_shape,
    image_shape,
    variants,
)
from pytest_devcompat.ops.dtypes import FLOATS, Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op

# Cases


def build_rot90(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, MATRICES, may_be_empty=False)
    rank = len(shape)
    axis = choose_axis(choices, rank)
    other = choices.pick("second_axis", [other for other in range(rank) if other != axis % rank])
    attrs = Attributes(turns=choices.pick("turns", (1, 2, 3, -1, 4)), axes=[axis, other])
    return Call({"x": fill.values(shape)}, attrs)


def build_diag(choices: Choices, fill: Fill) -> Call:
    """A vector becomes the diagonal of a matrix, and a matrix gives its diagonal."""
    if choices.pick("rank", (1, 2)) == 1:
        shape = [choices.size("length", 1, 4, (17,))]
        offsets = [0, 1, -2]
    else:
        shape = [choices.size("rows", 1, 4, (17,)), choices.size("columns", 1, 4, (17,))]
        offsets = [offset for offset in (0, 1, -2) if -shape[0] < offset < shape[1]]
    return Call({"x": fill.values(shape)}, Attributes(offset=choices.pick("offset", offsets)))


def build_as_strided(choices: Choices, fill: Fill) -> Call:
    """The strides count in memory, so a binding gives the op a fresh copy of the vector `x`."""
    attrs = Attributes(
        shape=[choices.size("rows", 1, 4), choices.size("columns", 1, 4, (17,))],
        strides=[choices.pick("row_stride", (4, 1, 0, 20)), choices.pick("column_stride", (1, 2, 5))],
        offset=choices.pick("offset", (0, 3)),
    )
    positions = _strided_positions(attrs)
    x = fill.values([positions.max() + 1 + choices.pick("spare", (0, 2))])
    return Call({"x": x}, attrs, facts={"overlaps": len(np.unique(positions)) < positions.size})


def _strided_positions(attrs: Attributes) -> Array:
    rows, columns = np.indices(attrs.shape)
    return np.asarray(attrs.offset + rows * attrs.strides[0] + columns * attrs.strides[1])


def build_select(choices: Choices, fill: Fill) -> Call:
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    axis = choose_axis(choices, len(shape))
    index = choices.size("position", 0, shape[axis] - 1)
    if choices.flag("from_the_end"):
        index -= shape[axis]
    return Call({"x": fill.values(shape)}, Attributes(axis=axis, index=index))


def build_tensor_split(choices: Choices, fill: Fill) -> Call:
    """`attrs.sections` is a number of parts, which need not divide the length, or a list of places to cut at."""
    shape = choose_shape(choices, WITH_AXES, may_be_empty=False)
    axis = choose_axis(choices, len(shape))
    parts = choices.pick("parts", (2, 3))
    shape[axis] += parts - 1
    sections = [1, shape[axis] - 1][: parts - 1] if choices.flag("at_places") else parts
    return Call({"x": fill.values(shape)}, Attributes(axis=axis, sections=sections))


def _choose_part_names(choices: Choices) -> str:
    return "xyz"[: choices.pick("parts", (2, 3, 1))]


def _joining_call(inputs: dict[str, Array]) -> Call:
    """`attrs.parts` is what a binding writes as the arguments, such as "x, y"."""
    return Call(inputs, Attributes(parts=", ".join(inputs)), trainable=tuple(inputs))


def build_stacking(choices: Choices, fill: Fill, horizontal: bool) -> Call:
    shape = choose_shape(choices, (2, 1, 3), may_be_empty=False)
    axis = 1 if horizontal and len(shape) > 1 else 0
    # Vectors that are stacked vertically become rows, so they must have one length.
    lengths_may_differ = horizontal or len(shape) > 1
    inputs: dict[str, Array] = {}
    for name in _choose_part_names(choices):
        if inputs and lengths_may_differ:
            shape[axis] = choices.size(f"length_{name}", 1, 3)
        inputs[name] = fill.values(shape)
    return _joining_call(inputs)


def build_block_diag(choices: Choices, fill: Fill) -> Call:
    inputs = {}
    for name in _choose_part_names(choices):
        inputs[name] = fill.values([choices.size(f"rows_{name}", 1, 3), choices.size(f"columns_{name}", 1, 4)])
    return _joining_call(inputs)


def build_temporal_shift(choices: Choices, fill: Fill) -> Call:
    """The first axis holds the frames of each clip, one clip after another."""
    attrs = Attributes(
        frames=choices.size("frames", 1, 4),
        ratio=choices.pick("ratio", (0.25, 0.125, 0.375)),
        channels_last=choose_channels_last(choices),
    )
    images = choices.size("batch", 1, 2) * attrs.frames
    channels = choices.size("channels", 3, 9, (16, 17))
    sizes = [choices.size("size_h", 1, 3), choices.size("size_w", 1, 3)]
    return Call({"x": fill.values(image_shape(images, channels, sizes, attrs.channels_last))}, attrs)


# References


def rot90(attrs: Attributes, x: Bounded) -> Bounded:
    return x.rearranged(lambda positions: np.rot90(positions, attrs.turns, attrs.axes))


def diag(attrs: Attributes, x: Bounded) -> Bounded:
    # The positions count from 1 here, so that a 0 marks a place beside the diagonal.
    positions = np.diag(x.positions() + 1, attrs.offset)
    return x.take(np.maximum(positions - 1, 0)).where(positions > 0)


def as_strided(attrs: Attributes, x: Bounded) -> Bounded:
    return x.take(_strided_positions(attrs))


def selected(attrs: Attributes, x: Bounded) -> Bounded:
    return x.rearranged(lambda positions: positions.take(attrs.index, attrs.axis))


def tensor_split(attrs: Attributes, x: Bounded) -> tuple[Bounded, ...]:
    return tuple(x.take(part) for part in np.array_split(x.positions(), attrs.sections, attrs.axis))


def hstack(attrs: Attributes, **parts: Bounded) -> Bounded:
    return concatenate(list(parts.values()), 0 if parts["x"].ndim == 1 else 1)


def vstack(attrs: Attributes, **parts: Bounded) -> Bounded:
    return concatenate([part.rearranged(np.atleast_2d) for part in parts.values()], 0)


def block_diag(attrs: Attributes, **parts: Bounded) -> Bounded:
    width = sum(part.shape[1] for part in parts.values())
    bands = []
    before = 0
    for part in parts.values():
        rows, columns = part.shape
        left = Bounded.constant(np.zeros((rows, before)))
        right = Bounded.constant(np.zeros((rows, width - before - columns)))
        bands.append(concatenate([left, part, right], 1))
        before += columns
    return concatenate(bands, 0)


def temporal_shift(attrs: Attributes, x: Bounded) -> Bounded:
    """The first share of the channels comes from the frame before, and the second share from the frame after."""
    images = x.move_axis(-1, 1) if attrs.channels_last else x
    count, channels = images.shape[:2]
    steps = np.zeros(channels, int)
    steps[: int(2 * attrs.ratio * channels)] = 1
    steps[: int(attrs.ratio * channels)] = -1
    sources = np.arange(count)[:, None] + steps
    is_same_clip = sources // attrs.frames == np.arange(count)[:, None] // attrs.frames
    shifted = images[sources % count, np.arange(channels)].where(is_same_clip[..., None, None])
    return shifted.move_axis(1, -1) if attrs.channels_last else shifted


# Ops


def _op(name: str, build: Builder, reference: Callable[..., Any], dtypes: Sequence[str] = (*FLOATS, "int64")) -> Op:
    return Op(name, name, "views", build, reference, variants("any_shape"), dtypes=dtypes, specials=NONFINITE)


OPS = [
    _op("rot90", build_rot90, rot90),
    _op("diag", build_diag, diag),
    _op("as_strided", build_as_strided, as_strided),
    _op("select", build_select, selected),
    _op("tensor_split", build_tensor_split, tensor_split),
    _op("hstack", partial(build_stacking, horizontal=True), hstack),
    _op("vstack", partial(build_stacking, horizontal=False), vstack),
    _op("block_diag", build_block_diag, block_diag),
    _op("temporal_shift", build_temporal_shift, temporal_shift, FLOATS),
]
