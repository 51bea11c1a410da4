"""A failure that has been seen, on its way to becoming a finding."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, last_outcome
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.ops.choices import Case


class Blame(enum.Enum):
    """The circumstances in which a case fails. `Finding.blame` in `matrix/records.py` describes each."""

    ALONE = "alone"
    REPEATED = "repeated"
    HISTORY = "history"
    VICTIM = "victim"
    INTERMITTENT = "intermittent"
    SEEN_ONCE = "seen-once"
    UNCONFIRMED = "unconfirmed"


@dataclass(frozen=True, eq=False)
class Failure:
    """Each step of the triage returns a new one, with what that step has learnt."""

    sample: Sample
    outcome: Outcome
    phase: str
    """The phase that is at fault."""
    seen_phase: str
    """The phase in which the failure showed. For damage that shows late, this differs from `phase`."""
    blocks_backward: bool
    """True if the failure leaves no result, so that the backward cell fails too."""
    listed: KnownDefect | None
    """The known defect that matches the case and its symptom."""
    known: KnownDefect | None
    """The known defect that excuses the failure. On a card, `listed` does so only if the CPU fails too."""
    blame: Blame = Blame.UNCONFIRMED
    history: Sequence[Sample] = ()
    """The cases that have to run before the sample."""
    culprit: Sample | None = None
    """For a victim, the case that did the damage."""

    @classmethod
    def first_seen(cls, sample: Sample, phase: str, outcome: Outcome, listed: KnownDefect | None) -> Failure:
        return cls(sample, outcome, phase, phase, outcome.ends_case, listed, known=listed)

    @property
    def key(self) -> Hashable:
        """This is equal for all the cases, in all the cells, that show one failure."""
        probe = self.sample.probe
        way_of_calling = (probe.binding.api, probe.mode, probe.form, probe.transformation)
        return way_of_calling, self.phase, self.outcome.signature, self.listed

    @property
    def guilty_sample(self) -> Sample:
        return self.culprit or self.sample

    @property
    def stands_alone(self) -> bool:
        """Whether the case fails every time, whatever has run before it."""
        return self.blame in (Blame.ALONE, Blame.REPEATED)

    @property
    def needs_new_worker(self) -> bool:
        """Whether it costs a start of the framework each time that it is shown."""
        return self.outcome.costs_worker or self.sample.probe.op.needs_cold_process

    def shown_by(self, outcomes: Outcomes) -> Outcome | None:
        """The outcome among these that is the same failure again, if there is one."""
        if not outcomes:
            return None
        # A death can come late, so its phase may vary.
        outcome = last_outcome(outcomes) if self.outcome.verdict == "crash" else outcomes.get(self.phase)
        if outcome and outcome.signature == self.outcome.signature:
            return outcome
        return None


class FailureGroup:
    """The cases of one cell that show the same failure. The first of them stands for all."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        self.cases = 0
        self.relative_errors: list[float] = []
        self.like_half_precision = False
        self.add(failure)

    def add(self, seen: Failure) -> None:
        self.cases += 1
        if seen.outcome.like_half_precision:
            self.like_half_precision = True
        # Small integers round alike, and would look like a bias. But a lone value, such as a loss, is all there is.
        errors = seen.outcome.relative_errors
        if seen.sample.case.get("data") == "reals" or len(errors) == 1:
            self.relative_errors += errors


@dataclass
class Precedent:
    """What the first cell with a failure has taught, so that further cells with it need not pay for that again."""

    blame: Blame | None = None
    history: Sequence[Sample] = ()
    smallest: Case | None = None
    failing: list[Mapping[str, Any]] = field(default_factory=list)
    """The values of the cases that showed the failure while its condition was searched for."""
    passing: list[Mapping[str, Any]] = field(default_factory=list)
