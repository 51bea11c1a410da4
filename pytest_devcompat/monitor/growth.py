"""Tells steady growth from warming up, a cache that fills once, and the ups and downs of an epoch."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

WINDOWS = 4
FEWEST_IN_A_WINDOW = 3
STEADINESS = 0.4
"""Each rise from one window to the next must be this share of their mean, at least."""


@dataclass(frozen=True)
class Growth:
    first: float
    last: float
    span: float
    is_steady: bool

    @property
    def rise(self) -> float:
        return self.last - self.first

    @property
    def rate(self) -> float:
        return self.rise / self.span


def growth_of(samples: Sequence[tuple[float, float]], warm_up: float = 0.25) -> Growth | None:
    """From (time or step, value) pairs, after a share of their span. None if there are too few."""
    if not samples:
        return None
    end = samples[-1][0]
    start = samples[0][0] + warm_up * (end - samples[0][0])
    edges = [start + (end - start) * place / WINDOWS for place in range(WINDOWS + 1)]
    windows = [[sample for sample in samples if low <= sample[0] <= high] for low, high in itertools.pairwise(edges)]
    if start == end or min(map(len, windows)) < FEWEST_IN_A_WINDOW:
        return None
    # Low values, since peaks come and go; but not the lowest, which may be of a job that is ending.
    lows = [(len(window) + 1) // 4 for window in windows]
    floors = [sorted(value for _, value in window)[low] for window, low in zip(windows, lows, strict=True)]
    rises = [after - before for before, after in itertools.pairwise(floors)]
    is_steady = min(rises) > 0 and min(rises) >= STEADINESS * sum(rises) / len(rises)
    return Growth(floors[0], floors[-1], windows[-1][lows[-1]][0] - windows[0][lows[0]][0], is_steady)
