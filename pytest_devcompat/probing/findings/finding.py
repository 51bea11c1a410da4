"""Takes a suspect through each step, and records the finding."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from pytest_devcompat.matrix.folder import write_script
from pytest_devcompat.matrix.records import Finding
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.privacy import scrub
from pytest_devcompat.probing.accuracy import HALF_PRECISION_EXCESS, bias
from pytest_devcompat.probing.bench import Bench
from pytest_devcompat.probing.budget import OutOfTime
from pytest_devcompat.probing.findings.conditions import Seen, find_condition
from pytest_devcompat.probing.findings.cpu_replay import on_cpu
from pytest_devcompat.probing.findings.script import script_text
from pytest_devcompat.probing.findings.shrink import shrink
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.findings.workarounds import find_workarounds

MOST_CASES = 0.9

_CIRCUMSTANCES = {
    "history": "only after other cases in the same process",
    "victim": "and the damage shows in a later case",
    "intermittent": "now and then, on the same input",
    "seen-once": "once, and not again",
}


def work_out(bench: Bench, suspect: Suspect, seen: Seen) -> Finding:
    """When time runs out, the finding is recorded as far as it has been worked out."""
    original, is_first = suspect.trial, suspect.precedent(bench).smallest is None
    condition, workarounds, cpu = _CIRCUMSTANCES.get(suspect.blame), [], None
    # Each further look at a hang would cost a whole timeout.
    if suspect.stands_alone and suspect.outcome.verdict != "timeout":
        with contextlib.suppress(OutOfTime):
            shrink(bench, suspect)
            if not suspect.trial.probe.op.needs_cold_process:
                # Whether rounding shows depends on the values, more than on any choice.
                if not suspect.known and suspect.outcome.verdict != "imprecise":
                    condition = find_condition(bench, suspect, seen)
                workarounds = find_workarounds(bench, suspect, list(dict.fromkeys([suspect.trial, original])), is_first)
    if bench.cpu_station:
        cpu = "same" if suspect.known else on_cpu(bench.cpu_station, suspect, suspect.trial)
        moves_work = cpu == "passes" and suspect.outcome.verdict != "fallback" and not original.call.invalid
        if moves_work and (suspect.trial is original or on_cpu(bench.cpu_station, suspect, original) == "passes"):
            workarounds.append("run this op on the CPU")
    _explain_precision(bench, suspect, len(seen), device_alone=cpu != "same")
    probe, outcome = suspect.guilty_trial.probe, suspect.outcome
    text = script_text(suspect, bench.station.device, bench.station.timeout_for(probe))
    return Finding(
        verdict=outcome.verdict,
        symptom=outcome.symptom,
        message=scrub(outcome.message + ("; the device then needed a new process" * outcome.poisoned * outcome.raised)),
        case=suspect.guilty_trial.case,
        cases=suspect.cases,
        repro=write_script(
            bench.settings.report, f"{probe.target.backend.name}_{probe.op.name}_{outcome.verdict}", text
        ),
        known=suspect.known.id if suspect.known else None,
        blame=suspect.blame,
        history=[
            {"op": trial.probe.op.name, "api": trial.probe.binding.api, "dtype": trial.probe.dtype, "case": trial.case}
            for trial in [*suspect.history, *[suspect.trial] * (suspect.blame == "victim")]
        ],
        condition=condition,
        on_cpu=cpu,
        workarounds=workarounds,
    )


def _explain_precision(bench: Bench, suspect: Suspect, cases: int, device_alone: bool) -> None:
    outcome = suspect.outcome
    if outcome.verdict != "imprecise":
        return
    factor = bias(suspect.relative_errors) if suspect.cases > 1 else None
    # A constant that was merely rounded, such as 1/9, is off by less than this, and only in some cases.
    # One that float64 code holds as float32 is off in every case, and is lost precision all the same.
    steady = suspect.cases >= MOST_CASES * cases and outcome.detail != "float32"
    if factor and (abs(factor) > FORMATS[outcome.detail].roundoff or steady):
        message = f"values are off by a steady {100 * factor:+.2g}%: {outcome.message.partition(': ')[2]}"
        suspect.outcome, suspect.known = replace(outcome, verdict="wrong", symptom="bias", message=message), None
    elif device_alone and outcome.detail != "float32" and suspect.largest_error >= HALF_PRECISION_EXCESS:
        switch = suspect.trial.probe.target.backend.precision_switch(bench.station.device)
        suspect.outcome = replace(outcome, message=outcome.message + f". Likely cause: {switch}" * bool(switch))
