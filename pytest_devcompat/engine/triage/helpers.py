"""An op is blamed only after the other ops that its probe calls have been cleared, each by its own cases."""

from __future__ import annotations

from pytest_devcompat.engine.case_source import Helper
from pytest_devcompat.engine.catalogue_cases import cases_of
from pytest_devcompat.engine.checking.outcome import Outcome, last_outcome, outcome_in
from pytest_devcompat.engine.checking.search import REFUSALS_OF_A_DTYPE
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops import case_files


def failing_helper(context: ProbeContext, failure: Failure) -> Helper | None:
    """The helper that fails by itself in a way that accounts for the failure, if there is one."""
    if failure.known or failure.guilty_sample is not failure.sample or failure.outcome.verdict == "unchecked":
        return None
    for helper in cases_of(failure.sample.probe).helpers(failure.sample):
        if helper.probe.id not in context.helper_failures:
            context.helper_failures[helper.probe.id] = _failures_of(context, helper.probe)
        for phase, outcome in context.helper_failures[helper.probe.id]:
            if _accounts_for(phase, outcome, failure):
                return helper
    return None


def _failures_of(context: ProbeContext, probe: Probe) -> list[tuple[str, Outcome]]:
    """Known defects are left out. Each has its own condition, so it says nothing about the call that a probe makes."""
    failures = []
    refusals = 0
    for sample in cases_of(probe).samples(context, probe, case_files.STORED, fullest_first=True):
        if context.defects.is_hazardous(sample):
            continue
        outcomes = context.session.run(sample)
        for phase, outcome in outcomes.items():
            if outcome.verdict != "pass" and not context.defects.matching(sample, phase, outcome):
                failures.append((phase, outcome))
        if outcome_in(outcomes, "forward").verdict == "unsupported":
            refusals += 1
        if last_outcome(outcomes).costs_worker or refusals == REFUSALS_OF_A_DTYPE:
            break
    return failures


def _accounts_for(phase: str, outcome: Outcome, failure: Failure) -> bool:
    """An error must be the very same one. A helper's wrong value can come out of the probe as any other wrong value."""
    if phase == "backward" and failure.phase == "forward":
        return False
    if failure.outcome.verdict in ("wrong", "imprecise"):
        return outcome.verdict in ("wrong", failure.outcome.verdict)
    return outcome.signature == failure.outcome.signature
