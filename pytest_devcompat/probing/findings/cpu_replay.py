"""Runs an accelerator's failing case on the same framework's CPU, to tell the device's faults from the framework's."""

from __future__ import annotations

from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.outcome import Outcome, Outcomes, outcome_in
from pytest_devcompat.probing.station import DeviceDown, Station
from pytest_devcompat.probing.trial import Trial

SUREST_DTYPE = "float32"


def on_cpu(station: Station, suspect: Suspect, trial: Trial) -> str | None:
    """One of the values that `schema.json` lists; None if the framework does not start on the CPU."""
    try:
        outcomes = _replay(station, suspect, trial)
        outcome = outcome_in(outcomes, suspect.phase)
        if _is_same(suspect, outcomes):
            return "same"
        if outcome.is_right or (trial.call.invalid and outcome.raised and _accepts_valid_twin(station, trial)):
            return "passes"
        if outcome.symptom != "unsupported-dtype":
            return "differs"
        # A fault above the kernels shows in any dtype, so the one that the CPU has can stand in.
        if suspect.outcome.verdict != "unsupported" and trial.probe.dtype in FORMATS.keys() - {SUREST_DTYPE}:
            twin = _replay(station, suspect, trial.moved(dtype=SUREST_DTYPE))
            return "same" if _is_same(suspect, twin) else "refused"
        return "refused"
    except DeviceDown:
        return None


def _replay(station: Station, suspect: Suspect, trial: Trial) -> Outcomes:
    plain_refusal = suspect.outcome.verdict in ("unsupported", "fallback") and not suspect.history
    if trial.probe.op.needs_cold_process or (station.restarts_cheaply and not plain_refusal):
        station.restart(cold=trial.probe.op.needs_cold_process)
    for step in [*suspect.history, *[trial] * suspect.repeats]:
        outcomes = station.run(step, check=step is trial)
        if _is_same(suspect, outcomes) if step is trial else outcome_in(outcomes, "backward").costs_worker:
            break
    if trial.call.invalid:
        station.stop()
    return outcomes


def _is_same(suspect: Suspect, outcomes: Outcomes) -> bool:
    outcome = outcome_in(outcomes, "backward" if suspect.outcome.verdict == "crash" else suspect.phase)
    if suspect.trial.call.invalid:
        # Whether a read out of bounds is silent or fatal depends on what happens to lie there.
        return {outcome.verdict, suspect.outcome.verdict} <= {"unchecked", "crash"}
    return _symptom(outcome) == _symptom(suspect.outcome)


def _symptom(outcome: Outcome) -> tuple[str, ...]:
    """A refused dtype names the device, so its wording differs between the two."""
    return outcome.signature[: 2 if outcome.symptom == "unsupported-dtype" else None]


def _accepts_valid_twin(station: Station, trial: Trial) -> bool:
    return not outcome_in(station.run(trial.repaired(), backward=False), "forward").raised
