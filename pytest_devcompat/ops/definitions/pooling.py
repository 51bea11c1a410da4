"""Average, max and adaptive pooling, 1d to 3d."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded
from pytest_devcompat.ops.choices import VECTOR_EDGES, Case, Choices, any_value, at_least, other_than, same_as
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

AXES = {1: "w", 2: "hw", 3: "dhw"}
NEAR_TIE = 2.0**-10
"""Maxima this close are equal to a device that compares at half precision."""


def _choose_batch(c: Choices, rank: int, a: Attributes) -> None:
    a.rank = rank
    a.batch = 0 if c.flag("empty_batch") else c.size("batch", 1, 2)
    a.channels = c.size("channels", 1, 4, (16, 17, 33) if rank < 3 else (17,))
    a.channels_last = c.pick("layout", ("channels_first", "channels_last")) == "channels_last"


def _choose_size(c: Choices, axis: str, a: Attributes, smallest: int) -> int:
    # One long axis at a time keeps a case to a few thousand elements.
    long = axis == "w" and a.channels <= 4
    return c.size(f"size_{axis}", smallest, smallest + (8, 6, 3)[a.rank - 1], VECTOR_EDGES if long else ())


def _call(c: Choices, fill: Fill, a: Attributes, is_max: bool, facts: dict[str, Any]) -> Call:
    a.return_indices = is_max and not a.channels_last and c.flag("return_indices")
    shape = (a.batch, *a.sizes, a.channels) if a.channels_last else (a.batch, a.channels, *a.sizes)
    values = c.pick("values", ("ordinary", "tied", "nonfinite") if is_max else ("ordinary", "nonfinite"))
    x = fill.distinct(shape) if is_max and values != "tied" else fill.values(shape)
    if values == "tied":
        x = np.sign(x)
    elif values == "nonfinite":
        # No NaN for max: IEEE 754 has one maximum that spreads it and one that skips it.
        special = fill.random.choice([np.inf, -np.inf] if is_max else [np.inf, -np.inf, np.nan], shape)
        x = fill.rounded(np.where(fill.mask(shape, 0.1), special, x))
    if is_max:
        facts["window_all_minus_infinity"] = values == "nonfinite" and _has_window_of_minus_infinity(a, x)
    return Call({"x": x}, a, strided=["x"] if c.flag("strided") else [], facts=facts)


def _has_window_of_minus_infinity(a: Attributes, x: Array) -> bool:
    lowest = (x.take(_window_positions(a, x.shape)) == -np.inf) | ~a.windows.inside
    return bool((lowest.all(-1) & a.windows.inside.any(-1)).any())


def build_sliding(c: Choices, fill: Fill, rank: int, is_max: bool) -> Call:
    a, axes = Attributes(), AXES[rank]
    _choose_batch(c, rank, a)
    a.kernel = tuple(c.size(f"kernel_{axis}", 1, 3 if rank == 3 else 4, (7,) if rank < 3 else ()) for axis in axes)
    a.stride = tuple(c.size(f"stride_{axis}", 1, 3) for axis in axes)
    a.same = c.pick("padding", ("explicit", "same")) == "same"
    a.padding, a.dilation, a.ceil_mode = (0,) * rank, (1,) * rank, False
    if not a.same:
        a.padding = tuple(c.size(f"padding_{axis}", 0, k // 2) for axis, k in zip(axes, a.kernel, strict=True))
        a.ceil_mode = c.flag("ceil_mode")
        if is_max:
            a.dilation = tuple(c.size(f"dilation_{axis}", 1, 2) for axis in axes)
    if not is_max:
        a.count_include_pad = c.flag("count_include_pad")
        a.divisor = c.pick("divisor_override", (0, 1, 3, 4)) if rank > 1 else 0
    keep_empty = c.convention("ceil_mode_keeps_empty_window", False)
    a.sizes, along_axes = [], []
    for axis, kernel, stride, pad, dilation in zip(axes, a.kernel, a.stride, a.padding, a.dilation, strict=True):
        size = _choose_size(c, axis, a, max(dilation, dilation * (kernel - 1) + 1 - 2 * pad))
        padding = windows.same_padding(size, kernel, stride) if a.same else (pad, pad)
        a.sizes.append(size)
        along_axes.append(windows.sliding(size, kernel, stride, padding, dilation, a.ceil_mode, keep_empty))
    a.windows = found = windows.across_axes(along_axes, a.sizes)
    facts = {
        "window_beyond_input": not found.inside.any(axis=1).all(),
        "window_overhangs_padding": not found.inside_padding.all(),
        "window_crosses_border": not found.inside.all(),
        "stride_exceeds_kernel": any(stride > kernel for stride, kernel in zip(a.stride, a.kernel, strict=True)),
        "room_for_one_window": a.sizes[-1] - a.kernel[-1] < a.stride[-1],
    }
    return _call(c, fill, a, is_max, facts)


def build_adaptive(c: Choices, fill: Fill, rank: int, is_max: bool) -> Call:
    a = Attributes(count_include_pad=False, divisor=0)
    _choose_batch(c, rank, a)
    a.output_size = tuple(c.size(f"output_{axis}", 1, 3 if rank == 3 else 5) for axis in AXES[rank])
    a.sizes = [_choose_size(c, axis, a, 1) for axis in AXES[rank]]
    pairs = list(zip(a.sizes, a.output_size, strict=True))
    a.windows = windows.across_axes([windows.adaptive(*pair) for pair in pairs], a.sizes)
    return _call(c, fill, a, is_max, {"uneven_windows": any(size % count for size, count in pairs)})


def _window_positions(a: Attributes, shape: tuple[int, ...]) -> Array:
    """Flat positions in the input, by batch, channel, window and place in the window."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    planes = np.moveaxis(positions, -1, 1) if a.channels_last else positions
    return planes.reshape(a.batch, a.channels, math.prod(a.sizes))[:, :, a.windows.positions]


