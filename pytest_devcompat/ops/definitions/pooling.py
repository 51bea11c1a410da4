"""Average, max and adaptive pooling, 1d to 3d."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices, PinTest, any_value, at_least, other_than, same_as
from pytest_devcompat.ops.common import (
    AXES,
    INFINITIES,
    NONFINITE,
    choose_channels_last,
    choose_strided,
    image_shape,
    pin_axes,
)
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

NEAR_TIE = 2.0**-10
"""Two maxima that are this close are equal to a device that compares in half precision."""
HUGE = 1e300
"""Stands for infinity while maxima are compared."""
EXTRA_SIZE = {1: 8, 2: 6, 3: 3}
"""By rank, how much longer than its smallest possible size an axis usually gets."""
FEW_CHANNELS = 4


# Cases


def build_sliding(choices: Choices, fill: Fill, rank: int, is_max: bool) -> Call:
    attrs = _choose_batch(choices, rank)
    _choose_kernel(choices, attrs, is_max)
    if not is_max:
        attrs.count_include_pad = choices.flag("count_include_pad")
        attrs.divisor = choices.pick("divisor_override", (0, 1, 3, 4)) if rank > 1 else 0
    _choose_sliding_windows(choices, attrs)
    facts = {
        "window_beyond_input": not attrs.windows.inside.any(axis=1).all(),
        "window_overhangs_padding": not attrs.windows.inside_padding.all(),
        "window_crosses_border": not attrs.windows.inside.all(),
        "stride_exceeds_kernel": any(attrs.stride[axis] > attrs.kernel[axis] for axis in range(rank)),
        "room_for_one_window": attrs.sizes[-1] - attrs.kernel[-1] < attrs.stride[-1],
    }
    return _call(choices, fill, attrs, is_max, facts)


def build_adaptive(choices: Choices, fill: Fill, rank: int, is_max: bool) -> Call:
    attrs = _choose_batch(choices, rank)
    attrs.count_include_pad = False
    attrs.divisor = 0
    largest_output = 3 if rank == 3 else 5
    attrs.output_size = tuple(choices.size(f"output_{axis}", 1, largest_output) for axis in AXES[rank])
    attrs.sizes = [_choose_size(choices, attrs, axis, smallest=1) for axis in AXES[rank]]
    sizes_and_counts = list(zip(attrs.sizes, attrs.output_size, strict=True))
    along_axes = [windows.adaptive(size, count) for size, count in sizes_and_counts]
    attrs.windows = windows.across_axes(along_axes, attrs.sizes)
    facts = {"uneven_windows": any(size % count != 0 for size, count in sizes_and_counts)}
    return _call(choices, fill, attrs, is_max, facts)


def _choose_batch(choices: Choices, rank: int) -> Attributes:
    attrs = Attributes(rank=rank)
    attrs.batch = 0 if choices.flag("empty_batch") else choices.size("batch", 1, 2)
    attrs.channels = choices.size("channels", 1, FEW_CHANNELS, (16, 17, 33) if rank < 3 else (17,))
    attrs.channels_last = choose_channels_last(choices)
    return attrs


def _choose_kernel(choices: Choices, attrs: Attributes, is_max: bool) -> None:
    axes = AXES[attrs.rank]
    if attrs.rank == 3:
        attrs.kernel = tuple(choices.size(f"kernel_{axis}", 1, 3) for axis in axes)
    else:
        attrs.kernel = tuple(choices.size(f"kernel_{axis}", 1, 4, (7,)) for axis in axes)
    attrs.stride = tuple(choices.size(f"stride_{axis}", 1, 3) for axis in axes)
    attrs.same = choices.pick("padding", ("explicit", "same")) == "same"
    attrs.padding = (0,) * attrs.rank
    attrs.dilation = (1,) * attrs.rank
    attrs.ceil_mode = False
    if attrs.same:
        return
    attrs.padding = tuple(
        choices.size(f"padding_{axis}", 0, kernel // 2) for axis, kernel in zip(axes, attrs.kernel, strict=True)
    )
    attrs.ceil_mode = choices.flag("ceil_mode")
    if is_max:
        attrs.dilation = tuple(choices.size(f"dilation_{axis}", 1, 2) for axis in axes)


def _choose_sliding_windows(choices: Choices, attrs: Attributes) -> None:
    """Chooses the size of each axis so that at least one window fits."""
    keep_empty = choices.convention("ceil_mode_keeps_empty_window", False)
    attrs.sizes = []
    along_axes = []
    settings = zip(AXES[attrs.rank], attrs.kernel, attrs.stride, attrs.padding, attrs.dilation, strict=True)
    for axis, kernel, stride, padding, dilation in settings:
        smallest = max(dilation, windows.span(kernel, dilation) - 2 * padding)
        size = _choose_size(choices, attrs, axis, smallest)
        sides = windows.same_padding(size, kernel, stride) if attrs.same else (padding, padding)
        attrs.sizes.append(size)
        along_axes.append(windows.sliding(size, kernel, stride, sides, dilation, attrs.ceil_mode, keep_empty))
    attrs.windows = windows.across_axes(along_axes, attrs.sizes)


def _choose_size(choices: Choices, attrs: Attributes, axis: str, smallest: int) -> int:
    # Either the channels or the width may be long, and never both. That keeps a case to a few thousand elements.
    may_be_long = axis == "w" and attrs.channels <= FEW_CHANNELS
    edges = VECTOR_EDGES if may_be_long else ()
    return choices.size(f"size_{axis}", smallest, smallest + EXTRA_SIZE[attrs.rank], edges)


def _call(choices: Choices, fill: Fill, attrs: Attributes, is_max: bool, facts: dict[str, Any]) -> Call:
    shape = image_shape(attrs.batch, attrs.channels, attrs.sizes, attrs.channels_last)
    attrs.return_indices = False
    if is_max:
        if not attrs.channels_last:
            attrs.return_indices = choices.flag("return_indices")
        x = _choose_values_for_max(choices, fill, shape)
        facts["window_all_minus_infinity"] = _has_window_of_minus_infinity(attrs, x)
    else:
        x = _choose_values_for_average(choices, fill, shape)
    inputs = {"x": x}
    return Call(inputs, attrs, strided=choose_strided(choices, inputs), facts=facts)


def _choose_values_for_average(choices: Choices, fill: Fill, shape: tuple[int, ...]) -> Array:
    if choices.pick("values", ("ordinary", "nonfinite")) == "nonfinite":
        return fill.sprinkled(fill.values(shape), NONFINITE, share=0.1)
    return fill.values(shape)


def _choose_values_for_max(choices: Choices, fill: Fill, shape: tuple[int, ...]) -> Array:
    kind = choices.pick("values", ("ordinary", "tied", "nonfinite"))
    if kind == "tied":
        return np.sign(fill.values(shape))
    if kind == "nonfinite":
        # There is no NaN here, because IEEE 754 defines one maximum that returns NaN and another that skips it.
        return fill.sprinkled(fill.distinct(shape), INFINITIES, share=0.1)
    return fill.distinct(shape)


def _has_window_of_minus_infinity(attrs: Attributes, x: Array) -> bool:
    is_minus_infinity = x == -np.inf
    if not is_minus_infinity.any():
        return False
    inside = attrs.windows.inside
    has_nothing_larger = (is_minus_infinity.take(_window_positions(attrs, x.shape)) | ~inside).all(-1)
    return bool((has_nothing_larger & inside.any(-1)).any())


# References


def average_pool(attrs: Attributes, x: Bounded) -> Bounded:
    """`attrs.divisor` is 0 unless the case overrides the number that each sum is divided by."""
    inside = attrs.windows.inside
    elements = x.take(_window_positions(attrs, x.shape))
    if inside.all():
        divisor = attrs.divisor if attrs.divisor else inside.shape[-1]
        return _as_output(attrs, elements.sum(-1) / divisor)
    counted = attrs.windows.inside_padding if attrs.count_include_pad else inside
    divisor = attrs.divisor if attrs.divisor else np.maximum(counted.sum(-1), 1)
    average = elements.where(inside).sum(-1) / divisor
    # A window that holds no element of the input has no defined average.
    return _as_output(attrs, average.allowing_any(~inside.any(-1)))


def max_pool(attrs: Attributes, x: Bounded) -> Bounded | tuple[Bounded, Bounded]:
    inside = attrs.windows.inside
    positions = _window_positions(attrs, x.shape)
    # Padding must lose even to an input of -inf, so the input's infinities are made finite for the comparison.
    finite = np.nan_to_num(x.value, neginf=-HUGE, posinf=HUGE)
    candidates = np.where(inside, finite.take(positions), -np.inf)
    best = candidates.argmax(-1, keepdims=True)
    largest = np.take_along_axis(candidates, best, -1)
    best_positions = np.take_along_axis(positions, best, -1)[..., 0]

    # Where several elements of a window tie, the kernel may give the gradient to any of them.
    is_maximum = inside & (candidates >= largest - NEAR_TIE * np.abs(largest))
    is_tied = is_maximum.sum(-1) > 1
    in_a_tie = np.zeros(x.value.size, bool)
    in_a_tie[positions[is_maximum & is_tied[..., None]]] = True
    maxima = x.with_open_gradient(in_a_tie.reshape(x.shape)).take(best_positions)

    # A window that holds no element of the input may give anything, even an infinity.
    is_empty = ~inside.any(-1)
    if is_empty.any():
        maxima = maxima.where(~is_empty).allowing(np.where(is_empty, np.inf, 0))
    if not attrs.return_indices:
        return _as_output(attrs, maxima)
    indices = Bounded.constant(best_positions % math.prod(attrs.sizes)).allowing_any(is_tied | is_empty)
    return _as_output(attrs, maxima), _as_output(attrs, indices)


def _window_positions(attrs: Attributes, shape: tuple[int, ...]) -> Array:
    """Flat positions in the input. The axes are batch, channel, window, and place in the window."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    if attrs.channels_last:
        positions = np.moveaxis(positions, -1, 1)
    planes = positions.reshape(attrs.batch, attrs.channels, math.prod(attrs.sizes))
    return planes[:, :, attrs.windows.positions]


