"""Runs a probe's cases, and keeps count of what they show."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.machine.error_kinds import MACHINE_KINDS
from pytest_devcompat.matrix.records import OUT_OF_TIME
from pytest_devcompat.ops.choices import Case, Inapplicable
from pytest_devcompat.probing.bench import Bench
from pytest_devcompat.probing.budget import OutOfTime
from pytest_devcompat.probing.findings.blame import assign_blame
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.probing.plan import Probe
from pytest_devcompat.probing.trial import Trial

FEWEST_CASES = 2
"""One with each kind of data, however short time is."""
REFUSALS_OF_A_DTYPE = 3


@dataclass
class Tally:
    seen: list[tuple[Trial, Outcomes]] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    cases: Counter[str] = field(default_factory=Counter)
    computed_on_device: Counter[str] = field(default_factory=Counter)
    error_over_bound: dict[str, float] = field(default_factory=dict)


class Search:
    def __init__(self, bench: Bench, probe: Probe) -> None:
        self._bench, self._probe, self._station = bench, probe, bench.station
        self._tally = Tally()
        self._by_key: dict[tuple[Any, ...], Suspect] = {}
        self._finished = False
        self._phases = probe.op.phases
        self._control: Outcomes | None = None

    def run(self, cases: Sequence[Case], seconds: float) -> Tally:
        """Takes no further case after `seconds`, which leave out the first case and the work on failures."""
        if self._probe.op.needs_cold_process:
            self._station.restart(cold=True)
        try:
            for number, trial in enumerate(self._trials(cases)):
                if number >= FEWEST_CASES and seconds < 0:
                    raise OutOfTime
                started = time.monotonic()
                trial, outcomes = self._run(trial, is_last=number == len(cases) - 1)
                seconds -= (time.monotonic() - started) * bool(number)
                self._count(trial, outcomes)
                if self._finished or self._dtype_is_refused():
                    break
        except OutOfTime:
            if not self._tally.seen:
                raise
            self._note(f"{OUT_OF_TIME} allowed {len(self._tally.seen)} of {len(cases)} cases")
        return self._tally

    def _trials(self, cases: Sequence[Case]) -> Iterator[Trial]:
        """Those that may damage the process come last, so that they cannot colour the others."""
        hazardous = []
        for case in cases:
            try:
                trial = Trial(self._probe, case)
            except Inapplicable:
                continue
            if self._bench.is_hazardous(trial):
                hazardous.append(trial)
            else:
                yield trial
        if hazardous and not hazardous[0].call.invalid and self._station.restarts_cheaply:
            self._station.stop()  # what they damage is then all their own
        yield from hazardous

    def _run(self, trial: Trial, is_last: bool) -> tuple[Trial, Outcomes]:
        check, backward = is_last or self._bench.is_hazardous(trial), self._phases == self._probe.op.phases
        outcomes = self._station.run(trial, check, backward)
        phase, refusal = next(reversed(outcomes.items()))
        if not (trial.call.invalid and refusal.raised):
            return trial, outcomes
        # An error refuses the invalid part only if the call works without that part.
        if self._control is None or refusal.verdict == "unsupported":
            control = trial.repaired()
            self._control = self._station.run(control, backward=backward)
            if outcome_in(self._control, phase).raised or outcome_in(self._control, phase).verdict == "fallback":
                failed, self._control = self._control, None
                return control, failed
        self._note(f"refused: {refusal.message}", once="refused: ")
        if refusal.poisoned:
            self._note("after the refusal the device needed a new process, so no further case was tried")
            self._finished = True
        return trial, {**outcomes, phase: Outcome(raised=True)}

    def _count(self, trial: Trial, outcomes: Outcomes) -> None:
        tally = self._tally
        tally.seen.append((trial, outcomes))
        tally.cases.update(self._phases)
        if not outcome_in(outcomes, "forward").raised:
            self._bench.accepted_dtypes.add((self._probe.binding.api, trial.dtypes))
        failures = []
        for phase, outcome in outcomes.items():
            if outcome.error_over_bound:
                tally.error_over_bound[phase] = max(outcome.error_over_bound, tally.error_over_bound.get(phase, 0))
            computes = self._probe.op.runs_kernels and not (trial.is_empty or trial.call.invalid)
            tally.computed_on_device[phase] += computes and outcome.verdict in ("pass", "imprecise")
            if outcome.verdict != "pass":
                failures.append(Suspect(trial, phase, outcome, self._bench.known_defect(trial, phase, outcome)))
        if not failures:
            self._count_unmet_defects(trial)
        earlier = list(self._station.history)[:-1] if failures else []
        for suspect in failures:
            self._follow_up(suspect, earlier)

    def _follow_up(self, suspect: Suspect, earlier: list[Any]) -> None:
        same = self._by_key.get(key := suspect.key)
        if same and same.blame != "history":
            same.cases += 1
            same.note_errors(suspect.trial, suspect.outcome)
            return
        suspect.note_errors(suspect.trial, suspect.outcome)
        self._tally.suspects.append(suspect)
        self._by_key[key] = suspect
        assign_blame(self._bench, suspect, earlier)
        passing_trouble = suspect.outcome.verdict == "timeout" or suspect.outcome.symptom in MACHINE_KINDS
        if suspect.blame == "seen-once" and passing_trouble:
            self._note(f"one case passed only when it was run again: {suspect.outcome.message}")
            self._withdraw(suspect, key)
        elif same and suspect.blame == "history":
            same.cases += 1
            self._withdraw(suspect, key)
            self._by_key[key] = same
        elif suspect.blame == "victim" and not _belongs_to_its_cell(suspect.guilty_trial):
            self._note(f"one case was run again, after a variation of {suspect.guilty_trial.probe.op.name} did damage")
            self._withdraw(suspect, key)
        elif suspect.guilty_trial.probe is not self._probe:
            del self._by_key[key]
        elif suspect.outcome.costs_worker or suspect.blame == "victim":
            self._note(f"{suspect.phase} was not tried again after a case had cost the process")
            # A crash in backward costs that cell alone.
            self._phases = self._phases[: self._phases.index(suspect.phase) if suspect.phase in self._phases else 0]
            self._finished = not self._phases

    def _withdraw(self, suspect: Suspect, key: tuple[Any, ...]) -> None:
        self._tally.suspects.remove(suspect)
        del self._by_key[key]

    def _count_unmet_defects(self, trial: Trial) -> None:
        for defect in self._bench.defects:
            reliable = not (defect.needs_history or defect.intermittent or trial.is_empty)
            if reliable and defect.covers(self._probe.binding.api, trial.values):
                self._bench.known_but_passed[defect.id] += 1

    def _dtype_is_refused(self) -> bool:
        seen = self._tally.seen
        return len(seen) == REFUSALS_OF_A_DTYPE and all(
            outcome_in(outcomes, "forward").symptom in ("unsupported-dtype", "unsupported-op")
            and (self._probe.binding.api, trial.dtypes) not in self._bench.accepted_dtypes
            for trial, outcomes in seen
        )

    def _note(self, note: str, once: str = "") -> None:
        if not (once and any(earlier.startswith(once) for earlier in self._tally.notes)):
            self._tally.notes[note] = None


def _belongs_to_its_cell(trial: Trial) -> bool:
    """Not so for a variation that was tried while another finding was being worked out."""
    return trial.probe.planned and trial.edited({}, trial.probe.variant.pins).case == trial.case
