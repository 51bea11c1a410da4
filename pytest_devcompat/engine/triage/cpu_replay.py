"""Runs an accelerator's failing case on the same framework's CPU, to tell the device's faults from the framework's."""

from __future__ import annotations

from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.engine.execution.session import DeviceDown, DeviceSession
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops.dtypes import FORMATS

SUREST_DTYPE = "float32"


def on_cpu(session: DeviceSession, failure: Failure, sample: Sample) -> str | None:
    """One of the values that `schema.json` lists; None if the framework does not start on the CPU."""
    try:
        outcomes = _replay(session, failure, sample)
        outcome = outcome_in(outcomes, failure.phase)
        if _is_same(failure, outcomes):
            return "same"
        if outcome.is_right or (sample.call.invalid and outcome.raised and _accepts_valid_twin(session, sample)):
            return "passes"
        if outcome.symptom != "unsupported-dtype":
            return "differs"
        # A fault above the kernels shows in any dtype, so the one that the CPU has can stand in.
        if failure.outcome.verdict != "unsupported" and sample.probe.dtype in FORMATS.keys() - {SUREST_DTYPE}:
            twin = _replay(session, failure, sample.moved(dtype=SUREST_DTYPE))
            return "same" if _is_same(failure, twin) else "refused"
        return "refused"
    except DeviceDown:
        return None


def _replay(session: DeviceSession, failure: Failure, sample: Sample) -> Outcomes:
    plain_refusal = failure.outcome.verdict in ("unsupported", "fallback") and not failure.history
    if sample.probe.op.needs_cold_process or (session.restarts_cheaply and not plain_refusal):
        session.restart(cold=sample.probe.op.needs_cold_process)
    for step in [*failure.history, *[sample] * failure.repeats]:
        outcomes = session.run(step, check=step is sample)
        if _is_same(failure, outcomes) if step is sample else outcome_in(outcomes, "backward").costs_worker:
            break
    if sample.call.invalid:
        session.stop()
    return outcomes


def _is_same(failure: Failure, outcomes: Outcomes) -> bool:
    outcome = outcome_in(outcomes, "backward" if failure.outcome.verdict == "crash" else failure.phase)
    if failure.sample.call.invalid:
        # Whether a read out of bounds is silent or fatal depends on what happens to lie there.
        return {outcome.verdict, failure.outcome.verdict} <= {"unchecked", "crash"}
    return _symptom(outcome) == _symptom(failure.outcome)


def _symptom(outcome: Outcome) -> tuple[str, ...]:
    """A refused dtype names the device, so its wording differs between the two."""
    return outcome.signature[: 2 if outcome.symptom == "unsupported-dtype" else None]


def _accepts_valid_twin(session: DeviceSession, sample: Sample) -> bool:
    return not outcome_in(session.run(sample.repaired(), backward=False), "forward").raised
