"""Makes a failing case as small and plain as it can be while it still fails in the same way."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_devcompat.ops.choices import Inapplicable
from pytest_devcompat.probing.bench import Bench, Effort
from pytest_devcompat.probing.findings.blame import replay
from pytest_devcompat.probing.findings.suspect import Suspect

SHRINK_RUNS = 80
SHRINK_STARTS = 8
SIBLING_RUNS, SIBLING_STARTS = 30, 1
"""For a further cell with the same failure, which starts from the first one's smallest case."""
KNOWN_SIBLING_RUNS = 6


def shrink(bench: Bench, suspect: Suspect) -> None:
    """Replaces the suspect's trial and outcome with smaller ones."""
    precedent, original = suspect.precedent(bench), (suspect.trial, suspect.outcome)
    runs, starts = (SIBLING_RUNS, SIBLING_STARTS) if precedent.smallest else (SHRINK_RUNS, SHRINK_STARTS)
    if precedent.smallest and suspect.known:
        runs = KNOWN_SIBLING_RUNS
    shrinker = _Shrinker(bench, suspect, Effort(bench, runs, starts))
    plainest = dict.fromkeys(suspect.trial.domains)
    if not (precedent.smallest and shrinker.take({**plainest, **precedent.smallest})) and not shrinker.take(plainest):
        while shrinker.take_one_pass():
            pass
    # The worker that shrank it has run many other cases, and the script will not.
    unproven = suspect.trial is not original[0] and suspect.blame == "alone" and not suspect.needs_new_worker
    if unproven and bench.station.restarts_cheaply and not suspect.shown_by(replay(bench, [suspect.trial])):
        suspect.trial, suspect.outcome = original
    precedent.smallest = precedent.smallest or suspect.trial.case


class _Shrinker:
    def __init__(self, bench: Bench, suspect: Suspect, effort: Effort) -> None:
        self._bench, self._suspect, self._effort = bench, suspect, effort
        self._tried = [suspect.trial.case]

    def take_one_pass(self) -> bool:
        """Whether any choice became simpler."""
        names = list(self._suspect.trial.domains)
        return sum(any(self.take({name: value}) for value in self._simpler(name)) for name in names) > 0

    def take(self, changes: Mapping[str, Any]) -> bool:
        """Adopts the changes if the failure stays."""
        bench, suspect = self._bench, self._suspect
        if not self._effort.remains:
            return False
        with contextlib.suppress(Inapplicable):
            trial = suspect.trial.edited(changes)
            if trial.case in self._tried or bench.is_hazardous(trial) > bench.is_hazardous(suspect.trial):
                return False
            self._tried.append(trial.case)
            outcome = suspect.shown_by(suspect.attempt(bench, trial))
            # A new failure must not shrink into a known one.
            if outcome and bench.known_defect(trial, suspect.phase, outcome) is suspect.listed:
                suspect.trial, suspect.outcome = trial, outcome
                return True
        return False

    def _simpler(self, name: str) -> Iterator[Any]:
        trial = self._suspect.trial
        if name not in trial.domains:
            return
        domain = trial.domains[name]
        place = domain.index(trial.case[name])
        places = (0, 1, 2, place // 2, place - 1) if isinstance(domain, range) else range(place)
        yield from (domain[simpler] for simpler in dict.fromkeys(places) if 0 <= simpler < place)