def _as_output(attrs: Attributes, by_window: Bounded) -> Bounded:
    image = by_window.reshape((attrs.batch, attrs.channels, *attrs.windows.shape))
    return image.move_axis(1, -1) if attrs.channels_last else image


# Variants

_ORDINARY: dict[str, Any] = {"empty_batch": False, "values": "ordinary"}
_PLAIN = _ORDINARY | {"layout": "channels_first", "strided": False, "return_indices": False}


def sliding_variants(rank: int, is_max: bool) -> list[Variant]:
    axes = AXES[rank]
    first_axis = axes[0]
    other_axes = axes[1:]
    plain = _PLAIN | {"padding": "explicit", "ceil_mode": False, "count_include_pad": True, "divisor_override": 0}
    plain |= pin_axes("padding", axes, 0)
    plain |= pin_axes("dilation", axes, 1)
    plain |= pin_axes("stride", other_axes, same_as(f"stride_{first_axis}"))
    square = plain | pin_axes("kernel", other_axes, same_as(f"kernel_{first_axis}"))
    wide_kernel = pin_axes("kernel", axes, at_least(2))
    any_padding = pin_axes("padding", axes, any_value) | {"count_include_pad": any_value}

    listed = []
    if rank > 1:
        unequal_strides = pin_axes("stride", axes, any_value) | {"stride_w": other_than("stride_h")}
        listed.append(Variant("asymmetric_strides", square | unequal_strides))
        listed.append(Variant("asymmetric_kernel", plain | {"kernel_w": other_than("kernel_h")}))
    listed += [
        Variant("symmetric", square),
        Variant("padded", plain | wide_kernel | any_padding | {"padding_w": at_least(1)}),
        Variant("same_padding", plain | {"padding": "same", "count_include_pad": False}),
        Variant("ceil_mode", plain | any_padding | {"ceil_mode": True, f"stride_{first_axis}": at_least(2)}),
    ]
    if is_max:
        dilated = pin_axes("dilation", axes, any_value) | {"dilation_w": 2}
        listed.append(Variant("dilated", plain | wide_kernel | dilated))
    elif rank > 1:
        listed.append(Variant("divisor_override", plain | any_padding | {"divisor_override": at_least(1)}))
    return listed + _common_variants(plain, _ORDINARY | {"padding": "explicit"}, is_max)