def _laid_out(a: Attributes, pooled: Bounded) -> Bounded:
    pooled = pooled.reshape((a.batch, a.channels, *a.windows.shape))
    return pooled.move_axis(1, -1) if a.channels_last else pooled


def average_pool(a: Attributes, x: Bounded) -> Bounded:
    inside = a.windows.inside
    total = x.take(_window_positions(a, x.shape)).where(inside).sum(-1)
    counted = (a.windows.inside_padding if a.count_include_pad else inside).sum(-1)
    average = total / (a.divisor or np.maximum(counted, 1))
    return _laid_out(a, average.allowing(ANY_FINITE * ~inside.any(-1)))


def max_pool(a: Attributes, x: Bounded) -> Bounded | tuple[Bounded, Bounded]:
    inside, positions = a.windows.inside, _window_positions(a, x.shape)
    # Padding must lose even to an input of -inf.
    values = np.where(inside, np.nan_to_num(x.value.take(positions), neginf=-1e300, posinf=1e300), -np.inf)
    best = values.argmax(-1)[..., None]
    top = np.take_along_axis(values, best, -1)
    winners = inside & (values >= top - NEAR_TIE * np.abs(top))
    tied = winners.sum(-1) > 1
    open_gradient = np.zeros(x.value.size, bool)
    open_gradient[positions[winners & tied[..., None]]] = True
    empty = ~inside.any(-1)
    chosen = np.take_along_axis(positions, best, -1)[..., 0]
    pooled = x.with_open_gradient(open_gradient.reshape(x.shape)).take(chosen).where(~empty)
    pooled = _laid_out(a, pooled.allowing(np.where(empty, np.inf, 0)))
    if not a.return_indices:
        return pooled
    return pooled, _laid_out(a, Bounded.constant(chosen % math.prod(a.sizes)).allowing(ANY_FINITE * (tied | empty)))


