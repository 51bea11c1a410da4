"""Works out whether a case fails alone, only after others, or only now and then."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_devcompat.engine.checking.outcome import Outcomes, outcome_in
from pytest_devcompat.engine.context import Effort, ProbeContext
from pytest_devcompat.engine.execution.session import Step
from pytest_devcompat.engine.planning.sample import UNPINNED, Sample
from pytest_devcompat.engine.triage.cpu_replay import on_cpu
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.matrix.known_defects import KnownDefect

BISECTION_STARTS = 10
REPEATS = 40
"""Misses a fault of one call in ten 1.5 times in a hundred."""
STEADY_RUNS = {"eager": 16, "compiled": 2}
"""So many failures in a row are taken for no chance. A coin gives 16 once in 65,536 times; a compile is dear."""
HANG_BUDGET_MULTIPLE = 3
"""A hang is waited for a second time only if this many timeouts fit in the budget."""

_PLAIN_TO_SEE = ("unsupported-dtype", "kernel", "placement", "accepted")
"""Symptoms that no earlier case could bring about."""


def assign_blame(context: ProbeContext, failure: Failure, earlier: Sequence[Step]) -> None:
    """`earlier` is what the worker had run before the failing case."""
    precedent = failure.precedent(context)
    _accept_known(context, failure, failure.listed)
    timeout = context.session.timeout_for(failure.sample.probe)
    if failure.outcome.verdict == "timeout" and context.budget.left < HANG_BUDGET_MULTIPLE * timeout:
        return
    if failure.sample.probe.op.needs_cold_process and context.session.on_card:
        context.session.restart()  # a cold worker has not checked the card
    if failure.outcome.costs_worker and precedent.blame == "alone" and not earlier:
        failure.blame = "alone"
    elif _may_skip_new_worker(context, failure) and failure.shown_by(failure.attempt(context, failure.sample)):
        failure.blame = "intermittent" if precedent.blame == "intermittent" else "repeated"
    elif failure.shown_by(replay(context, [failure.sample])):
        failure.blame = "alone" if _shows_every_time(context, failure) else "intermittent"
    elif precedent.history and failure.shown_by(replay(context, [*precedent.history, failure.sample])):
        failure.blame, failure.history = "history", precedent.history
    else:
        _blame_circumstances(context, failure, earlier)
    if failure.blame == "history":
        precedent.history = failure.history
        needing_it = context.known_defect(failure.sample, failure.phase, failure.outcome, with_history=True)
        # What memory that is not the op's own holds depends on the cases before, too.
        by_chance = failure.listed and (failure.listed.intermittent or context.is_hazardous(failure.sample))
        _accept_known(context, failure, needing_it or (failure.listed if by_chance else None))
    if failure.blame in ("history", "victim"):
        context.session.stop()
    if failure.blame == "intermittent":
        failure.repeats = REPEATS
    if failure.blame in ("alone", "victim"):
        _find_damaging_phase(context, failure)
    if failure.blame in ("alone", "intermittent", "victim"):
        precedent.blame = precedent.blame or failure.blame


def replay(context: ProbeContext, samples: Sequence[Sample], backward: bool = True) -> Outcomes:
    """Runs the samples in a new worker, and returns what came of the last, or of the one that ended the worker."""
    context.session.restart(cold=samples[0].probe.op.needs_cold_process)
    for sample in samples:
        outcomes = context.session.run(sample, check=sample is samples[-1], backward=backward)
        if outcome_in(outcomes, "backward").costs_worker:
            break
    return outcomes


def _accept_known(context: ProbeContext, failure: Failure, defect: KnownDefect | None) -> None:
    """The list was made on the CPU, so on a card an entry counts only if the CPU shows the same symptom."""
    differs = defect and context.cpu_session and on_cpu(context.cpu_session, failure, failure.sample) != "same"
    failure.known = None if differs else defect


def _may_skip_new_worker(context: ProbeContext, failure: Failure) -> bool:
    """A new worker can cost half a minute on a card, so one confirmation serves the cells that share a failure."""
    if failure.needs_new_worker:
        return False
    if failure.outcome.symptom in _PLAIN_TO_SEE or (failure.known and not failure.known.intermittent):
        return True
    if failure.outcome.verdict == "unsupported" and not context.session.on_card:
        return True
    confirmed = failure.precedent(context).blame in ("alone", "intermittent")
    return confirmed and (bool(failure.known) or not context.session.restarts_cheaply)


def _shows_every_time(context: ProbeContext, failure: Failure) -> bool:
    """A fault of one call in ten shows in one confirmation in ten, too."""
    if failure.needs_new_worker or context.is_hazardous(failure.sample):
        return True
    return all(failure.shown_by(failure.attempt(context, failure.sample)) for _ in range(_steady_runs(failure)))


def _steady_runs(failure: Failure) -> int:
    return STEADY_RUNS["compiled" if failure.sample.probe.is_compiled else "eager"]


def _blame_circumstances(context: ProbeContext, failure: Failure, earlier: Sequence[Step]) -> None:
    """The sample has just passed as the first of a new worker."""
    history = [Sample(probe, case, UNPINNED) for probe, case in earlier]
    failures, effort = 0, Effort(context, REPEATS, 1)
    while (failures or effort.remains) and failures < _steady_runs(failure):
        if failure.shown_by(context.session.run(failure.sample, check=failure.outcome.costs_worker)):
            failures += 1
            if failure.outcome.costs_worker:
                break
        elif failures:
            failure.blame = "intermittent"
            return
    if failures:
        # It does its damage by itself, and the damage shows later.
        repeats = len(context.session.history) - failures
        failure.blame, failure.history = (
            "history",
            [Sample(failure.sample.probe, failure.sample.case, UNPINNED)] * repeats,
        )
    elif history and failure.shown_by(replay(context, [*history, failure.sample])):
        failure.blame, failure.history = "history", _cut_down(context, failure, history)
    else:
        failure.blame = "seen-once"
    if failure.blame == "history" and _history_does_damage(context, failure):
        failure.blame, failure.culprit = "victim", _culprit(context, failure)


def _culprit(context: ProbeContext, failure: Failure) -> Sample:
    """A history may start with cases that only lay out the heap, so one that kills when repeated comes before them."""
    history = failure.history
    if invalid := [sample for sample in (*history, failure.sample) if sample.call.invalid]:
        return invalid[0]
    # Cases that were refused never reached a kernel.
    ran = [
        sample for sample in history if (sample.probe.binding.api, sample.dtypes) in context.accepted_dtypes
    ] or history
    if context.session.restarts_cheaply and any(sample.case != ran[0].case for sample in ran):
        for sample in reversed(ran[-REPEATS:]):
            if outcome_in(replay(context, [sample] * REPEATS), "backward").costs_worker:
                return sample
    return ran[0]


def _history_does_damage(context: ProbeContext, failure: Failure) -> bool:
    """A process that dies or is left unusable was damaged. A wrong value alone may be only stale state."""
    return failure.outcome.costs_worker or outcome_in(replay(context, failure.history), "backward").costs_worker


def _cut_down(context: ProbeContext, failure: Failure, history: list[Sample]) -> list[Sample]:
    """The shortest tail that still brings the failure on; or that tail's first sample, if it is enough."""
    shows, hides = 0, len(history)
    effort = Effort(context, len(history) * BISECTION_STARTS + BISECTION_STARTS, BISECTION_STARTS - 1)
    while hides - shows > 1 and effort.remains:
        middle = (shows + hides) // 2
        if failure.shown_by(replay(context, [*history[middle:], failure.sample])):
            shows = middle
        else:
            hides = middle
    tail = history[shows:]
    return tail[:1] if len(tail) > 1 and failure.shown_by(replay(context, [tail[0], failure.sample])) else tail


def _find_damaging_phase(context: ProbeContext, failure: Failure) -> None:
    """Memory that forward corrupts is often missed until later."""
    late = failure.outcome.late or failure.blame == "victim"
    if failure.outcome.costs_worker and (late or (failure.phase == "backward" and context.session.restarts_cheaply)):
        phases = failure.guilty_sample.probe.phases
        without_backward = replay(context, [*failure.history, failure.sample], backward=False)
        in_forward = outcome_in(without_backward, "forward").signature == failure.outcome.signature
        failure.phase = phases[0] if in_forward else phases[-1]
        failure.blocks_backward = in_forward
    elif failure.blame == "victim":
        failure.phase = failure.guilty_sample.probe.phases[-1]
    if failure.outcome.costs_worker or failure.blame == "victim":
        failure.listed = context.known_defect(failure.guilty_sample, failure.phase, failure.outcome)
        _accept_known(context, failure, failure.listed)
        context.session.stop()
