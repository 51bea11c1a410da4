"""Runs a stored finding again, as often as it takes to trust a pass."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pytest_devcompat.engine.catalogue_cases import cases_of
from pytest_devcompat.engine.checking import mixed_precision
from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, last_outcome, last_phase, outcome_in
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.execution.lifecycle import HISTORY_LENGTH
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.planning.stored_case import CannotReplay, earlier_sample
from pytest_devcompat.engine.triage.experiments import REPEATS
from pytest_devcompat.matrix.records import Finding

STEADY_RUNS = 3
WORKERS = 3
"""For a finding that comes and goes. With REPEATS in each, a fault of one call in twenty is missed 2 times in 1,000."""
COSTLY_REPEATS = 5

Result = Literal["shows", "differs", "passes"]


@dataclass(frozen=True)
class Replay:
    result: Result
    runs: int
    sample: Sample
    history: Sequence[Sample]
    phase: str
    """The phase that the outcome came from."""
    outcome: Outcome


def replay(context: ProbeContext, probe: Probe, phase: str, finding: Finding, is_unsteady: bool) -> Replay:
    """`is_unsteady` says that the finding comes and goes by chance. Raises CannotReplay."""
    if len(finding.history) > HISTORY_LENGTH + 1:
        raise CannotReplay(f"its history is longer than {HISTORY_LENGTH} cases")
    sample = cases_of(probe).stored_sample(context, probe, finding)
    history: list[Sample] = [earlier_sample(probe, step) for step in finding.history]
    pointless = mixed_precision.why_pointless(context, probe)
    if pointless:
        raise CannotReplay(pointless.text)
    # The case of a victim's finding is the culprit. The case that shows the damage is the last of its history.
    if finding.blame == "victim" and history:
        sample = history.pop()
        phase = "backward"
    return _Replayer(context, finding, sample, history, phase, is_unsteady).run()


class _Replayer:
    def __init__(
        self,
        context: ProbeContext,
        finding: Finding,
        sample: Sample,
        history: Sequence[Sample],
        phase: str,
        is_unsteady: bool,
    ) -> None:
        self._session = context.session
        self._finding = finding
        self._sample = sample
        self._history = history
        self._phase = phase
        self._is_unsteady = is_unsteady
        self._runs = 0
        is_fatal = finding.verdict in ("crash", "timeout") or finding.symptom == "sticky"
        # If backward ran too, a crash there would be taken for the one in forward.
        self._backward = phase == "backward" or not is_fatal
        self._needs_own_worker = (
            is_unsteady
            or is_fatal
            or bool(history)
            or sample.probe.op.needs_cold_process
            or context.defects.is_hazardous(sample)
        )

    def run(self) -> Replay:
        workers, repeats = self._effort()
        replays: list[Replay] = []
        for _ in range(workers):
            with self._session.life.isolated() if self._needs_own_worker else contextlib.nullcontext():
                replays += self._run_in_one_worker(repeats)
            if self._is_decisive(replays[-1]):
                return replays[-1]
        other_failures = [replay for replay in replays if replay.result == "differs"]
        return replace((other_failures or replays)[-1], runs=self._runs)

    def _effort(self) -> tuple[int, int]:
        """How many workers are used, and how many runs each has."""
        probe = self._sample.probe
        if probe.op.needs_cold_process:
            return WORKERS, 1
        if not self._is_unsteady:
            return (1, 1) if probe.is_costly else (1, STEADY_RUNS)
        repeats = COSTLY_REPEATS if probe.is_costly else REPEATS
        if self._session.life.restarts_cheaply:
            return WORKERS, repeats
        return 1, WORKERS * repeats

    def _run_in_one_worker(self, repeats: int) -> list[Replay]:
        for earlier in self._history:
            outcome = last_outcome(self._session.run(earlier))
            if outcome.costs_worker:
                return [self._count(self._phase, outcome)]
        replays = []
        for _ in range(repeats):
            outcomes = self._session.run(self._sample, backward=self._backward, check=self._needs_own_worker)
            phase = self._phase if self._phase in outcomes else last_phase(outcomes)
            replays.append(self._count(phase, self._judged(outcomes, phase)))
            # A due refusal can cost the process too, and then the repeats cannot go on in it.
            if self._is_decisive(replays[-1]) or replays[-1].outcome.poisoned:
                break
        return replays

    def _judged(self, outcomes: Outcomes, phase: str) -> Outcome:
        """An exception is a due refusal of invalid input only if the same call works without its invalid part."""
        outcome = outcomes[phase]
        if not (self._sample.invalid and outcome.raised):
            return outcome
        control = self._session.run(self._sample.repaired(), backward=phase == "backward")
        if outcome_in(control, phase).raised:
            return outcome_in(control, phase)
        return Outcome(raised=True, poisoned=outcome.poisoned)

    def _count(self, phase: str, outcome: Outcome) -> Replay:
        self._runs += 1
        return Replay(_result(self._finding, outcome), self._runs, self._sample, self._history, phase, outcome)

    def _is_decisive(self, replay: Replay) -> bool:
        if replay.result == "differs":
            return replay.outcome.costs_worker or not self._is_unsteady
        return replay.result == "shows"


def _result(finding: Finding, outcome: Outcome) -> Result:
    if outcome.verdict == "pass":
        return "passes"
    if outcome.verdict == finding.verdict and outcome.symptom == finding.symptom:
        return "shows"
    # It takes many cases to tell a bias. Any one of them is merely imprecise.
    if finding.symptom == "bias" and outcome.verdict == "imprecise":
        return "shows"
    return "differs"
