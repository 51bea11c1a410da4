"""Runs a probe's cases, and keeps count of what they show."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.machine.error_kinds import MACHINE_KINDS
from pytest_devcompat.matrix.records import OUT_OF_TIME, REFUSED
from pytest_devcompat.ops.choices import Case, Inapplicable
from pytest_devcompat.probing.bench import Bench
from pytest_devcompat.probing.budget import OutOfTime
from pytest_devcompat.probing.findings.blame import assign_blame
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.probing.probe import SECOND_ORDER, Probe
from pytest_devcompat.probing.station import Step
from pytest_devcompat.probing.trial import SHAPE_CHANGES, Trial

FEWEST_CASES = 2
"""One with each kind of data, however short time is."""
REFUSALS_OF_A_DTYPE = 3
LARGEST_BATCH, BATCH_SECONDS = 50, 0.5
"""Cases go to the worker together, since waking a process takes longer than a tiny kernel."""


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
        self._finished = self._stale = False
        self._phases = probe.phases
        self._control: Outcomes | None = None

    def run(self, cases: Sequence[Case], seconds: float) -> Tally:
        """Runs as many as the level asks for, but none after `seconds`, which leave out the work on failures."""
        if self._probe.op.needs_cold_process:
            self._station.restart(cold=True)
        elif self._probe.mode == "deploy" and self._station.restarts_cheaply:
            self._station.stop()  # a server loads few models, and after dozens a predictor can die in any op
        self._seconds = seconds
        trials = self._trials(cases)
        hazardous: list[Trial] = []
        try:
            waiting: list[Trial] = []
            while not self._finished:
                for trial in trials:
                    # Those that may damage the process come last, so that they cannot colour the others.
                    (hazardous if self._bench.is_hazardous(trial) else waiting).append(trial)
                    if len(waiting) >= self._batch_size():
                        break
                if not waiting:
                    break
                is_last = len(self._tally.seen) + len(waiting) == self._probe.case_count
                del waiting[: self._run_batch(waiting, check=is_last)]
            if hazardous and not (self._finished or hazardous[0].call.invalid) and self._station.restarts_cheaply:
                self._station.stop()  # what they damage is then all their own
            for trial in hazardous:
                if not self._finished:
                    self._run_batch([trial], check=True)
        except OutOfTime:
            if not self._tally.seen:
                raise
            self._note(f"{OUT_OF_TIME} allowed {len(self._tally.seen)} of {self._probe.case_count} cases")
        return self._tally

    def _trials(self, cases: Sequence[Case]) -> Iterator[Trial]:
        count = 0
        for case in cases:
            with contextlib.suppress(Inapplicable):
                changing = self._probe.mode == "graph" and count % 2 == 0
                yield Trial(self._probe, {**case, SHAPE_CHANGES: True} if changing else case)
                count += 1
            if count == self._probe.case_count:
                return

    def _batch_size(self) -> int:
        """Until the dtype is seen to be taken, references for more cases may be wasted."""
        untried = REFUSALS_OF_A_DTYPE - len(self._tally.seen)
        taken = (self._probe.binding.api, self._probe.dtype) in self._bench.accepted_dtypes
        return untried if untried > 0 and not taken else LARGEST_BATCH

    def _run_batch(self, trials: Sequence[Trial], check: bool) -> int:
        """Returns how many of them have been dealt with."""
        seen, station = self._tally.seen, self._station
        if len(seen) >= FEWEST_CASES and self._seconds < 0:
            raise OutOfTime
        started, span = time.monotonic(), max(0, min(BATCH_SECONDS, self._seconds))
        results = station.run_batch(trials, check, self._phases == self._probe.phases, span)
        self._seconds -= (time.monotonic() - started) * bool(seen)  # the first case pays for loading kernels
        history = list(station.history) if any(o.verdict != "pass" for r in results for o in r.values()) else []
        for place, (trial, outcomes) in enumerate(zip(trials, results, strict=False), 1):
            self._stale = False
            if trial.call.invalid:
                trial, outcomes = self._with_control(trial, outcomes)
                history = list(station.history)
            self._count(trial, outcomes, history[: place - len(results) - 1])
            self._finished |= self._dtype_is_refused()
            if self._finished or self._stale:
                return place
        return len(results)

    def _with_control(self, trial: Trial, outcomes: Outcomes) -> tuple[Trial, Outcomes]:
        backward = self._phases == self._probe.phases
        phase, refusal = next(reversed(outcomes.items()))
        if not refusal.raised:
            return trial, outcomes
        # An error refuses the invalid part only if the call works without that part.
        if self._control is None or refusal.verdict == "unsupported":
            control = trial.repaired()
            self._control = self._station.run(control, backward=backward)
            if outcome_in(self._control, phase).raised or outcome_in(self._control, phase).verdict == "fallback":
                failed, self._control = self._control, None
                return control, failed
        self._note(REFUSED + refusal.message, once=REFUSED)
        if refusal.poisoned:
            self._note("after the refusal the device needed a new process, so no further case was tried")
            self._finished = True
        return trial, {**outcomes, phase: Outcome(raised=True)}

    def _count(self, trial: Trial, outcomes: Outcomes, earlier: list[Step]) -> None:
        tally = self._tally
        if self._probe.form == SECOND_ORDER and self._fails_at_first_order(trial, outcomes):
            return
        tally.seen.append((trial, outcomes))
        tally.cases.update(self._phases)
        if not outcome_in(outcomes, "forward").raised:
            api = self._probe.binding.api
            self._bench.accepted_dtypes.update(((api, trial.dtypes), (api, self._probe.dtype)))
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
        for suspect in failures:
            self._follow_up(suspect, earlier)

    def _fails_at_first_order(self, trial: Trial, outcomes: Outcomes) -> bool:
        """Such a failure has its own cell, and says nothing of the second gradient."""
        outcome = outcome_in(outcomes, "backward")
        if outcome.is_right or outcome.symptom.startswith("unsupported"):
            return False
        if all(first.is_right for first in self._station.run(trial.moved(form="")).values()):
            return False
        self._note("cases that already fail at the first order were left out")
        self._stale = True
        return True

    def _follow_up(self, suspect: Suspect, earlier: list[Step]) -> None:
        same = self._by_key.get(key := suspect.key)
        if same and same.blame != "history":
            same.cases += 1
            same.note_errors(suspect.trial, suspect.outcome)
            return
        suspect.note_errors(suspect.trial, suspect.outcome)
        self._tally.suspects.append(suspect)
        self._by_key[key] = suspect
        assign_blame(self._bench, suspect, earlier)
        # The rest of the batch ran in the process that this case found, or left, in a bad state.
        self._stale |= not (suspect.stands_alone or suspect.blame == "intermittent") or suspect.outcome.costs_worker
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
        for defect in self._bench.defects_of(self._probe.binding.api):
            reliable = not (defect.needs_history or defect.intermittent or defect.rare or trial.is_empty)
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
    return trial.probe.planned and trial.edited({}, trial.probe.pins).case == trial.case
