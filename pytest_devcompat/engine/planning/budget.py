"""Shares out a lane's time."""

from __future__ import annotations

import math
import time

FRONT_LOADING = 4
"""A probe may take this many even shares: most need far less, and the early ones tell the most."""
FIRST_ROUND_SHARE = 0.3
FINDING_SHARE = 0.15


class OutOfTime(Exception):
    """The budget is spent."""


class Budget:
    def __init__(self, seconds: float = math.inf) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def limit(self, seconds: float) -> float:
        """As much of that time as is left."""
        left = self.left
        if left <= 0:
            raise OutOfTime
        return min(seconds, left)

    def for_probe(self, probes_left: int, first_round_left: int) -> float:
        """The seconds after which a probe takes no more cases. The first round has one probe for each op."""
        share = FRONT_LOADING / probes_left
        return self.left * min(1, max(share, FIRST_ROUND_SHARE / first_round_left) if first_round_left else share)

    def for_finding(self) -> float:
        return self.left * FINDING_SHARE
