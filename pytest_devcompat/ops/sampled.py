"""What is expected of random values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.dtypes import Array

QUANTILES = 65
DEVIATIONS = 7.5
"""A right generator is this many standard deviations off, in any statistic, less than once in 10**11 cases."""


class Sampled(Bounded):
    """The expected statistics of a random sample, in the order in which `worker.compare.statistics` computes them.

    First come the quantiles and the mean. Then come the correlation between neighbouring elements and the correlation
    between two calls, which should both be 0.
    """

    def __init__(
        self, sample_shape: Sequence[int], quantile: Callable[[Array], Array], mean: float, deviation: float
    ) -> None:
        """`quantile` is the inverse of the distribution function, and `deviation` is the standard deviation."""
        spread = DEVIATIONS / math.sqrt(math.prod(sample_shape))
        # By the Dvoretzky-Kiefer-Wolfowitz inequality, each quantile of the sample lies between two true quantiles
        # whose levels are a little lower and a little higher. That holds for any distribution.
        levels = np.linspace(0, 1, QUANTILES)
        low = quantile(np.clip(levels - spread / 2, 0, 1))
        high = quantile(np.clip(levels + spread / 2, 0, 1))
        value = np.append((low + high) / 2, [mean, 0, 0])
        rounding = np.append(np.maximum(np.abs(low), np.abs(high)), [deviation + abs(mean), 0, 0])
        super().__init__(value, rounding)
        self.sample_shape = tuple(sample_shape)
        self.slack = np.append((high - low) / 2, [spread * deviation, spread, spread * math.sqrt(2)])
        """How far chance may move each statistic, on top of the rounding error."""

    @property
    def result_shape(self) -> tuple[int, ...]:
        return self.sample_shape
