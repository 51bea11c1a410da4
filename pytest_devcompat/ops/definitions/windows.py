"""Where the windows of a pooling op lie."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pytest_devcompat.ops.dtypes import Array


@dataclass
class Windows:
    """Each array has a row for each window and a column for each place in it."""

    shape: tuple[int, ...]
    """Of the output's spatial axes."""
    positions: Array
    """Flat positions in the input's spatial axes; arbitrary where not `inside`."""
    inside: Array
    inside_padding: Array
    """True for the input and its padding, false where ceil mode overhangs both."""


@lru_cache(maxsize=4096)
def sliding(
    size: int, kernel: int, stride: int, padding: tuple[int, int], dilation: int, ceil_mode: bool, keep_empty: bool
) -> Windows:
    """`keep_empty` keeps a last ceil-mode window that starts beyond the input."""
    before, after = padding
    room = size + before + after - (dilation * (kernel - 1) + 1)
    count = (math.ceil(room / stride) if ceil_mode else room // stride) + 1
    if ceil_mode and not keep_empty and (count - 1) * stride >= size + before:
        count -= 1
    places = np.arange(count)[:, None] * stride - before + np.arange(kernel) * dilation
    return Windows((count,), np.clip(places, 0, size - 1), (places >= 0) & (places < size), places < size + after)


def same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    total = max((math.ceil(size / stride) - 1) * stride + kernel - size, 0)
    return total // 2, total - total // 2


def adaptive(size: int, count: int) -> Windows:
    starts = np.arange(count) * size // count
    ends = -(-np.arange(1, count + 1) * size // count)
    places = starts[:, None] + np.arange((ends - starts).max())
    inside = places < ends[:, None]
    return Windows((count,), np.minimum(places, size - 1), inside, inside)


def across_axes(axes: Sequence[Windows], sizes: Sequence[int]) -> Windows:
    """The product of one-dimensional windows."""

    def paired(outer: Array, inner: Array, combine: np.ufunc) -> Array:
        return combine(outer[:, None, :, None], inner[None, :, None, :]).reshape(len(outer) * len(inner), -1)

    result = axes[0]
    for axis, size in zip(axes[1:], sizes[1:], strict=True):
        result = Windows(
            result.shape + axis.shape,
            paired(result.positions * size, axis.positions, np.add),
            paired(result.inside, axis.inside, np.logical_and),
            paired(result.inside_padding, axis.inside_padding, np.logical_and),
        )
    return result
