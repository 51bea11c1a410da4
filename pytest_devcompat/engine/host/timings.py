"""Measures what an op's first call costs, and what each new shape costs after it. On Ascend both can be seconds."""

from __future__ import annotations

import statistics
from collections.abc import Hashable

from pytest_devcompat.engine.planning.catalogue_sample import CatalogueSample
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.matrix.records import Timing

_DIGITS = 5


class Timings:
    """The timings of one target."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, str], dict[Hashable, float]] = {}
        """By op and mode, and then by the dtype and shapes of the first call that had them."""
        self._changed: set[tuple[str, str]] = set()

    def add(self, sample: Sample, seconds: float) -> None:
        if not isinstance(sample, CatalogueSample):
            return
        probe = sample.probe
        by_shapes = self._seconds.setdefault((probe.op.name, probe.mode), {})
        if len(by_shapes) <= probe.case_count:
            shapes = tuple(array.shape for array in sample.arrays.values())
            by_shapes.setdefault((probe.dtype, shapes), seconds)
            self._changed.add((probe.op.name, probe.mode))

    def of(self, probe: Probe) -> Timing | None:
        """The timing of the probe's op and mode, unless it is the same as at the last call."""
        key = (probe.op.name, probe.mode)
        if key not in self._changed:
            return None
        self._changed.remove(key)
        first_call, *new_shapes = self._seconds[key].values()
        return Timing(
            target=probe.target.id,
            op=probe.op.name,
            mode=probe.mode,
            first_call=round(first_call, _DIGITS),
            new_shape=round(statistics.median(new_shapes), _DIGITS) if new_shapes else None,
        )
