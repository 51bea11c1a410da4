"""A failure that has been seen, on its way to being a finding."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.probing.bench import Bench, Precedent
from pytest_devcompat.probing.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.probing.trial import Trial


@dataclass(eq=False)
class Suspect:
    trial: Trial
    phase: str
    outcome: Outcome
    known: KnownDefect | None
    cases: int = 1
    blame: str = "unconfirmed"
    """One of the values that `schema.json` lists."""
    history: list[Trial] = field(default_factory=list)
    """What must run before the trial."""
    culprit: Trial | None = None
    """For a victim: the one of those that did the damage."""
    repeats: int = 1
    """How often the trial is run to see an intermittent failure."""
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
        probe = self.trial.probe
        return probe.binding.api, probe.mode, probe.form, self.phase, self.outcome.signature, self.listed

    @property
    def guilty_trial(self) -> Trial:
        return self.culprit or self.trial

    @property
    def stands_alone(self) -> bool:
        return self.blame in ("alone", "repeated")

    @property
    def needs_new_worker(self) -> bool:
        """Whether each showing of it costs a start of the framework."""
        return self.outcome.costs_worker or self.trial.probe.op.needs_cold_process

    def note_errors(self, trial: Trial, outcome: Outcome) -> None:
        self.largest_error = max(self.largest_error, outcome.error_over_bound)
        # Small integers round alike, and would look like a bias; but a lone value, such as a loss, is all there is.
        if trial.case["data"] == "reals" or len(outcome.relative_errors) == 1:
            self.relative_errors += outcome.relative_errors

    def precedent(self, bench: Bench) -> Precedent:
        return bench.precedents.setdefault(self.key, Precedent())

    def shown_by(self, outcomes: Outcomes) -> Outcome | None:
        """The outcome that is this failure again, if there is one. A death can come late, so its phase may vary."""
        outcome = outcome_in(outcomes, "backward") if self.outcome.verdict == "crash" else outcomes.get(self.phase)
        return outcome if outcome and outcome.signature == self.outcome.signature else None

    def attempt(self, bench: Bench, trial: Trial) -> Outcomes:
        """Runs a relative of the failing case, in the way that would show this failure."""
        if self.needs_new_worker:
            bench.station.restart(cold=trial.probe.op.needs_cold_process)
        outcomes = bench.station.run(trial, check=self.outcome.costs_worker, backward=self.phase == "backward")
        if self.outcome.costs_worker:
            bench.station.stop()
        return outcomes
