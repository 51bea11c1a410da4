"""A failure that has been seen, on its way to being a finding."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.engine.context import Precedent, ProbeContext
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.matrix.known_defects import KnownDefect


@dataclass(eq=False)
class Failure:
    sample: Sample
    phase: str
    outcome: Outcome
    known: KnownDefect | None
    cases: int = 1
    blame: str = "unconfirmed"
    """One of the values that `schema.json` lists."""
    history: list[Sample] = field(default_factory=list)
    """What must run before the sample."""
    culprit: Sample | None = None
    """For a victim: the one of those that did the damage."""
    repeats: int = 1
    """How often the sample is run to see an intermittent failure."""
    relative_errors: list[float] = field(default_factory=list)
    largest_error: float = 0
    """Over the bound, in any of its cases."""

    def __post_init__(self) -> None:
        self.listed = self.known
        """The entry that matches the case. On a card it is `known` only if the CPU shows the same."""
        self.blocks_backward = self.outcome.ends_case
        self.seen_phase = self.phase
        """`phase` becomes the one that did the damage, where that is another."""

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for the cases, and the cells, of one failure."""
        probe = self.sample.probe
        return probe.binding.api, probe.mode, probe.form, self.phase, self.outcome.signature, self.listed

    @property
    def guilty_sample(self) -> Sample:
        return self.culprit or self.sample

    @property
    def stands_alone(self) -> bool:
        return self.blame in ("alone", "repeated")

    @property
    def needs_new_worker(self) -> bool:
        """Whether each showing of it costs a start of the framework."""
        return self.outcome.costs_worker or self.sample.probe.op.needs_cold_process

    def note_errors(self, sample: Sample, outcome: Outcome) -> None:
        self.largest_error = max(self.largest_error, outcome.error_over_bound)
        # Small integers round alike, and would look like a bias; but a lone value, such as a loss, is all there is.
        if sample.case["data"] == "reals" or len(outcome.relative_errors) == 1:
            self.relative_errors += outcome.relative_errors

    def precedent(self, context: ProbeContext) -> Precedent:
        return context.precedents.setdefault(self.key, Precedent())

    def shown_by(self, outcomes: Outcomes) -> Outcome | None:
        """The outcome that is this failure again, if there is one. A death can come late, so its phase may vary."""
        outcome = outcome_in(outcomes, "backward") if self.outcome.verdict == "crash" else outcomes.get(self.phase)
        return outcome if outcome and outcome.signature == self.outcome.signature else None

    def attempt(self, context: ProbeContext, sample: Sample) -> Outcomes:
        """Runs a relative of the failing case, in the way that would show this failure."""
        if self.needs_new_worker:
            context.session.restart(cold=sample.probe.op.needs_cold_process)
        outcomes = context.session.run(sample, check=self.outcome.costs_worker, backward=self.phase == "backward")
        if self.outcome.costs_worker:
            context.session.stop()
        return outcomes
