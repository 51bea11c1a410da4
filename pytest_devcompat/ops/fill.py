"""Fills arrays from a case's seed, with values that the dtype holds exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops.dtypes import Array, FloatFormat

DATA_KINDS = ("integers", "reals")


class Fill:
    """Small integers show dropped terms in any dtype; reals show lost precision."""

    def __init__(self, seed: int, data: str, dtype: FloatFormat) -> None:
        # RandomState, unlike Generator, promises the same stream in every NumPy release.
        self.random = np.random.RandomState(seed)
        self.integers = data == "integers"
        self.dtype = dtype

    def values(self, shape: Sequence[int], scale: float = 1) -> Array:
        """Values on both sides of zero, within 4 times the scale."""
        if self.integers:
            return self.rounded(self.random.randint(-4, 5, shape, dtype=np.int32) * scale)
        return self.rounded(np.clip(self.random.standard_normal(shape), -4, 4) * scale)

    def nonzero(self, shape: Sequence[int]) -> Array:
        """Values that cannot hide a term by multiplying it away."""
        return self.positive(shape) * self.rounded(self.random.choice([-1, 1], shape))

    def positive(self, shape: Sequence[int]) -> Array:
        if self.integers:
            return self.rounded(self.random.randint(1, 4, shape, dtype=np.int32))
        return self.rounded(self.random.uniform(0.5, 2, shape))

    def distinct(self, shape: Sequence[int]) -> Array:
        """Evenly spaced values in random order, so that maxima are clear even at half precision."""
        count = math.prod(shape)
        ranks = (self.random.permutation(count) % 1021 - min(count, 1021) // 2).reshape(shape)
        return self.rounded(ranks if self.integers else (ranks + self.random.uniform(0, 0.25, shape)) / 16)

    def mask(self, shape: Sequence[int], share: float) -> Array:
        """True at about `share` of the places, and at one at least."""
        count = math.prod(shape)
        return (self.random.permutation(count) < max(1, round(share * count))).reshape(shape)

    def rounded(self, values: Array) -> Array:
        return self.dtype.round(values)
