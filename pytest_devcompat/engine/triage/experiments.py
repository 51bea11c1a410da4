"""The ways in which triage runs a case again, and the limits on how often it may."""

from __future__ import annotations

import time
from collections.abc import Sequence

from pytest_devcompat.engine.checking.outcome import Outcomes, OwnFault, last_outcome
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.execution.session import DeviceSession
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.failure import Failure

REPEATS = 40
"""So many runs miss a fault of one call in ten only 1.5 times in a hundred."""
FORKS_FOR_A_START = 5
"""Where workers are forked, a step may have this many times the starts."""


def attempt(session: DeviceSession, failure: Failure, sample: Sample) -> Outcomes:
    """Runs a relative of the failing case, in the way that would show the same failure."""
    backward = failure.phase == "backward"
    try:
        if failure.outcome.costs_worker:
            with session.life.isolated():
                return session.run(sample, backward=backward, check=True)
        return session.run(sample, backward=backward, fresh=failure.needs_new_worker)
    except OwnFault:
        # A relative may lie where no cell goes, such as the gradient at an infinity. That must not void the finding.
        return {}


def run_alone(session: DeviceSession, sample: Sample) -> Outcomes:
    """Runs the sample as the first of a new worker. Later cases may use that worker too."""
    return session.run(sample, check=True, fresh=True)


def run_in_order(session: DeviceSession, samples: Sequence[Sample], backward: bool = True) -> Outcomes:
    """Runs the samples in a worker of their own. Returns the outcomes of the last, or of one that ends the worker."""
    with session.life.isolated():
        for sample in samples[:-1]:
            outcomes = session.run(sample, backward=backward)
            if last_outcome(outcomes).costs_worker:
                return outcomes
        return session.run(samples[-1], backward=backward, check=True)


class Effort:
    """The limits of one step of the triage: so many runs, so many starts of the framework, and a share of the time."""

    def __init__(self, context: ProbeContext, runs: int, starts: int) -> None:
        self._session = context.session
        if starts > 1 and self._session.life.restarts_cheaply:
            starts *= FORKS_FOR_A_START
        self._last_run = self._session.runs + runs
        self._last_start = self._session.life.starts + starts
        self._end = time.monotonic() + context.budget.for_finding()

    @property
    def remains(self) -> bool:
        return (
            self._session.runs < self._last_run
            and self._session.life.starts < self._last_start
            and time.monotonic() < self._end
        )