def adaptive_variants(rank: int, is_max: bool) -> list[Variant]:
    axes = AXES[rank]
    even = _PLAIN | {f"size_{axis}": _multiple_of(f"output_{axis}") for axis in axes}
    shrinking = _PLAIN | {f"size_{axis}": _no_smaller_than(f"output_{axis}") for axis in axes}
    listed = [
        Variant(
            "uneven_windows", shrinking | {"size_w": _above_and_no_multiple_of("output_w"), "output_w": at_least(2)}
        ),
        Variant("even_windows", even),
        Variant("global", _PLAIN | pin_axes("output", axes, 1)),
        Variant("larger_output", _PLAIN | {"size_w": _smaller_than("output_w"), "output_w": at_least(2)}),
    ]
    return listed + _common_variants(even, _ORDINARY, is_max)


def _multiple_of(name: str) -> PinTest:
    return lambda size, chosen: size % chosen[name] == 0


def _above_and_no_multiple_of(name: str) -> PinTest:
    return lambda size, chosen: size > chosen[name] and size % chosen[name] != 0


def _no_smaller_than(name: str) -> PinTest:
    return lambda size, chosen: size >= chosen[name]


def _smaller_than(name: str) -> PinTest:
    return lambda size, chosen: size < chosen[name]


def _common_variants(plain: dict[str, Any], combined: dict[str, Any], is_max: bool) -> list[Variant]:
    listed = [
        Variant("channels_last", plain | {"layout": "channels_last"}),
        Variant("strided_input", plain | {"strided": True}),
    ]
    if is_max:
        listed.append(Variant("return_indices", plain | {"return_indices": True}))
        listed.append(Variant("tied_maxima", plain | {"values": "tied"}))
    listed += [
        Variant("nonfinite", plain | {"values": "nonfinite"}),
        Variant("empty_batch", plain | {"empty_batch": True}),
        Variant("combined", combined),
    ]
    return listed


