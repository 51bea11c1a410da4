"""Compares results that depend on which of several equal values is picked. In half precision some are always equal."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pytest_devcompat.model_check.needs import Need
from pytest_devcompat.ops.dtypes import Array

_PICKING_WORDS = ("max", "min", "sort", "topk", "median", "mode", "kthvalue", "unique")


def picks_elements(need: Need) -> bool:
    name = (need.op or need.api.rpartition(".")[2]).lower()
    name = name.replace("softmax", "").replace("softmin", "")
    return any(word in name for word in _PICKING_WORDS)


def by_value(gradient: Array, x: Array) -> Array:
    """The gradient that each distinct value of `x` gets. That is the same, whichever of the equal ones takes it."""
    _, groups = np.unique(x, return_inverse=True)
    return np.bincount(groups.ravel(), gradient.ravel().astype(np.float64))


def pick_equal_values(indices: Array, expected: Array, also_right: Array, x: Array) -> bool | None:
    """Whether the indices point at the values that the expected ones do. None if we cannot tell what they count.

    `also_right` differs from `expected` only by ties, and so shows which readings of the indices can be the true one.
    """
    agreements = []
    for rows, axis in _readings(x):
        wanted = _picked(rows, expected, axis)
        other = _picked(rows, also_right, axis)
        if wanted is not None and other is not None and np.array_equal(wanted, other):
            found = _picked(rows, indices, axis)
            agreements.append(found is not None and np.array_equal(found, wanted))
    return any(agreements) if agreements else None


def _readings(x: Array) -> Iterator[tuple[Array, int]]:
    """An index counts along one axis, or through all the axes from one on."""
    for axis in range(x.ndim):
        yield x, axis
        yield x.reshape((*x.shape[:axis], -1)), axis


def _picked(rows: Array, indices: Array, axis: int) -> Array | None:
    if not indices.size or indices.min() < 0 or indices.max() >= rows.shape[axis]:
        return None
    try:
        return np.take_along_axis(rows, indices.reshape((*rows.shape[:axis], -1, *rows.shape[axis + 1 :])), axis)
    except ValueError:
        return None
