"""Where the windows of a pooling or a convolution lie.

For example, take an axis of size 4, a kernel of 3, a stride of 2 and a padding of 1. There are two windows, which cover
the places [-1, 0, 1] and [1, 2, 3]. The place -1 is padding:

    positions = [[0, 0, 1], [1, 2, 3]]
    inside    = [[False, True, True], [True, True, True]]
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pytest_devcompat.ops.dtypes import Array

CACHED_AXES = 4096


@dataclass(frozen=True, eq=False)
class Windows:
    """Each array has a row for each window and a column for each place in it. Cases share the arrays."""

    shape: tuple[int, ...]
    """The spatial shape of the output."""
    positions: Array
    """The flat position of each place in the input's spatial axes. It means nothing where `inside` is false."""
    inside: Array
    """True where the place is in the input."""
    inside_padding: Array
    """True where the place is in the input or its padding. In ceil mode, a window can reach beyond both."""

    @property
    def count(self) -> int:
        return len(self.positions)


def span(kernel: int, dilation: int) -> int:
    """The length that a dilated kernel covers."""
    return dilation * (kernel - 1) + 1


@lru_cache(maxsize=CACHED_AXES)
def sliding(
    size: int,
    kernel: int,
    stride: int,
    padding: tuple[int, int] = (0, 0),
    dilation: int = 1,
    ceil_mode: bool = False,
    keep_empty: bool = False,
) -> Windows:
    """The windows along one axis. In ceil mode, `keep_empty` keeps a last window that starts beyond the input."""
    before, after = padding
    room = size + before + after - span(kernel, dilation)
    if ceil_mode:
        count = math.ceil(room / stride) + 1
        last_start = (count - 1) * stride - before
        if last_start >= size and not keep_empty:
            count -= 1
    else:
        count = room // stride + 1
    starts = np.arange(count) * stride - before
    places = starts[:, None] + np.arange(kernel) * dilation
    return Windows(
        shape=(count,),
        positions=np.clip(places, 0, size - 1),
        inside=(places >= 0) & (places < size),
        inside_padding=places < size + after,
    )


def same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    """The padding before and after an axis that gives ceil(size / stride) windows. An odd place goes after it."""
    count = math.ceil(size / stride)
    total = max((count - 1) * stride + kernel - size, 0)
    before = total // 2
    return before, total - before


@lru_cache(maxsize=CACHED_AXES)
def adaptive(size: int, count: int) -> Windows:
    """`count` windows along one axis. Window i goes from floor(i * size / count) to ceil((i + 1) * size / count)."""
    numbers = np.arange(count)
    starts = numbers * size // count
    ends = ((numbers + 1) * size + count - 1) // count
    longest = (ends - starts).max()
    places = starts[:, None] + np.arange(longest)
    inside = places < ends[:, None]
    return Windows(shape=(count,), positions=np.minimum(places, size - 1), inside=inside, inside_padding=inside)


def across_axes(axes: Sequence[Windows], sizes: Sequence[int]) -> Windows:
    """Combines the windows along each axis into the windows of an image whose axes have these sizes."""
    result = axes[0]
    for axis, size in zip(axes[1:], sizes[1:], strict=True):
        result = Windows(
            shape=result.shape + axis.shape,
            positions=_every_pair(np.add, result.positions * size, axis.positions),
            inside=_every_pair(np.logical_and, result.inside, axis.inside),
            inside_padding=_every_pair(np.logical_and, result.inside_padding, axis.inside_padding),
        )
    return result


def _every_pair(combine: np.ufunc, outer: Array, inner: Array) -> Array:
    """The result has a row for each pair of windows, and a column for each pair of places."""
    pairs = combine(outer[:, None, :, None], inner[None, :, None, :])
    return pairs.reshape(len(outer) * len(inner), -1)
