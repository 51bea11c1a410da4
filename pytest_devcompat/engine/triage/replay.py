"""Runs a stored finding again, as often as it takes to trust a pass."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pytest_devcompat.engine.checking import mixed_precision
from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.execution.session import HISTORY_LENGTH
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.planning.stored_case import CannotReplay, earlier_sample, sample_of
from pytest_devcompat.engine.triage.blame import REPEATS
from pytest_devcompat.matrix.records import Finding

SHOWS, DIFFERS, PASSES = "shows", "differs", "passes"
STEADY_RUNS = 3
WORKERS = 3
"""For a finding that comes and goes. With REPEATS in each, a fault of one call in twenty is missed 2 times in 1,000."""
COMPILED_REPEATS = 5


@dataclass
class Replay:
    result: str
    runs: int
    sample: Sample
    history: list[Sample]
    phase: str
    """The one that the outcome came from."""
    outcome: Outcome


def replay(context: ProbeContext, probe: Probe, phase: str, finding: Finding, unsteady: bool) -> Replay:
    """Raises CannotReplay."""
    if len(finding.history) > HISTORY_LENGTH + 1:
        raise CannotReplay(f"its history is longer than {HISTORY_LENGTH} cases")
    sample, history = sample_of(probe, finding.case), [earlier_sample(probe, step) for step in finding.history]
    if pointless := mixed_precision.why_pointless(context, probe):
        raise CannotReplay(pointless.text)
    if finding.blame == "victim" and history:
        sample, phase = history.pop(), "backward"
    session, cold = context.session, probe.op.needs_cold_process
    fatal = finding.verdict in ("crash", "timeout") or finding.symptom == "sticky"
    own_worker = unsteady or cold or fatal or bool(history) or context.is_hazardous(sample)
    # With backward, a crash there would be taken for the one in forward.
    backward = phase == "backward" or not fatal
    workers, repeats = _effort(context, sample, unsteady)
    runs, other = 0, None
    try:
        for _ in range(workers):
            if own_worker:
                session.restart(cold=cold)
            for step in history:
                if (damage := outcome_in(session.run(step), "backward")).costs_worker:
                    return Replay(_result(finding, damage), runs + 1, sample, history, phase, damage)
            for _ in range(repeats):
                runs += 1
                seen_in, outcome = _judged(context, sample, phase, session.run(sample, own_worker, backward))
                last = Replay(_result(finding, outcome), runs, sample, history, seen_in, outcome)
                if last.result == SHOWS or (last.result == DIFFERS and (outcome.costs_worker or not unsteady)):
                    return last
                other = last if last.result == DIFFERS else other
                if outcome.poisoned:  # a refusal that costs the process
                    break
        return replace(other or last, runs=runs)
    finally:
        if own_worker:
            session.stop()


def _effort(context: ProbeContext, sample: Sample, unsteady: bool) -> tuple[int, int]:
    """How many workers, and how many runs in each."""
    if sample.probe.op.needs_cold_process:
        return WORKERS, 1
    if not unsteady:
        return 1, 1 if sample.probe.is_compiled else STEADY_RUNS
    repeats = COMPILED_REPEATS if sample.probe.is_compiled else REPEATS
    return (WORKERS, repeats) if context.session.restarts_cheaply else (1, WORKERS * repeats)


def _judged(context: ProbeContext, sample: Sample, phase: str, outcomes: Outcomes) -> tuple[str, Outcome]:
    """An error refuses invalid input only if the call works without the invalid part."""
    phase = phase if phase in outcomes else next(reversed(outcomes))
    outcome = outcomes[phase]
    if sample.call.invalid and outcome.raised:
        control = outcome_in(context.session.run(sample.repaired(), backward=phase == "backward"), phase)
        return phase, outcome if control.raised else Outcome(raised=True, poisoned=outcome.poisoned)
    return phase, outcome


def _result(finding: Finding, outcome: Outcome) -> str:
    if outcome.verdict == "pass":
        return PASSES
    same = (outcome.verdict, outcome.symptom) == (finding.verdict, finding.symptom)
    # A bias takes many cases to tell. One of them is merely imprecise.
    return SHOWS if same or (finding.symptom, outcome.verdict) == ("bias", "imprecise") else DIFFERS
