"""Works out, by varying a failing case, the condition under which it fails."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcomes
from pytest_devcompat.engine.context import Effort, ProbeContext
from pytest_devcompat.engine.planning.sample import UNPINNED, Sample
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.engine.triage.terms import Term, Values, all_hold, separate
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.choices import Inapplicable

CONDITION_RUNS = 120
CONDITION_STARTS = 8
CASES_OF_EACH_VARIANT = 4

Seen = Sequence[tuple[Sample, Outcomes]]


class _Evidence:
    def __init__(self, failure: Failure) -> None:
        self._failure = failure
        self.failing: list[Values] = [failure.sample.values]
        self.passing: list[Values] = []

    def add(self, sample: Sample, outcomes: Outcomes) -> None:
        """A case that fails in another way, or has no element to get wrong, says nothing."""
        outcome = outcomes.get(self._failure.phase)
        if sample.values in self.failing or sample.values in self.passing:
            return
        if self._failure.shown_by(outcomes):
            self.failing.append(sample.values)
        elif outcome and (outcome.raised if sample.call.invalid else outcome.is_right and not sample.is_empty):
            self.passing.append(sample.values)

    def words(self, terms: Sequence[Term]) -> str:
        failing, tried = len(self.failing), len(self.failing) + len(self.passing)
        if not self.passing:
            return "in every case tried"
        if not terms:
            return f"in {failing} of {tried} cases tried"
        exceptions = sum(all_hold(terms, values) for values in self.passing)
        statement = "when " + " and ".join(map(str, terms))
        return f"only {statement}, in {failing} of {failing + exceptions} such cases" if exceptions else statement


def find_condition(context: ProbeContext, failure: Failure, seen: Seen) -> str:
    """`seen` are the cell's own cases. The statement is true of every case that was run."""
    evidence, precedent = _Evidence(failure), failure.precedent(context)
    for sample, outcomes in seen:
        evidence.add(sample, outcomes)
    if failure.outcome.symptom in ("unsupported-dtype", "unsupported-op") and not evidence.passing:
        return evidence.words(())
    if precedent.condition:
        evidence.failing += precedent.condition.failing
        evidence.passing += precedent.condition.passing
    elif not failure.sample.call.invalid:
        effort = Effort(context, CONDITION_RUNS, CONDITION_STARTS)
        for changes in _variations(failure.sample, context.cases):
            if not effort.remains:
                break
            with contextlib.suppress(Inapplicable):
                sample = failure.sample.edited(changes, UNPINNED)
                if not context.is_hazardous(sample) and sample.values not in evidence.failing + evidence.passing:
                    evidence.add(sample, failure.attempt(context, sample))
        precedent.condition = evidence
    return evidence.words(separate(evidence.failing, evidence.passing))


def _variations(smallest: Sample, folder: Path) -> Iterator[Mapping[str, Any]]:
    """Takes turns: a case of another variant, which tests a guess, and a change of one choice, which sharpens it."""
    by_variant = case_files.read(folder, smallest.probe.op.name).values()
    unchosen = dict.fromkeys(smallest.case)
    others = ({**unchosen, **cases[place]} for place in range(CASES_OF_EACH_VARIANT) for cases in by_variant)
    single_changes = (
        {name: domain[(domain.index(smallest.case[name]) + step) % len(domain)]}
        for step in (1, -1, 2)
        for name, domain in smallest.domains.items()
    )
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(others, single_changes)))