def _common_variants(plain: dict[str, Any], free: dict[str, Any], is_max: bool) -> Iterator[Variant]:
    yield Variant("channels_last", {**plain, "layout": "channels_last"})
    yield Variant("strided_input", {**plain, "strided": True})
    if is_max:
        yield Variant("return_indices", {**plain, "return_indices": True})
        yield Variant("tied_maxima", {**plain, "values": "tied"})
    yield Variant("nonfinite", {**plain, "values": "nonfinite"})
    yield Variant("empty_batch", {**plain, "empty_batch": True})
    yield Variant("combined", free)


_ORDINARY = {"empty_batch": False, "values": "ordinary"}
_PLAIN = {**_ORDINARY, "layout": "channels_first", "strided": False, "return_indices": False}


def sliding_variants(rank: int, is_max: bool) -> Iterator[Variant]:
    def each(attribute: str, pin: Any, axes: str = AXES[rank]) -> dict[str, Any]:
        return {f"{attribute}_{axis}": pin for axis in axes}

    first, rest = AXES[rank][0], AXES[rank][1:]
    plain = {**_PLAIN, "padding": "explicit", "ceil_mode": False, "count_include_pad": True, "divisor_override": 0}
    plain |= each("padding", 0) | each("dilation", 1) | each("stride", same_as(f"stride_{first}"), rest)
    square = plain | each("kernel", same_as(f"kernel_{first}"), rest)
    wide = each("kernel", at_least(2))
    if rank > 1:
        uneven = each("stride", any_value) | {"stride_w": other_than("stride_h")}
        yield Variant("asymmetric_strides", square | uneven)
        yield Variant("asymmetric_kernel", plain | {"kernel_w": other_than("kernel_h")})
    yield Variant("symmetric", square)
    padded = each("padding", any_value) | {"count_include_pad": any_value}
    yield Variant("padded", plain | wide | padded | {"padding_w": at_least(1)})
    yield Variant("same_padding", plain | {"padding": "same", "count_include_pad": False})
    yield Variant("ceil_mode", plain | padded | {"ceil_mode": True, f"stride_{first}": at_least(2)})
    if is_max:
        yield Variant("dilated", plain | wide | each("dilation", any_value) | {"dilation_w": 2})
    elif rank > 1:
        yield Variant("divisor_override", plain | padded | {"divisor_override": at_least(1)})
    yield from _common_variants(plain, _ORDINARY | {"padding": "explicit"}, is_max)


def adaptive_variants(rank: int, is_max: bool) -> Iterator[Variant]:
    def sizes(test: Any, axes: str = AXES[rank]) -> dict[str, Any]:
        return {f"size_{axis}": partial(test, f"output_{axis}") for axis in axes}

    def multiple(output: str, size: int, chosen: Case) -> bool:
        return size % chosen[output] == 0

    def larger(output: str, size: int, chosen: Case) -> bool:
        return size >= chosen[output]

    def ragged(output: str, size: int, chosen: Case) -> bool:
        return larger(output, size, chosen) and not multiple(output, size, chosen)

    def smaller(output: str, size: int, chosen: Case) -> bool:
        return size < chosen[output]

    even, several = _PLAIN | sizes(multiple), {"output_w": at_least(2)}
    yield Variant("uneven_windows", _PLAIN | sizes(larger) | sizes(ragged, "w") | several)
    yield Variant("even_windows", even)
    yield Variant("global", _PLAIN | {f"output_{axis}": 1 for axis in AXES[rank]})
    yield Variant("larger_output", _PLAIN | sizes(smaller, "w") | several)
    yield from _common_variants(even, _ORDINARY, is_max)


OPS = [
    Op(
        f"{prefix}{'max' if is_max else 'avg'}_pool{rank}d",
        f"{prefix.replace('_', ' ')}{'max' if is_max else 'average'} pooling",
        "pooling",
        partial(build, rank=rank, is_max=is_max),
        max_pool if is_max else average_pool,
        tuple(variants(rank, is_max)),
        index_outputs=(1,),
        compiled_by_default=rank == 2 and not prefix,
    )
    for rank in (2, 1, 3)
    for prefix, build, variants in (
        ("", build_sliding, sliding_variants),
        ("adaptive_", build_adaptive, adaptive_variants),
    )
    for is_max in (False, True)
]