# Ops


def _sliding(name: str, rank: int, is_max: bool) -> Op:
    return Op(
        name,
        title="max pooling" if is_max else "average pooling",
        suite="pooling",
        build=partial(build_sliding, rank=rank, is_max=is_max),
        reference=max_pool if is_max else average_pool,
        variants=tuple(sliding_variants(rank, is_max)),
        index_outputs=(1,),
        compiled_by_default=rank == 2,
    )


def _adaptive(name: str, rank: int, is_max: bool) -> Op:
    return Op(
        name,
        title="adaptive max pooling" if is_max else "adaptive average pooling",
        suite="pooling",
        build=partial(build_adaptive, rank=rank, is_max=is_max),
        reference=max_pool if is_max else average_pool,
        variants=tuple(adaptive_variants(rank, is_max)),
        index_outputs=(1,),
    )


OPS = [
    _sliding("avg_pool2d", rank=2, is_max=False),
    _sliding("max_pool2d", rank=2, is_max=True),
    _adaptive("adaptive_avg_pool2d", rank=2, is_max=False),
    _adaptive("adaptive_max_pool2d", rank=2, is_max=True),
    _sliding("avg_pool1d", rank=1, is_max=False),
    _sliding("max_pool1d", rank=1, is_max=True),
    _adaptive("adaptive_avg_pool1d", rank=1, is_max=False),
    _adaptive("adaptive_max_pool1d", rank=1, is_max=True),
    _sliding("avg_pool3d", rank=3, is_max=False),
    _sliding("max_pool3d", rank=3, is_max=True),
    _adaptive("adaptive_avg_pool3d", rank=3, is_max=False),
    _adaptive("adaptive_max_pool3d", rank=3, is_max=True),
]
