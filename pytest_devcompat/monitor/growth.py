"""Tells steady growth, as of a leak, from a warm-up, a cache that fills once, and the ups and downs of an epoch.

The samples are split into four windows of equal length, and each window gets one low value, its floor. The growth is
steady if the floor rises from each window to the next, and no rise is much smaller than the others.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

WINDOWS = 4
FEWEST_IN_A_WINDOW = 3
STEADINESS = 0.4
"""Each rise must be at least this share of the mean rise."""

Point = tuple[float, float]
"""A time or the number of a step, and the value that was measured then."""


@dataclass(frozen=True)
class Growth:
    first: float
    last: float
    span: float
    """The seconds or steps between the first value and the last."""
    is_steady: bool

    @property
    def rise(self) -> float:
        return self.last - self.first

    @property
    def rate(self) -> float:
        return self.rise / self.span


def growth_of(points: Sequence[Point], warm_up: float = 0.25) -> Growth | None:
    """`warm_up` is the share of the span that is left out at the start. Returns None if there are too few points."""
    windows = _windows(points, warm_up)
    if not windows or any(len(window) < FEWEST_IN_A_WINDOW for window in windows):
        return None
    floors = [_floor(window) for window in windows]
    values = [value for _, value in floors]
    rises = [after - before for before, after in itertools.pairwise(values)]
    is_steady = min(rises) > 0 and min(rises) >= STEADINESS * sum(rises) / len(rises)
    first_time, first_value = floors[0]
    last_time, last_value = floors[-1]
    return Growth(first_value, last_value, last_time - first_time, is_steady)


def _windows(points: Sequence[Point], warm_up: float) -> list[list[Point]]:
    if not points:
        return []
    first_time = points[0][0]
    end = points[-1][0]
    start = first_time + warm_up * (end - first_time)
    if start == end:
        return []
    edges = [start + (end - start) * index / WINDOWS for index in range(WINDOWS + 1)]
    windows = []
    for low, high in itertools.pairwise(edges):
        windows.append([(time, value) for time, value in points if low <= time <= high])
    return windows


def _floor(window: Sequence[Point]) -> Point:
    """The lower quartile of the values, with the time at which a rising line has that value.

    It is a low value because peaks come and go. It is not the lowest, which may be that of a job that is ending.
    """
    quartile = (len(window) + 1) // 4
    times = [time for time, _ in window]
    values = sorted(value for _, value in window)
    return times[quartile], values[quartile]
