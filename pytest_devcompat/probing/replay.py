"""Runs a stored finding again, as often as it takes to trust a pass."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pytest_devcompat.matrix.records import Finding
from pytest_devcompat.probing import mixed_precision
from pytest_devcompat.probing.bench import Bench
from pytest_devcompat.probing.findings.blame import REPEATS
from pytest_devcompat.probing.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.probing.probe import Probe
from pytest_devcompat.probing.station import HISTORY_LENGTH
from pytest_devcompat.probing.stored_case import CannotReplay, earlier_trial, trial_of
from pytest_devcompat.probing.trial import Trial

SHOWS, DIFFERS, PASSES = "shows", "differs", "passes"
STEADY_RUNS = 3
WORKERS = 3
"""For a finding that comes and goes. With REPEATS in each, a fault of one call in twenty is missed 2 times in 1,000."""
COMPILED_REPEATS = 5


@dataclass
class Replay:
    result: str
    runs: int
    trial: Trial
    history: list[Trial]
    phase: str
    """The one that the outcome came from."""
    outcome: Outcome


def replay(bench: Bench, probe: Probe, phase: str, finding: Finding, unsteady: bool) -> Replay:
    """Raises CannotReplay."""
    if len(finding["history"]) > HISTORY_LENGTH + 1:
        raise CannotReplay(f"its history is longer than {HISTORY_LENGTH} cases")
    trial, history = trial_of(probe, finding["case"]), [earlier_trial(probe, step) for step in finding["history"]]
    if pointless := mixed_precision.why_pointless(bench, probe):
        raise CannotReplay(pointless)
    if finding["blame"] == "victim" and history:
        trial, phase = history.pop(), "backward"
    station, cold = bench.station, probe.op.needs_cold_process
    fatal = finding["verdict"] in ("crash", "timeout") or finding["symptom"] == "sticky"
    own_worker = unsteady or cold or fatal or bool(history) or bench.is_hazardous(trial)
    # With backward, a crash there would be taken for the one in forward.
    backward = phase == "backward" or not fatal
    workers, repeats = _effort(bench, trial, unsteady)
    runs, other = 0, None
    try:
        for _ in range(workers):
            if own_worker:
                station.restart(cold=cold)
            for step in history:
                if (damage := outcome_in(station.run(step), "backward")).costs_worker:
                    return Replay(_result(finding, damage), runs + 1, trial, history, phase, damage)
            for _ in range(repeats):
                runs += 1
                seen_in, outcome = _judged(bench, trial, phase, station.run(trial, own_worker, backward))
                last = Replay(_result(finding, outcome), runs, trial, history, seen_in, outcome)
                if last.result == SHOWS or (last.result == DIFFERS and (outcome.costs_worker or not unsteady)):
                    return last
                other = last if last.result == DIFFERS else other
                if outcome.poisoned:  # a refusal that costs the process
                    break
        return replace(other or last, runs=runs)
    finally:
        if own_worker:
            station.stop()


def _effort(bench: Bench, trial: Trial, unsteady: bool) -> tuple[int, int]:
    """How many workers, and how many runs in each."""
    if trial.probe.op.needs_cold_process:
        return WORKERS, 1
    if not unsteady:
        return 1, 1 if trial.probe.is_compiled else STEADY_RUNS
    repeats = COMPILED_REPEATS if trial.probe.is_compiled else REPEATS
    return (WORKERS, repeats) if bench.station.restarts_cheaply else (1, WORKERS * repeats)


def _judged(bench: Bench, trial: Trial, phase: str, outcomes: Outcomes) -> tuple[str, Outcome]:
    """An error refuses invalid input only if the call works without the invalid part."""
    phase = phase if phase in outcomes else next(reversed(outcomes))
    outcome = outcomes[phase]
    if trial.call.invalid and outcome.raised:
        control = outcome_in(bench.station.run(trial.repaired(), backward=phase == "backward"), phase)
        return phase, outcome if control.raised else Outcome(raised=True, poisoned=outcome.poisoned)
    return phase, outcome


def _result(finding: Finding, outcome: Outcome) -> str:
    if outcome.verdict == "pass":
        return PASSES
    same = (outcome.verdict, outcome.symptom) == (finding["verdict"], finding["symptom"])
    # A bias takes many cases to tell. One of them is merely imprecise.
    return SHOWS if same or (finding["symptom"], outcome.verdict) == ("bias", "imprecise") else DIFFERS
