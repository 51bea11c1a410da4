"""Takes a failure through each step, and records the finding."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from pytest_devcompat.engine.checking.accuracy import HALF_PRECISION_EXCESS, bias
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.budget import OutOfTime
from pytest_devcompat.engine.triage.conditions import Seen, find_condition
from pytest_devcompat.engine.triage.cpu_replay import on_cpu
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.engine.triage.script import script_text
from pytest_devcompat.engine.triage.shrink import shrink
from pytest_devcompat.engine.triage.workarounds import find_workarounds
from pytest_devcompat.matrix.folder import write_script
from pytest_devcompat.matrix.records import Finding, HistoryStep
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.privacy import scrub

MOST_CASES = 0.9

_CIRCUMSTANCES = {
    "history": "only after other cases in the same process",
    "victim": "and the damage shows in a later case",
    "intermittent": "now and then, on the same input",
    "seen-once": "once, and not again",
}


def work_out(context: ProbeContext, failure: Failure, seen: Seen) -> Finding:
    """When time runs out, the finding is recorded as far as it has been worked out."""
    original, is_first = failure.sample, failure.precedent(context).smallest is None
    condition, workarounds, cpu = _CIRCUMSTANCES.get(failure.blame), [], None
    # Each further look at a hang would cost a whole timeout.
    if failure.stands_alone and failure.outcome.verdict != "timeout":
        with contextlib.suppress(OutOfTime):
            shrink(context, failure)
            if not failure.sample.probe.op.needs_cold_process:
                # Whether rounding shows depends on the values, more than on any choice.
                if not failure.known and failure.outcome.verdict != "imprecise":
                    condition = find_condition(context, failure, seen)
                workarounds = find_workarounds(
                    context, failure, list(dict.fromkeys([failure.sample, original])), is_first
                )
    if context.cpu_session:
        cpu = "same" if failure.known else on_cpu(context.cpu_session, failure, failure.sample)
        moves_work = cpu == "passes" and failure.outcome.verdict != "fallback" and not original.call.invalid
        if moves_work and (failure.sample is original or on_cpu(context.cpu_session, failure, original) == "passes"):
            workarounds.append("run this op on the CPU")
    _explain_precision(context, failure, len(seen), device_alone=cpu != "same")
    probe, outcome = failure.guilty_sample.probe, failure.outcome
    text = script_text(failure, context.session.device, context.session.timeout_for(probe))
    return Finding(
        verdict=outcome.verdict,
        symptom=outcome.symptom,
        message=scrub(outcome.message + ("; the device then needed a new process" * outcome.poisoned * outcome.raised)),
        case=failure.guilty_sample.case,
        cases=failure.cases,
        repro=write_script(
            context.settings.report, f"{probe.target.backend.name}_{probe.op.name}_{outcome.verdict}", text
        ),
        known=failure.known.id if failure.known else None,
        blame=failure.blame,
        history=[
            HistoryStep(
                op=sample.probe.op.name, api=sample.probe.binding.api, dtype=sample.probe.dtype, case=sample.case
            )
            for sample in [*failure.history, *[failure.sample] * (failure.blame == "victim")]
        ],
        condition=condition,
        on_cpu=cpu,
        workarounds=workarounds,
    )


def _explain_precision(context: ProbeContext, failure: Failure, cases: int, device_alone: bool) -> None:
    outcome = failure.outcome
    if outcome.verdict != "imprecise":
        return
    factor = bias(failure.relative_errors) if failure.cases > 1 else None
    # A constant that was merely rounded, such as 1/9, is off by less than this, and only in some cases.
    # One that float64 code holds as float32 is off in every case, and is lost precision all the same.
    steady = failure.cases >= MOST_CASES * cases and outcome.detail != "float32"
    if factor and (abs(factor) > FORMATS[outcome.detail].roundoff or steady):
        message = f"values are off by a steady {100 * factor:+.2g}%: {outcome.message.partition(': ')[2]}"
        failure.outcome, failure.known = replace(outcome, verdict="wrong", symptom="bias", message=message), None
    elif device_alone and outcome.detail != "float32" and failure.largest_error >= HALF_PRECISION_EXCESS:
        switch = failure.sample.probe.target.backend.devices.precision_switch(context.session.device)
        failure.outcome = replace(outcome, message=outcome.message + f". Likely cause: {switch}" * bool(switch))
