"""Convolution and its transpose, 1d to 3d, and the windows of an image as columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices, any_value, at_least
from pytest_devcompat.ops.common import AXES, EMPTY, STRIDED, choose_batch, choose_strided, variants
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def _choose_windows(c: Choices, a: Attributes, transposed: bool, is_wide: bool) -> None:
    """`a.sizes` are those of the image that the windows lie on, which is a transposed convolution's output."""
    axes = AXES[a.rank]
    a.kernel = tuple(c.size(f"kernel_{axis}", 1, 3, (5, 7) if a.rank < 3 and not is_wide else ()) for axis in axes)
    a.stride = tuple(c.size(f"stride_{axis}", 1, 2 if a.rank == 3 else 3) for axis in axes)
    a.dilation = tuple(c.size(f"dilation_{axis}", 1, 2) for axis in axes)
    spans = [d * (k - 1) + 1 for k, d in zip(a.kernel, a.dilation, strict=True)]
    explicit = a.padding_mode == "explicit"
    a.padding = tuple(
        c.size(f"padding_{x}", 0, (s - transposed) // 2) if explicit else 0 for x, s in zip(axes, spans, strict=True)
    )
    a.sizes, a.output_padding, along_axes = [], (), []
    for axis, kernel, stride, dilation, pad, span in zip(
        axes, a.kernel, a.stride, a.dilation, a.padding, spans, strict=True
    ):
        smallest = 1 if transposed or a.padding_mode == "same" else max(1, span - 2 * pad)
        edges = (16, 17, 33) if axis == "w" and a.rank < 3 and not is_wide else ()
        size = c.size(f"size_{axis}", smallest, smallest + (6, 4, 2)[a.rank - 1], edges)
        if transposed:
            a.output_padding += (c.size(f"output_padding_{axis}", 0, stride - 1),)
            size = (size - 1) * stride - 2 * pad + span + a.output_padding[-1]
        sides = windows.same_padding(size, span, stride) if a.padding_mode == "same" else (pad, pad)
        a.sizes.append(size)
        along_axes.append(windows.sliding(size, kernel, stride, sides, dilation, False, False))
    a.windows = windows.across_axes(along_axes, a.sizes)


def build(c: Choices, fill: Fill, rank: int, transposed: bool) -> Call:
    a = Attributes(rank=rank, batch=choose_batch(c, 2))
    grouping = c.pick("grouping", ("none", "grouped", "depthwise"))
    wide = (16, 17) if grouping != "grouped" and rank < 3 else ()
    a.groups = 1 if grouping == "none" else c.size("groups", 2, 4, wide)
    a.inputs = a.groups * (1 if grouping == "depthwise" else c.size("channels", 1 + (a.groups > 1), 3, wide))
    a.outputs = a.groups * c.size("filters", 1, 2 + (a.groups == 1), wide if a.groups == 1 else ())
    a.padding_mode = "explicit" if transposed else c.pick("padding", ("explicit", "same", "valid"))
    _choose_windows(c, a, transposed, max(a.inputs, a.outputs) > 12)
    a.channels_last = c.pick("layout", ("channels_first", "channels_last")) == "channels_last"
    sizes = a.windows.shape if transposed else a.sizes
    channels = (a.inputs, a.outputs // a.groups) if transposed else (a.outputs, a.inputs // a.groups)
    inputs = {
        "x": fill.small((a.batch, *sizes, a.inputs) if a.channels_last else (a.batch, a.inputs, *sizes)),
        "weight": fill.small((*channels, *a.kernel)),
    }
    a.bias = "bias" if c.flag("bias") else None
    if a.bias:
        inputs["bias"] = fill.small([a.outputs])
    facts = {"is_dilated": max(a.dilation) > 1, "is_strided": max(a.stride) > 1, "pads_output": any(a.output_padding)}
    facts["tap_meets_only_padding"] = not a.windows.inside.any(0).all()
    return Call(inputs, a, tuple(inputs), choose_strided(c, inputs), facts)


def _positions(found: windows.Windows, batch: int, channels: int, pixels: int) -> Array:
    """Flat positions in an image, by batch, channel, place in the window and window."""
    return np.arange(batch * channels).reshape(batch, channels, 1, 1) * pixels + found.positions.T


def columns_of(image: Bounded, found: windows.Windows) -> Bounded:
    batch, channels, *sizes = image.shape
    return image.take(_positions(found, batch, channels, math.prod(sizes))).where(found.inside.T)


def image_of(columns: Bounded, found: windows.Windows, shape: tuple[int, ...]) -> Bounded:
    """Where windows overlap, their columns add up."""
    positions = _positions(found, shape[0], shape[1], math.prod(shape[2:]))
    return columns.reshape(positions.shape).where(found.inside.T).scatter_add(positions, shape)


def convolved(image: Bounded, weight: Bounded, found: windows.Windows, groups: int = 1) -> Bounded:
    batch, filters, terms = image.shape[0], weight.shape[0], math.prod(weight.shape[1:])
    columns = columns_of(image, found).reshape((batch, groups, terms, len(found.positions)))
    return (weight.reshape((groups, -1, terms)) @ columns).reshape((batch, filters, *found.shape))


def convolution(
    a: Attributes, x: Bounded, weight: Bounded, bias: Bounded | None = None, transposed: bool = False
) -> Bounded:
    x = x.move_axis(-1, 1) if a.channels_last else x
    if transposed:
        pixels = x.reshape((a.batch, a.groups, a.inputs // a.groups, len(a.windows.positions)))
        columns = weight.reshape((a.groups, a.inputs // a.groups, -1)).move_axis(1, 2) @ pixels
        result = image_of(columns, a.windows, (a.batch, a.outputs, *a.sizes))
    else:
        result = convolved(x, weight, a.windows, a.groups)
    result = result + bias.reshape((-1, *[1] * a.rank)) if bias else result
    return result.move_axis(1, -1) if a.channels_last else result


def build_columns(c: Choices, fill: Fill, folds: bool) -> Call:
    a = Attributes(rank=2, batch=c.size("batch", 1, 2), channels=c.size("channels", 1, 3), padding_mode="explicit")
    _choose_windows(c, a, False, False)
    a.sizes = tuple(a.sizes)
    columns = (a.batch, a.channels * math.prod(a.kernel), len(a.windows.positions))
    inputs = {"x": fill.values(columns if folds else (a.batch, a.channels, *a.sizes))}
    return Call(inputs, a, strided=choose_strided(c, inputs))


def unfold(a: Attributes, x: Bounded) -> Bounded:
    return columns_of(x, a.windows).reshape((a.batch, -1, len(a.windows.positions)))


def fold(a: Attributes, x: Bounded) -> Bounded:
    return image_of(x, a.windows, (a.batch, a.channels, *a.sizes))


def _variants(rank: int, transposed: bool) -> Iterator[Variant]:
    undilated: dict[str, Any] = {f"dilation_{axis}": 1 for axis in AXES[rank]}
    unpadded: dict[str, Any] = {f"output_padding_{axis}": 0 for axis in AXES[rank]}
    plain = {"grouping": "none", "padding": "explicit", "layout": "channels_first", **undilated, **unpadded}
    free = dict.fromkeys(plain, any_value) | {"padding": "explicit"}
    listed: dict[str, dict[str, Any]] = {
        "strided_and_padded": {},
        "grouped": {"grouping": "grouped"},
        "depthwise": {"grouping": "depthwise"},
        "dilated": dict.fromkeys(undilated, any_value) | {"dilation_w": 2, "kernel_w": at_least(2)},
        "channels_last": {"layout": "channels_last"},
    }
    if transposed:
        listed["output_padding"] = dict.fromkeys(unpadded, any_value) | {"stride_w": 2, "output_padding_w": 1}
    else:
        listed["string_padding"] = {"padding": ("same", "valid"), "dilation_w": any_value}
    named = (Variant(name, pins) for name, pins in (listed | {"combined": free}).items())
    yield from variants(*named, STRIDED, EMPTY, base=plain)


OPS = [
    *(
        Op(
            f"conv{'_transpose' * transposed}{rank}d",
            f"{'transposed ' * transposed}convolution",
            "convolution",
            partial(build, rank=rank, transposed=transposed),
            partial(convolution, transposed=transposed),
            tuple(_variants(rank, transposed)),
            compiled_by_default=(common := rank == 2 and not transposed),
            mixed_by_default=common,
            deployed_by_default=common,
        )
        for transposed in (False, True)
        for rank in (2, 1, 3)
    ),
    Op(
        "unfold",
        "windows as columns",
        "convolution",
        partial(build_columns, folds=False),
        unfold,
        variants("any_windows", STRIDED),
    ),
    Op(
        "fold",
        "columns as windows",
        "convolution",
        partial(build_columns, folds=True),
        fold,
        variants("any_windows", STRIDED),
    ),
]
