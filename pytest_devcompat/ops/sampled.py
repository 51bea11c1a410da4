"""What is expected of random values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.dtypes import Array

QUANTILES = 65
DEVIATIONS = 7.5
"""A right generator strays this far in one of a case's statistics less than once in 10**11 cases."""


class Sampled(Bounded):
    """The value is that of `worker.compare.statistics`: quantiles, the mean, and two correlations."""

    def __init__(
        self, sample_shape: Sequence[int], quantile: Callable[[Array], Array], mean: float, deviation: float
    ) -> None:
        spread = DEVIATIONS / math.sqrt(math.prod(sample_shape))
        # The Dvoretzky-Kiefer-Wolfowitz band, which holds for any distribution.
        levels = np.linspace(0, 1, QUANTILES)
        low, high = (quantile(np.clip(levels + side * spread / 2, 0, 1)) for side in (-1, 1))
        value = np.append((low + high) / 2, [mean, 0, 0])
        rounding = np.append(np.maximum(np.abs(low), np.abs(high)), [deviation + abs(mean), 0, 0])
        super().__init__(value, rounding)
        self.sample_shape = tuple(sample_shape)
        self.slack = np.append((high - low) / 2, [spread * deviation, spread, spread * math.sqrt(2)])
        """What chance may add to the rounding."""
