"""Runs a card's failing case on the same framework's CPU, to tell the device's faults from the framework's."""

from __future__ import annotations

import contextlib
from typing import Literal

from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, last_outcome, outcome_in
from pytest_devcompat.engine.execution.lifecycle import DeviceDown
from pytest_devcompat.engine.execution.session import DeviceSession
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.triage.experiments import REPEATS
from pytest_devcompat.engine.triage.failure import Blame, Failure
from pytest_devcompat.ops.choices import Inapplicable
from pytest_devcompat.ops.dtypes import FORMATS

SUREST_DTYPE = "float32"

OnCpu = Literal["same", "passes", "differs", "refused"]


def on_cpu(cpu: DeviceSession, failure: Failure, sample: Sample) -> OnCpu | None:
    """What the sample does on the CPU. Returns None if the framework does not start there."""
    try:
        return _compare(cpu, failure, sample.for_cpu())
    except DeviceDown:
        return None


def _compare(cpu: DeviceSession, failure: Failure, sample: Sample) -> OnCpu:
    outcomes = _replay(cpu, failure, sample)
    if _is_same(failure, outcomes):
        return "same"
    outcome = outcome_in(outcomes, failure.phase)
    if outcome.is_right:
        return "passes"
    if sample.invalid and outcome.raised and _accepts_valid_twin(cpu, sample):
        return "passes"
    if outcome.symptom != "unsupported-dtype":
        return "differs"
    # A fault above the kernels shows in any dtype, so one that the CPU has can stand in.
    has_stand_in = sample.probe.dtype in FORMATS and sample.probe.dtype != SUREST_DTYPE
    if has_stand_in and failure.outcome.verdict != "unsupported":
        with contextlib.suppress(Inapplicable):
            stand_in = sample.moved(dtype=SUREST_DTYPE)
            if _is_same(failure, _replay(cpu, failure, stand_in)):
                return "same"
    return "refused"


def _replay(cpu: DeviceSession, failure: Failure, sample: Sample) -> Outcomes:
    is_plain_refusal = failure.outcome.verdict in ("unsupported", "fallback") and not failure.history
    needs_own_worker = failure.history or sample.probe.op.needs_cold_process
    if needs_own_worker or (cpu.life.restarts_cheaply and not is_plain_refusal):
        with cpu.life.isolated():
            return _run_after_history(cpu, failure, sample)
    return _run_after_history(cpu, failure, sample)


def _run_after_history(cpu: DeviceSession, failure: Failure, sample: Sample) -> Outcomes:
    for earlier in failure.history:
        outcomes = cpu.run(earlier.for_cpu())
        if last_outcome(outcomes).costs_worker:
            return outcomes
    repeats = REPEATS if failure.blame is Blame.INTERMITTENT else 1
    for _ in range(repeats):
        outcomes = cpu.run(sample, check=True)
        if _is_same(failure, outcomes):
            break
    return outcomes


def _is_same(failure: Failure, outcomes: Outcomes) -> bool:
    is_crash = failure.outcome.verdict == "crash"
    outcome = last_outcome(outcomes) if is_crash else outcome_in(outcomes, failure.phase)
    if failure.sample.invalid:
        # Whether a read out of bounds is silent or fatal depends on what happens to lie there.
        return {outcome.verdict, failure.outcome.verdict} <= {"unchecked", "crash"}
    return _symptom(outcome) == _symptom(failure.outcome)


def _symptom(outcome: Outcome) -> tuple[str, ...]:
    # The refusal of a dtype names the device, so its words differ between the card and the CPU.
    if outcome.symptom == "unsupported-dtype":
        return outcome.verdict, outcome.symptom
    return outcome.signature


def _accepts_valid_twin(cpu: DeviceSession, sample: Sample) -> bool:
    outcomes = cpu.run(sample.repaired(), backward=False)
    return not outcome_in(outcomes, "forward").raised
