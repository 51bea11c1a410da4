"""Runs a probe's cases, and keeps count of what they show."""

from __future__ import annotations

import contextlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.execution.session import Step
from pytest_devcompat.engine.planning.budget import OutOfTime
from pytest_devcompat.engine.planning.probe import SECOND_ORDER, Probe
from pytest_devcompat.engine.planning.sample import SHAPE_CHANGES, Sample
from pytest_devcompat.engine.triage.blame import assign_blame
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.logs.error_kinds import MACHINE_KINDS
from pytest_devcompat.matrix.reasons import Note, NoteKind
from pytest_devcompat.ops.choices import Case, Inapplicable

FEWEST_CASES = 2
"""One with each kind of data, however short time is."""
REFUSALS_OF_A_DTYPE = 3
LARGEST_BATCH, BATCH_SECONDS = 50, 0.5
"""Cases go to the worker together, since waking a process takes longer than a tiny kernel."""


@dataclass
class Tally:
    seen: list[tuple[Sample, Outcomes]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    notes: dict[Note, None] = field(default_factory=dict)
    cases: Counter[str] = field(default_factory=Counter)
    computed_on_device: Counter[str] = field(default_factory=Counter)
    error_over_bound: dict[str, float] = field(default_factory=dict)


class Search:
    def __init__(self, context: ProbeContext, probe: Probe) -> None:
        self._context, self._probe, self._session = context, probe, context.session
        self._tally = Tally()
        self._by_key: dict[tuple[Any, ...], Failure] = {}
        self._finished = self._stale = False
        self._phases = probe.phases
        self._control: Outcomes | None = None

    def run(self, cases: Sequence[Case], seconds: float) -> Tally:
        """Runs as many as the level asks for, but none after `seconds`, which leave out the work on failures."""
        if self._probe.op.needs_cold_process:
            self._session.restart(cold=True)
        elif self._probe.mode == "deploy" and self._session.restarts_cheaply:
            self._session.stop()  # a server loads few models, and after dozens a predictor can die in any op
        self._seconds = seconds
        samples = self._samples(cases)
        hazardous: list[Sample] = []
        try:
            waiting: list[Sample] = []
            while not self._finished:
                for sample in samples:
                    # Those that may damage the process come last, so that they cannot colour the others.
                    (hazardous if self._context.is_hazardous(sample) else waiting).append(sample)
                    if len(waiting) >= self._batch_size():
                        break
                if not waiting:
                    break
                is_last = len(self._tally.seen) + len(waiting) == self._probe.case_count
                del waiting[: self._run_batch(waiting, check=is_last)]
            if hazardous and not (self._finished or hazardous[0].call.invalid) and self._session.restarts_cheaply:
                self._session.stop()  # what they damage is then all their own
            for sample in hazardous:
                if not self._finished:
                    self._run_batch([sample], check=True)
        except OutOfTime:
            if not self._tally.seen:
                raise
            self._note(
                f"the time budget allowed {len(self._tally.seen)} of {self._probe.case_count} cases",
                NoteKind.OUT_OF_TIME,
            )
        return self._tally

    def _samples(self, cases: Sequence[Case]) -> Iterator[Sample]:
        count = 0
        for case in cases:
            with contextlib.suppress(Inapplicable):
                changing = self._probe.mode == "graph" and count % 2 == 0
                yield Sample(self._probe, {**case, SHAPE_CHANGES: True} if changing else case)
                count += 1
            if count == self._probe.case_count:
                return

    def _batch_size(self) -> int:
        """Until the dtype is seen to be taken, references for more cases may be wasted."""
        untried = REFUSALS_OF_A_DTYPE - len(self._tally.seen)
        taken = (self._probe.binding.api, self._probe.dtype) in self._context.accepted_dtypes
        return untried if untried > 0 and not taken else LARGEST_BATCH

    def _run_batch(self, samples: Sequence[Sample], check: bool) -> int:
        """Returns how many of them have been dealt with."""
        seen, session = self._tally.seen, self._session
        if len(seen) >= FEWEST_CASES and self._seconds < 0:
            raise OutOfTime
        started, span = time.monotonic(), max(0, min(BATCH_SECONDS, self._seconds))
        results = session.run_batch(samples, check, self._phases == self._probe.phases, span)
        self._seconds -= (time.monotonic() - started) * bool(seen)  # the first case pays for loading kernels
        history = list(session.history) if any(o.verdict != "pass" for r in results for o in r.values()) else []
        for place, (sample, outcomes) in enumerate(zip(samples, results, strict=False), 1):
            self._stale = False
            if sample.call.invalid:
                sample, outcomes = self._with_control(sample, outcomes)
                history = list(session.history)
            self._count(sample, outcomes, history[: place - len(results) - 1])
            self._finished |= self._dtype_is_refused()
            if self._finished or self._stale:
                return place
        return len(results)

    def _with_control(self, sample: Sample, outcomes: Outcomes) -> tuple[Sample, Outcomes]:
        backward = self._phases == self._probe.phases
        phase, refusal = next(reversed(outcomes.items()))
        if not refusal.raised:
            return sample, outcomes
        # An error refuses the invalid part only if the call works without that part.
        if self._control is None or refusal.verdict == "unsupported":
            control = sample.repaired()
            self._control = self._session.run(control, backward=backward)
            if outcome_in(self._control, phase).raised or outcome_in(self._control, phase).verdict == "fallback":
                failed, self._control = self._control, None
                return control, failed
        self._note(f"refused: {refusal.message}", NoteKind.REFUSED)
        if refusal.poisoned:
            self._note("after the refusal the device needed a new process, so no further case was tried")
            self._finished = True
        return sample, {**outcomes, phase: Outcome(raised=True)}

    def _count(self, sample: Sample, outcomes: Outcomes, earlier: list[Step]) -> None:
        tally = self._tally
        if self._probe.form == SECOND_ORDER and self._fails_at_first_order(sample, outcomes):
            return
        tally.seen.append((sample, outcomes))
        tally.cases.update(self._phases)
        if not outcome_in(outcomes, "forward").raised:
            api = self._probe.binding.api
            self._context.accepted_dtypes.update(((api, sample.dtypes), (api, self._probe.dtype)))
        failures = []
        for phase, outcome in outcomes.items():
            if outcome.error_over_bound:
                tally.error_over_bound[phase] = max(outcome.error_over_bound, tally.error_over_bound.get(phase, 0))
            computes = self._probe.op.runs_kernels and not (sample.is_empty or sample.call.invalid)
            tally.computed_on_device[phase] += computes and outcome.verdict in ("pass", "imprecise")
            if outcome.verdict != "pass":
                failures.append(Failure(sample, phase, outcome, self._context.known_defect(sample, phase, outcome)))
        if not failures:
            self._count_unmet_defects(sample)
        for failure in failures:
            self._follow_up(failure, earlier)

    def _fails_at_first_order(self, sample: Sample, outcomes: Outcomes) -> bool:
        """Such a failure has its own cell, and says nothing of the second gradient."""
        outcome = outcome_in(outcomes, "backward")
        if outcome.is_right or outcome.symptom.startswith("unsupported"):
            return False
        if all(first.is_right for first in self._session.run(sample.moved(form="")).values()):
            return False
        self._note("cases that already fail at the first order were left out")
        self._stale = True
        return True

    def _follow_up(self, failure: Failure, earlier: list[Step]) -> None:
        same = self._by_key.get(key := failure.key)
        if same and same.blame != "history":
            same.cases += 1
            same.note_errors(failure.sample, failure.outcome)
            return
        failure.note_errors(failure.sample, failure.outcome)
        self._tally.failures.append(failure)
        self._by_key[key] = failure
        assign_blame(self._context, failure, earlier)
        # The rest of the batch ran in the process that this case found, or left, in a bad state.
        self._stale |= not (failure.stands_alone or failure.blame == "intermittent") or failure.outcome.costs_worker
        passing_trouble = failure.outcome.verdict == "timeout" or failure.outcome.symptom in MACHINE_KINDS
        if failure.blame == "seen-once" and passing_trouble:
            self._note(f"one case passed only when it was run again: {failure.outcome.message}")
            self._withdraw(failure, key)
        elif same and failure.blame == "history":
            same.cases += 1
            self._withdraw(failure, key)
            self._by_key[key] = same
        elif failure.blame == "victim" and not _belongs_to_its_cell(failure.guilty_sample):
            self._note(f"one case was run again, after a variation of {failure.guilty_sample.probe.op.name} did damage")
            self._withdraw(failure, key)
        elif failure.guilty_sample.probe is not self._probe:
            del self._by_key[key]
        elif failure.outcome.costs_worker or failure.blame == "victim":
            self._note(f"{failure.phase} was not tried again after a case had cost the process")
            # A crash in backward costs that cell alone.
            self._phases = self._phases[: self._phases.index(failure.phase) if failure.phase in self._phases else 0]
            self._finished = not self._phases

    def _withdraw(self, failure: Failure, key: tuple[Any, ...]) -> None:
        self._tally.failures.remove(failure)
        del self._by_key[key]

    def _count_unmet_defects(self, sample: Sample) -> None:
        for defect in self._context.defects_of(self._probe.binding.api):
            reliable = not (defect.needs_history or defect.intermittent or defect.rare or sample.is_empty)
            if reliable and defect.covers(self._probe.binding.api, sample.values):
                self._context.known_but_passed[defect.id] += 1

    def _dtype_is_refused(self) -> bool:
        seen = self._tally.seen
        return len(seen) == REFUSALS_OF_A_DTYPE and all(
            outcome_in(outcomes, "forward").symptom in ("unsupported-dtype", "unsupported-op")
            and (self._probe.binding.api, sample.dtypes) not in self._context.accepted_dtypes
            for sample, outcomes in seen
        )

    def _note(self, text: str, kind: NoteKind = NoteKind.OTHER) -> None:
        """Of several refusals only the first is noted."""
        if kind is not NoteKind.REFUSED or not any(earlier.kind is kind for earlier in self._tally.notes):
            self._tally.notes[Note(kind, text)] = None


def _belongs_to_its_cell(sample: Sample) -> bool:
    """Not so for a variation that was tried while another finding was being worked out."""
    return sample.probe.planned and sample.edited({}, sample.probe.pins).case == sample.case
