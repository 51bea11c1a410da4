"""Turns a small case into a huge one, and its results back into small ones. It is copied into scripts.

The host then computes, sends and judges only one copy, however many elements the op is given. NumPy is
imported late, because a worker must also start in an interpreter that lacks it, and say what is missing there.
"""

from __future__ import annotations

from typing import Any


def copied(array: Any, axis: int | None, count: int) -> Any:
    """The array, repeated `count` times along the axis."""
    import numpy as np

    if axis is None:
        return array
    repeats = [1] * array.ndim
    repeats[axis] = count
    return np.tile(array, repeats)


def folded(array: Any, axis: int | None, count: int) -> Any:
    """The smallest and the largest value that any copy has at each place. If both are right, every copy is."""
    import numpy as np

    if axis is None or axis >= array.ndim or array.shape[axis] % count:
        return array
    by_copy = array.reshape((*array.shape[:axis], count, -1, *array.shape[axis + 1 :]))
    return np.stack([by_copy.min(axis), by_copy.max(axis)])
