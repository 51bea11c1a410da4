"""Works out, by varying a failing case, the condition under which it fails."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.choices import Inapplicable
from pytest_devcompat.probing.bench import Bench, Effort
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.findings.terms import Term, Values, all_hold, separate
from pytest_devcompat.probing.outcome import Outcomes
from pytest_devcompat.probing.trial import UNPINNED, Trial

CONDITION_RUNS = 120
CONDITION_STARTS = 8
CASES_OF_EACH_VARIANT = 4

Seen = Sequence[tuple[Trial, Outcomes]]


class _Evidence:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect = suspect
        self.failing: list[Values] = [suspect.trial.values]
        self.passing: list[Values] = []

    def add(self, trial: Trial, outcomes: Outcomes) -> None:
        """A case that fails in another way, or has no element to get wrong, says nothing."""
        outcome = outcomes.get(self._suspect.phase)
        if trial.values in self.failing or trial.values in self.passing:
            return
        if self._suspect.shown_by(outcomes):
            self.failing.append(trial.values)
        elif outcome and (outcome.raised if trial.call.invalid else outcome.is_right and not trial.is_empty):
            self.passing.append(trial.values)

    def words(self, terms: Sequence[Term]) -> str:
        failing, tried = len(self.failing), len(self.failing) + len(self.passing)
        if not self.passing:
            return "in every case tried"
        if not terms:
            return f"in {failing} of {tried} cases tried"
        exceptions = sum(all_hold(terms, values) for values in self.passing)
        statement = "when " + " and ".join(map(str, terms))
        return f"only {statement}, in {failing} of {failing + exceptions} such cases" if exceptions else statement


def find_condition(bench: Bench, suspect: Suspect, seen: Seen) -> str:
    """`seen` are the cell's own cases. The statement is true of every case that was run."""
    evidence, precedent = _Evidence(suspect), suspect.precedent(bench)
    for trial, outcomes in seen:
        evidence.add(trial, outcomes)
    if suspect.outcome.symptom in ("unsupported-dtype", "unsupported-op") and not evidence.passing:
        return evidence.words(())
    if precedent.condition:
        evidence.failing += precedent.condition.failing
        evidence.passing += precedent.condition.passing
    elif not suspect.trial.call.invalid:
        effort = Effort(bench, CONDITION_RUNS, CONDITION_STARTS)
        for changes in _variations(suspect.trial, bench.cases):
            if not effort.remains:
                break
            with contextlib.suppress(Inapplicable):
                trial = suspect.trial.edited(changes, UNPINNED)
                if not bench.is_hazardous(trial) and trial.values not in evidence.failing + evidence.passing:
                    evidence.add(trial, suspect.attempt(bench, trial))
        precedent.condition = evidence
    return evidence.words(separate(evidence.failing, evidence.passing))


def _variations(smallest: Trial, folder: Path) -> Iterator[Mapping[str, Any]]:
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
