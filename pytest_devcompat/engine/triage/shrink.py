"""Makes a failing case as small and plain as it can be while it still fails in the same way."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.budget import OutOfTime
from pytest_devcompat.engine.triage.experiments import Effort, attempt, run_alone
from pytest_devcompat.engine.triage.failure import Blame, Failure
from pytest_devcompat.ops.choices import Case, Inapplicable

SHRINK_RUNS = 80
SHRINK_STARTS = 8
SIBLING_RUNS = 30
"""A further cell with the same failure starts from the first cell's smallest case, and needs fewer runs."""
SIBLING_STARTS = 1
KNOWN_SIBLING_RUNS = 6
LARGE_RUNS = 140
"""The bisection of a size takes up to 20 runs."""
LARGE_KNOWN_RUNS = 8
"""A known defect needs no threshold, and each run of a large case is costly."""
BISECTED_FROM = 128


def shrink(context: ProbeContext, failure: Failure) -> Failure:
    """Returns the failure with the smallest case that was found before the effort or the time ran out."""
    precedent = context.precedent_of(failure)
    shrinker = _Shrinker(context, failure, _effort(context, failure))
    with contextlib.suppress(OutOfTime):
        shrinker.run(precedent.smallest)
        # The worker that shrank the case has run many others, and the finding's script will not.
        needs_proof = shrinker.best is not failure and _is_cheap_to_prove(context, failure)
        if needs_proof and not failure.shown_by(run_alone(context.session, shrinker.best.sample)):
            shrinker.best = failure
    if precedent.smallest is None:
        precedent.smallest = shrinker.best.sample.case
    return shrinker.best


def _effort(context: ProbeContext, failure: Failure) -> Effort:
    is_large = failure.sample.probe.is_large
    if is_large and failure.known:
        return Effort(context, LARGE_KNOWN_RUNS, SIBLING_STARTS)
    if context.precedent_of(failure).smallest is None:
        return Effort(context, LARGE_RUNS if is_large else SHRINK_RUNS, SHRINK_STARTS)
    runs = KNOWN_SIBLING_RUNS if failure.known else SIBLING_RUNS
    return Effort(context, runs, SIBLING_STARTS)


def _is_cheap_to_prove(context: ProbeContext, failure: Failure) -> bool:
    return failure.blame is Blame.ALONE and not failure.needs_new_worker and context.session.life.restarts_cheaply


class _Shrinker:
    def __init__(self, context: ProbeContext, failure: Failure, effort: Effort) -> None:
        self.best = failure
        self._context = context
        self._effort = effort
        self._tried = [failure.sample.case]

    def run(self, smallest_of_sibling: Case | None) -> None:
        # A choice that is given as None takes its plainest value.
        plainest = dict.fromkeys(self.best.sample.domains)
        if smallest_of_sibling and self._adopt({**plainest, **smallest_of_sibling}):
            return
        if self._adopt(plainest):
            return
        while self._simplify_each_choice():
            pass

    def _simplify_each_choice(self) -> bool:
        """Returns whether any choice became simpler."""
        has_improved = False
        # A long axis makes every other run costly, so it is cut first.
        for name in self._long_sizes():
            has_improved |= self._bisect(name)
        for name in list(self.best.sample.domains):
            if name in self._long_sizes():
                continue
            for value in self._simpler_values(name):
                if self._adopt({name: value}):
                    has_improved = True
                    break
        return has_improved

    def _long_sizes(self) -> list[str]:
        sample = self.best.sample
        if not sample.probe.is_large:
            return []
        sizes = [name for name, domain in sample.domains.items() if isinstance(domain, range)]
        return [name for name in sizes if sample.case[name] > BISECTED_FROM]

    def _bisect(self, name: str) -> bool:
        """Finds the size at which the failure starts. Returns whether the size became smaller.

        Most thresholds are powers of two, and many faults need a size that is no multiple of a vector's width. So the
        sizes just past a power of two are searched first.
        """
        before = self.best.sample.case.get(name, 0)
        past_powers = [2**power + 1 for power in range(before.bit_length()) if 2**power + 1 < before]
        passing = self._search(name, past_powers)
        failing = self.best.sample.case.get(name, 0)
        if failing - 1 > passing and self._adopt({name: failing - 1}):
            self._search(name, range(passing + 1, failing - 1))
        return self.best.sample.case.get(name, 0) < before

    def _search(self, name: str, sizes: Sequence[int]) -> int:
        """Adopts the first of the sizes that fails. Returns the one before it, or 0."""
        low = 0
        high = len(sizes)
        while low < high:
            middle = (low + high) // 2
            if self._adopt({name: sizes[middle]}):
                high = middle
            else:
                low = middle + 1
        return sizes[low - 1] if low else 0

    def _simpler_values(self, name: str) -> list[Any]:
        sample = self.best.sample
        if name not in sample.domains:  # An earlier change has done away with this choice.
            return []
        domain = sample.domains[name]
        place = domain.index(sample.case[name])
        if isinstance(domain, range):
            places = list(dict.fromkeys([0, 1, 2, place // 2, place - 1]))
        else:
            places = list(range(place))
        return [domain[simpler] for simpler in places if 0 <= simpler < place]

    def _adopt(self, changes: Mapping[str, Any]) -> bool:
        """Keeps the changes if the failure stays, and returns whether it did."""
        if not self._effort.remains:
            return False
        try:
            sample = self.best.sample.edited(changes)
        except Inapplicable:
            return False
        defects = self._context.defects
        if sample.case in self._tried or (defects.is_hazardous(sample) and not defects.is_hazardous(self.best.sample)):
            return False
        self._tried.append(sample.case)
        outcome = self.best.shown_by(attempt(self._context.session, self.best, sample))
        # A new failure must not shrink into a known one.
        if not outcome or defects.matching(sample, self.best.phase, outcome) is not self.best.listed:
            return False
        self.best = replace(self.best, sample=sample, outcome=outcome)
        return True
