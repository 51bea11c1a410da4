"""Finds the edges at which a pass on a device differs from the CPU's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from pytest_devcompat.assertions.passes import OUTPUT, PARAMETER, Edge, Pass
from pytest_devcompat.model_check.full_size import LIMITS
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.worker.stand_ins import distance, lacks_a_row

OTHER_SCALE = 0.7
"""Of the upstream gradients in a second pass on the CPU. A true gradient follows it, and rounding noise does not."""
NOISE = 0.05
NONSENSE = 0.3
"""Shares of a gradient's own size."""


class PassJudge:
    def __init__(self, expected: Pass, tolerance: float | None, scaled_pass: Callable[[], Pass]) -> None:
        """`scaled_pass` makes that second pass. It is seldom needed."""
        self._expected, self._tolerance, self._scaled_pass = expected, tolerance, cache(scaled_pass)

    def differences(self, observed: Pass) -> Iterator[tuple[Edge, float, str]]:
        """In the order of the CPU's pass, with each layer's parameters where the backward pass reached it."""
        places = {edge: place for place, edge in enumerate(self._expected.values)}
        reached = {edge.layer: place for edge, place in places.items() if edge.gradient and edge.side == OUTPUT}

        def turn(edge: Edge) -> float:
            return reached.get(edge.layer, places[edge]) + 0.5 if edge.side == PARAMETER else places[edge]

        for edge in sorted(places, key=turn):
            dtype = self._expected.values[edge][1]
            apart = self._apart(edge, observed.values[edge][0]) if edge in observed.values else np.inf
            limit = LIMITS.get(dtype, (0,))[0] if self._tolerance is None else self._tolerance
            if not apart <= limit:
                yield edge, apart, dtype

    def _apart(self, edge: Edge, observed: Array) -> float:
        wanted, dtype = self._expected.values[edge]
        if not (edge.gradient and observed.shape == wanted.shape and np.isfinite(wanted).all() and wanted.size):
            return distance(observed, wanted, dtype)
        # By the whole norm: one value that rounds to the other side of a kink changes its own gradient entirely.
        gap = _gap(observed, wanted)
        size, apart = _typical(wanted), _typical(gap)
        # The norm hardly shows one row among many.
        lacks_the_last = not _last_row(observed).any() and _typical(_last_row(wanted)) > NOISE * size
        is_nonsense = apart > NONSENSE * size or lacks_the_last or lacks_a_row(observed, gap, size, dtype)
        if is_nonsense and size and not self._is_noise(edge):
            return max(apart / size, NONSENSE)
        # A gradient that is only rounding noise, as of a bias before a normalisation, is held to its neighbours' size.
        beside = (v for e, (v, _) in self._expected.values.items() if e.layer == edge.layer and e.gradient and v.size)
        return apart / (max(size, 0.01 * max(map(_typical, beside))) + 1e-30)

    def _is_noise(self, edge: Edge) -> bool:
        wanted, scaled = self._expected.values[edge][0], self._scaled_pass().values[edge][0]
        return not _typical(_gap(scaled / OTHER_SCALE, wanted)) <= NOISE * _typical(wanted)


def _last_row(array: Array) -> Array:
    """Of a vector, its last element."""
    return array.ravel()[-(array.shape[-1] if array.ndim > 1 else 1) :]


def _gap(first: Array, second: Array) -> Array:
    return np.abs(first.astype(np.result_type(first, second, np.float64)) - second)


def _typical(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.abs(array), dtype=np.float64))))
