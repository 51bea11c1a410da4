"""The count of what a probe's cases have shown."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_devcompat.engine.checking.outcome import Outcomes, outcome_in
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.failure import FailureGroup
from pytest_devcompat.matrix.reasons import Note, NoteKind, Reason

Seen = Sequence[tuple[Sample, Outcomes]]


@dataclass
class Tally:
    seen: list[tuple[Sample, Outcomes]] = field(default_factory=list)
    groups: list[FailureGroup] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    cases: Counter[str] = field(default_factory=Counter)
    """By phase, like the two fields below."""
    computed_on_device: Counter[str] = field(default_factory=Counter)
    error_over_bound: dict[str, float] = field(default_factory=dict)
    known_but_passed: Counter[str] = field(default_factory=Counter)
    """By known defect, how many cases inside its condition showed no fault."""
    obstacle: Reason | None = None
    """Why some case was left out. It is the reason of a cell for which no case is left."""

    def add(self, sample: Sample, outcomes: Outcomes, phases: Sequence[str]) -> None:
        """`phases` are those that the case was meant to run."""
        self.seen.append((sample, outcomes))
        for phase in phases:
            self.cases[phase] += 1
        computes = sample.probe.op.runs_kernels and not (sample.is_empty or sample.invalid)
        for phase, outcome in outcomes.items():
            if computes and outcome.verdict in ("pass", "imprecise"):
                self.computed_on_device[phase] += 1
            if outcome.error_over_bound > self.error_over_bound.get(phase, 0):
                self.error_over_bound[phase] = outcome.error_over_bound
            for note in outcome.notes:
                self.note(note.text, note.kind)

    def note(self, text: str, kind: NoteKind = NoteKind.OTHER) -> None:
        note = Note(kind, text)
        if note not in self.notes:
            self.notes.append(note)

    def has_note(self, kind: NoteKind) -> bool:
        return any(note.kind is kind for note in self.notes)

    def has_right_case_in(self, phase: str) -> bool:
        for sample, outcomes in self.seen:
            # Invalid input that is refused in forward is right in backward too, although that never runs.
            if (phase in outcomes or sample.invalid) and outcome_in(outcomes, phase).is_right:
                return True
        return False
