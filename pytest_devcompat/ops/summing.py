"""How much rounding a sum gathers. Both figures are in units of the roundoff, as `Bounded` holds them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_devcompat.ops.dtypes import Array

LONGEST_HALF_RUN = 256
"""A kernel may add so many terms one by one in half precision. A longer sum must be pairwise, or kept in float32."""
LONGEST_RUN = 2**22
"""Likewise in float32, where a sum that is added up one by one would soon stop growing."""
WIDEST_WALK = 8
"""Partial sums of mixed signs stay within so many times the root of the sum of squares, beside the total."""


@dataclass
class Terms:
    """What is known of the terms of each sum. Every field but `count` is itself a sum over them."""

    count: Array | int
    total: Array
    magnitudes: Array
    squares: Array
    errors: Array
    variances: Array
    signed_deviations: Array
    """Each term's deviation with the term's sign: their error if all are off by one factor."""

    @property
    def error(self) -> Array:
        """The roundings have mixed signs, and so grow as the square root of their number, in any order."""
        additions = np.clip(self.count - 1, 0, LONGEST_RUN)
        largest_partial_sum = np.fmin(self.magnitudes, WIDEST_WALK * (np.sqrt(self.squares) + np.abs(self.total)))
        return self.errors + np.sqrt(additions) * largest_partial_sum

    @property
    def variance(self) -> Array:
        """The terms' own errors are independent, or else come from a factor that they share."""
        inherited = np.maximum(self.variances, np.square(self.signed_deviations))
        # On average a partial sum has a third of the square of the total.
        one_by_one = np.ceil((self.count - 1) / 3)
        pairwise = np.log2(np.maximum(self.count, 1)) / 2
        roundings = np.where(self.count <= LONGEST_HALF_RUN, one_by_one, pairwise)
        return inherited + roundings * (self.squares + np.square(self.total))
