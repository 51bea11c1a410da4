"""Works out whether a case fails alone, only after others, or only now and then."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.probing.bench import Bench, Effort
from pytest_devcompat.probing.findings.cpu_replay import on_cpu
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.outcome import Outcomes, outcome_in
from pytest_devcompat.probing.station import Step
from pytest_devcompat.probing.trial import UNPINNED, Trial

BISECTION_STARTS = 10
REPEATS = 40
"""Misses a fault of one call in ten 1.5 times in a hundred."""
STEADY_RUNS = {"eager": 16, "compiled": 2}
"""So many failures in a row are taken for no chance. A coin gives 16 once in 65,536 times; a compile is dear."""
HANG_BUDGET_MULTIPLE = 3
"""A hang is waited for a second time only if this many timeouts fit in the budget."""

_PLAIN_TO_SEE = ("unsupported-dtype", "kernel", "placement", "accepted")
"""Symptoms that no earlier case could bring about."""


def assign_blame(bench: Bench, suspect: Suspect, earlier: Sequence[Step]) -> None:
    """`earlier` is what the worker had run before the failing case."""
    precedent = suspect.precedent(bench)
    _accept_known(bench, suspect, suspect.listed)
    timeout = bench.station.timeout_for(suspect.trial.probe)
    if suspect.outcome.verdict == "timeout" and bench.budget.left < HANG_BUDGET_MULTIPLE * timeout:
        return
    if suspect.trial.probe.op.needs_cold_process and bench.station.on_card:
        bench.station.restart()  # a cold worker has not checked the card
    if suspect.outcome.costs_worker and precedent.blame == "alone" and not earlier:
        suspect.blame = "alone"
    elif _may_skip_new_worker(bench, suspect) and suspect.shown_by(suspect.attempt(bench, suspect.trial)):
        suspect.blame = "intermittent" if precedent.blame == "intermittent" else "repeated"
    elif suspect.shown_by(replay(bench, [suspect.trial])):
        suspect.blame = "alone" if _shows_every_time(bench, suspect) else "intermittent"
    elif precedent.history and suspect.shown_by(replay(bench, [*precedent.history, suspect.trial])):
        suspect.blame, suspect.history = "history", precedent.history
    else:
        _blame_circumstances(bench, suspect, earlier)
    if suspect.blame == "history":
        precedent.history = suspect.history
        needing_it = bench.known_defect(suspect.trial, suspect.phase, suspect.outcome, with_history=True)
        # What memory that is not the op's own holds depends on the cases before, too.
        by_chance = suspect.listed and (suspect.listed.intermittent or bench.is_hazardous(suspect.trial))
        _accept_known(bench, suspect, needing_it or (suspect.listed if by_chance else None))
    if suspect.blame in ("history", "victim"):
        bench.station.stop()
    if suspect.blame == "intermittent":
        suspect.repeats = REPEATS
    if suspect.blame in ("alone", "victim"):
        _find_damaging_phase(bench, suspect)
    if suspect.blame in ("alone", "intermittent", "victim"):
        precedent.blame = precedent.blame or suspect.blame


def replay(bench: Bench, trials: Sequence[Trial], backward: bool = True) -> Outcomes:
    """Runs the trials in a new worker, and returns what came of the last, or of the one that ended the worker."""
    bench.station.restart(cold=trials[0].probe.op.needs_cold_process)
    for trial in trials:
        outcomes = bench.station.run(trial, check=trial is trials[-1], backward=backward)
        if outcome_in(outcomes, "backward").costs_worker:
            break
    return outcomes


def _accept_known(bench: Bench, suspect: Suspect, defect: KnownDefect | None) -> None:
    """The list was made on the CPU, so on a card an entry counts only if the CPU shows the same symptom."""
    differs = defect and bench.cpu_station and on_cpu(bench.cpu_station, suspect, suspect.trial) != "same"
    suspect.known = None if differs else defect


def _may_skip_new_worker(bench: Bench, suspect: Suspect) -> bool:
    """A new worker can cost half a minute on a card, so one confirmation serves the cells that share a failure."""
    if suspect.needs_new_worker:
        return False
    if suspect.outcome.symptom in _PLAIN_TO_SEE or (suspect.known and not suspect.known.intermittent):
        return True
    if suspect.outcome.verdict == "unsupported" and not bench.station.on_card:
        return True
    confirmed = suspect.precedent(bench).blame in ("alone", "intermittent")
    return confirmed and (bool(suspect.known) or not bench.station.restarts_cheaply)


def _shows_every_time(bench: Bench, suspect: Suspect) -> bool:
    """A fault of one call in ten shows in one confirmation in ten, too."""
    if suspect.needs_new_worker or bench.is_hazardous(suspect.trial):
        return True
    return all(suspect.shown_by(suspect.attempt(bench, suspect.trial)) for _ in range(_steady_runs(suspect)))


def _steady_runs(suspect: Suspect) -> int:
    return STEADY_RUNS["compiled" if suspect.trial.probe.is_compiled else "eager"]


def _blame_circumstances(bench: Bench, suspect: Suspect, earlier: Sequence[Step]) -> None:
    """The trial has just passed as the first of a new worker."""
    history = [Trial(probe, case, UNPINNED) for probe, case in earlier]
    failures, effort = 0, Effort(bench, REPEATS, 1)
    while (failures or effort.remains) and failures < _steady_runs(suspect):
        if suspect.shown_by(bench.station.run(suspect.trial, check=suspect.outcome.costs_worker)):
            failures += 1
            if suspect.outcome.costs_worker:
                break
        elif failures:
            suspect.blame = "intermittent"
            return
    if failures:
        # It does its damage by itself, and the damage shows later.
        repeats = len(bench.station.history) - failures
        suspect.blame, suspect.history = "history", [Trial(suspect.trial.probe, suspect.trial.case, UNPINNED)] * repeats
    elif history and suspect.shown_by(replay(bench, [*history, suspect.trial])):
        suspect.blame, suspect.history = "history", _cut_down(bench, suspect, history)
    else:
        suspect.blame = "seen-once"
    if suspect.blame == "history" and _history_does_damage(bench, suspect):
        suspect.blame, suspect.culprit = "victim", _culprit(bench, suspect)


def _culprit(bench: Bench, suspect: Suspect) -> Trial:
    """A history may start with cases that only lay out the heap, so one that kills when repeated comes before them."""
    history = suspect.history
    if invalid := [trial for trial in (*history, suspect.trial) if trial.call.invalid]:
        return invalid[0]
    # Cases that were refused never reached a kernel.
    ran = [trial for trial in history if (trial.probe.binding.api, trial.dtypes) in bench.accepted_dtypes] or history
    if bench.station.restarts_cheaply and any(trial.case != ran[0].case for trial in ran):
        for trial in reversed(ran[-REPEATS:]):
            if outcome_in(replay(bench, [trial] * REPEATS), "backward").costs_worker:
                return trial
    return ran[0]


def _history_does_damage(bench: Bench, suspect: Suspect) -> bool:
    """A process that dies or is left unusable was damaged. A wrong value alone may be only stale state."""
    return suspect.outcome.costs_worker or outcome_in(replay(bench, suspect.history), "backward").costs_worker


def _cut_down(bench: Bench, suspect: Suspect, history: list[Trial]) -> list[Trial]:
    """The shortest tail that still brings the failure on; or that tail's first trial, if it is enough."""
    shows, hides = 0, len(history)
    effort = Effort(bench, len(history) * BISECTION_STARTS + BISECTION_STARTS, BISECTION_STARTS - 1)
    while hides - shows > 1 and effort.remains:
        middle = (shows + hides) // 2
        if suspect.shown_by(replay(bench, [*history[middle:], suspect.trial])):
            shows = middle
        else:
            hides = middle
    tail = history[shows:]
    return tail[:1] if len(tail) > 1 and suspect.shown_by(replay(bench, [tail[0], suspect.trial])) else tail


def _find_damaging_phase(bench: Bench, suspect: Suspect) -> None:
    """Memory that forward corrupts is often missed until later."""
    late = suspect.outcome.late or suspect.blame == "victim"
    if suspect.outcome.costs_worker and (late or (suspect.phase == "backward" and bench.station.restarts_cheaply)):
        phases = suspect.guilty_trial.probe.phases
        without_backward = replay(bench, [*suspect.history, suspect.trial], backward=False)
        in_forward = outcome_in(without_backward, "forward").signature == suspect.outcome.signature
        suspect.phase = phases[0] if in_forward else phases[-1]
        suspect.blocks_backward = in_forward
    elif suspect.blame == "victim":
        suspect.phase = suspect.guilty_trial.probe.phases[-1]
    if suspect.outcome.costs_worker or suspect.blame == "victim":
        suspect.listed = bench.known_defect(suspect.guilty_trial, suspect.phase, suspect.outcome)
        _accept_known(bench, suspect, suspect.listed)
        bench.station.stop()
