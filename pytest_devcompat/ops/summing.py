"""How much rounding error a sum gathers. Errors are in units of the roundoff, as in `Bounded`.

Each addition rounds a partial sum. The textbook bound for n terms is therefore n - 1 times the sum of their magnitudes.
That bound is useless for a long sum. For 10,000 terms of size 1 and mixed signs it is 10**8 roundoffs, which is 6 in
float32, while the sum itself is about 100. A kernel could drop several terms and pass.

Two facts give a tighter bound, which holds in whatever order a kernel adds the terms:

- The roundings have mixed signs, so their total grows as the square root of their number.
- Terms of mixed signs cancel, so the partial sums stay far below the sum of the magnitudes.

In the example the additions then count 100 * 8 * (100 + 100) roundoffs, which is 0.01 in float32.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_devcompat.ops.dtypes import Array

LONGEST_HALF_RUN = 256
"""A kernel may add so many terms one by one in half precision. A longer sum must be pairwise, or kept in float32."""
LONGEST_RUN = 2**22
"""The same limit for float32. A longer sum that is added up one by one would soon stop growing."""
WIDEST_WALK = 8
"""No partial sum is larger than this many times the size of the total plus the root of the sum of squares."""


@dataclass
class Terms:
    """What is known of the terms of each sum. Every field but `count` is itself a sum over the terms."""

    count: Array | int
    total: Array
    magnitudes: Array
    squares: Array
    errors: Array
    variances: Array
    signed_deviations: Array
    """The sum of each term's standard deviation times its sign. It is the error if all terms are off by one factor."""

    @property
    def error(self) -> Array:
        """The errors that the terms already have, plus the roundings of the additions."""
        additions = np.minimum(np.maximum(self.count - 1, 0), LONGEST_RUN)
        widest_walk = WIDEST_WALK * (np.sqrt(self.squares) + np.abs(self.total))
        largest_partial_sum = np.fmin(self.magnitudes, widest_walk)
        return self.errors + np.sqrt(additions) * largest_partial_sum

    @property
    def variance(self) -> Array:
        """The same in squares.

        The terms' errors may be independent. They may also come from one factor that all terms share, such as the
        denominator of a softmax, and then they do not cancel. We allow the larger of the two.
        """
        inherited = np.maximum(self.variances, np.square(self.signed_deviations))
        return inherited + self._full_size_roundings() * (self.squares + np.square(self.total))

    def _full_size_roundings(self) -> Array:
        """All additions together have the variance of this many roundings of the whole sum."""
        # On average, the square of a partial sum is a third of the square of the total.
        one_by_one = np.ceil((self.count - 1) / 3)
        is_long = self.count > LONGEST_HALF_RUN
        if not np.count_nonzero(is_long):
            return one_by_one
        pairwise = np.log2(np.maximum(self.count, 1)) / 2
        return np.where(is_long, pairwise, one_by_one)
