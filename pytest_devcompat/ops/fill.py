"""Fills arrays from a case's seed, with values that the dtype holds exactly."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence

import numpy as np

from pytest_devcompat.ops.dtypes import Array, IntegerFormat, NumberFormat

DATA_KINDS = ("integers", "reals")

_per_thread = threading.local()


class Fill:
    """Small integers show dropped terms in any dtype; reals show lost precision.

    In an integer dtype, large values stand in for the reals. A thread can use only its latest Fill.
    """

    def __init__(self, seed: int, data: str, dtype: NumberFormat) -> None:
        # RandomState, unlike Generator, promises the same stream in every NumPy release. A new one takes 0.2 ms.
        if not hasattr(_per_thread, "random"):
            _per_thread.random = np.random.RandomState()
        self.random: np.random.RandomState = _per_thread.random
        self.random.seed(seed)
        self.seed, self.data, self.dtype = seed, data, dtype
        self.integer_dtype = isinstance(dtype, IntegerFormat)
        self.integers = data == "integers" or self.integer_dtype

    def for_gradients(self) -> Fill:
        return Fill(self.seed ^ 0x5EED0000, self.data, self.dtype)

    def values(self, shape: Sequence[int], scale: float = 1) -> Array:
        """Values on both sides of zero; floats are within 4 times the scale."""
        if isinstance(self.dtype, IntegerFormat) and self.data == "reals":
            return self.rounded(self.random.uniform(-1, 1, shape) * self.dtype.wide)
        return self.small(shape, scale)

    def small(self, shape: Sequence[int], scale: float = 1) -> Array:
        """The same, but never large: for factors, whose product must fit an integer dtype."""
        if self.integers:
            return self.rounded(self.random.randint(-4, 5, shape, dtype=np.int32) * scale)
        return self.rounded(self.random.standard_normal(shape).clip(-4, 4) * scale)

    def nonzero(self, shape: Sequence[int]) -> Array:
        """Values that cannot hide a term by multiplying it away."""
        return self.rounded(self.positive(shape) * self.signs(shape))

    def positive(self, shape: Sequence[int], scale: float = 1) -> Array:
        if self.integers:
            return self.rounded(self.random.randint(1, 4, shape, dtype=np.int32) * scale)
        return self.rounded(self.random.uniform(0.5, 2, shape) * scale)

    def between(self, shape: Sequence[int], low: float, high: float) -> Array:
        """For a narrow domain, in which sixteenths stand in for the small integers."""
        reals = self.random.uniform(low, high, shape)
        return self.rounded(np.rint(reals * 16) / 16 if self.integers else reals)

    def quarters(self, shape: Sequence[int]) -> Array:
        """Few different values, so that some are equal and no two nearly so."""
        if self.integers:
            return self.small(shape)
        return self.rounded(self.random.randint(-16, 17, shape, dtype=np.int32) / 4)

    def distinct(self, shape: Sequence[int]) -> Array:
        """Evenly spaced values in random order, so that maxima are clear even at half precision."""
        count = math.prod(shape)
        ranks = (self.random.permutation(count) % 1021 - min(count, 1021) // 2).reshape(shape)
        if isinstance(self.dtype, IntegerFormat):
            # Large values that are so close would be equal in float32.
            offset = self.dtype.wide * (self.data == "reals") if self.dtype.lowest else 0
            return self.rounded(ranks + offset if self.dtype.lowest else ranks % (self.dtype.largest + 1))
        return self.rounded(ranks if self.integers else (ranks + self.random.uniform(0, 0.25, shape)) / 16)

    def signs(self, shape: Sequence[int]) -> Array:
        return np.asarray(self.random.randint(0, 2, shape, dtype=np.int32) * 2 - 1)

    def indices(self, shape: Sequence[int], count: int, dtype: str = "int64") -> Array:
        """Below `count`, and often repeated."""
        return np.asarray(self.random.randint(0, max(count, 1), shape, dtype=np.int32)).astype(dtype)

    def mask(self, shape: Sequence[int], share: float) -> Array:
        """True at about `share` of the places, and at one at least."""
        count = math.prod(shape)
        return (self.random.permutation(count) < max(1, round(share * count))).reshape(shape)

    def sprinkled(self, array: Array, specials: Sequence[float], share: float = 0.3) -> Array:
        chosen = self.random.choice(specials, array.shape)
        return self.rounded(np.where(self.mask(array.shape, share), chosen, array))

    def rounded(self, values: Array) -> Array:
        return self.dtype.round(values)
