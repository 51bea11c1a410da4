"""Makes a failing case as small and plain as it can be while it still fails in the same way."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_devcompat.engine.context import Effort, ProbeContext
from pytest_devcompat.engine.triage.blame import replay
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops.choices import Inapplicable

SHRINK_RUNS = 80
SHRINK_STARTS = 8
SIBLING_RUNS, SIBLING_STARTS = 30, 1
"""For a further cell with the same failure, which starts from the first one's smallest case."""
KNOWN_SIBLING_RUNS = 6


def shrink(context: ProbeContext, failure: Failure) -> None:
    """Replaces the failure's sample and outcome with smaller ones."""
    precedent, original = failure.precedent(context), (failure.sample, failure.outcome)
    runs, starts = (SIBLING_RUNS, SIBLING_STARTS) if precedent.smallest else (SHRINK_RUNS, SHRINK_STARTS)
    if precedent.smallest and failure.known:
        runs = KNOWN_SIBLING_RUNS
    shrinker = _Shrinker(context, failure, Effort(context, runs, starts))
    plainest = dict.fromkeys(failure.sample.domains)
    if not (precedent.smallest and shrinker.take({**plainest, **precedent.smallest})) and not shrinker.take(plainest):
        while shrinker.take_one_pass():
            pass
    # The worker that shrank it has run many other cases, and the script will not.
    unproven = failure.sample is not original[0] and failure.blame == "alone" and not failure.needs_new_worker
    if unproven and context.session.restarts_cheaply and not failure.shown_by(replay(context, [failure.sample])):
        failure.sample, failure.outcome = original
    precedent.smallest = precedent.smallest or failure.sample.case


class _Shrinker:
    def __init__(self, context: ProbeContext, failure: Failure, effort: Effort) -> None:
        self._context, self._failure, self._effort = context, failure, effort
        self._tried = [failure.sample.case]

    def take_one_pass(self) -> bool:
        """Whether any choice became simpler."""
        names = list(self._failure.sample.domains)
        return sum(any(self.take({name: value}) for value in self._simpler(name)) for name in names) > 0

    def take(self, changes: Mapping[str, Any]) -> bool:
        """Adopts the changes if the failure stays."""
        context, failure = self._context, self._failure
        if not self._effort.remains:
            return False
        with contextlib.suppress(Inapplicable):
            sample = failure.sample.edited(changes)
            if sample.case in self._tried or context.is_hazardous(sample) > context.is_hazardous(failure.sample):
                return False
            self._tried.append(sample.case)
            outcome = failure.shown_by(failure.attempt(context, sample))
            # A new failure must not shrink into a known one.
            if outcome and context.known_defect(sample, failure.phase, outcome) is failure.listed:
                failure.sample, failure.outcome = sample, outcome
                return True
        return False

    def _simpler(self, name: str) -> Iterator[Any]:
        sample = self._failure.sample
        if name not in sample.domains:
            return
        domain = sample.domains[name]
        place = domain.index(sample.case[name])
        places = (0, 1, 2, place // 2, place - 1) if isinstance(domain, range) else range(place)
        yield from (domain[simpler] for simpler in dict.fromkeys(places) if 0 <= simpler < place)
