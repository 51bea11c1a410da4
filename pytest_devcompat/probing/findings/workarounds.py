"""Tries ways round a failure, and keeps those that gave right values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

from pytest_devcompat.ops.choices import Inapplicable
from pytest_devcompat.probing.bench import Bench, Effort
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.outcome import outcome_in
from pytest_devcompat.probing.trial import UNPINNED, Trial

WORKAROUND_RUNS = 16
WORKAROUND_STARTS = 3

_OTHER_DTYPE = {"float32": "float64", "int32": "int64", "int64": "int32", "uint8": "int32", "bool": "int32"}

Change = Callable[[Trial], Trial]


def find_workarounds(bench: Bench, suspect: Suspect, trials: Sequence[Trial], is_first: bool) -> list[str]:
    """A change must cure all the trials: a tiny case alone can come right by chance."""
    # A compile is worth its time only for what may turn the run red.
    refused_by_cpu = suspect.outcome.verdict == "unsupported" and not bench.station.on_card
    cheap_only = not is_first or refused_by_cpu or bool(suspect.known)
    if suspect.trial.call.invalid or (suspect.needs_new_worker and not is_first):
        return []
    found, effort = [], Effort(bench, WORKAROUND_RUNS, WORKAROUND_STARTS)
    for words, change in _changes(suspect, cheap_only):
        with contextlib.suppress(Inapplicable):
            if all(effort.remains and _is_cured(bench, suspect, change(trial)) for trial in trials):
                found.append(words)
    return found


def _is_cured(bench: Bench, suspect: Suspect, trial: Trial) -> bool:
    if bench.is_hazardous(trial) and not trial.probe.remedied:
        return False
    outcomes = bench.station.run(trial, check=suspect.outcome.costs_worker, backward=suspect.phase == "backward")
    verdicts = {outcome_in(outcomes, phase).verdict for phase in ("forward", suspect.phase)}
    return verdicts <= ({"pass"} if suspect.outcome.verdict == "fallback" else {"pass", "fallback"})


def _changes(suspect: Suspect, cheap_only: bool) -> Iterator[tuple[str, Change]]:
    case, probe = suspect.trial.case, suspect.trial.probe
    if probe.mode == "deploy" and probe.target.backend.deploy_remedy and not probe.target.device.is_accelerator:
        yield probe.target.backend.deploy_remedy, lambda trial: trial.moved(remedied=True)
    dtype = _OTHER_DTYPE.get(probe.dtype, "float32")
    # A dtype that is less precise than it claims could pass for a cure.
    narrower = probe.dtype in ("float64", "int64") and not suspect.outcome.raised
    if dtype in probe.op.dtypes and not narrower and probe.mode != "amp":
        yield f"use {dtype}", lambda trial: trial.moved(dtype=dtype)
    usual_labels = probe.binding.conventions.get("label_dtype", "int64")
    if case.get("label_dtype", "usual") not in ("usual", usual_labels):
        yield f"use {usual_labels} labels", _setting("label_dtype", "usual")
    if suspect.outcome.symptom == "unsupported-dtype":
        return
    if "layout" in case:
        layout = "channels_last" if case["layout"] == "channels_first" else "channels_first"
        yield f"use the {layout} layout", _setting("layout", layout)
    if case.get("strided"):
        yield "make the input contiguous", _setting("strided", False)
    for binding in probe.target.backend.bindings_of(probe.op.name):
        if binding is not probe.binding and binding.conventions == probe.binding.conventions:
            yield f"call {binding.api}", lambda trial, binding=binding: _same_case(trial, trial.moved(binding=binding))  # type: ignore[misc]
    if probe.mode == "amp":
        yield "turn mixed precision off", lambda trial: trial.moved(mode="eager", form="", dtype="float32")
    elif probe.mode != "eager":
        yield "use eager mode", lambda trial: trial.moved(mode="eager", form="")
    elif not (cheap_only or probe.form) and "graph" in probe.op.modes and not probe.target.why_no("graph"):
        yield "use graph mode", lambda trial: trial.moved(mode="graph")


def _setting(name: str, value: object) -> Change:
    def change(trial: Trial) -> Trial:
        changed = trial.edited({name: value}, UNPINNED)
        # Losing another choice on the way, such as the indices, would make it another op.
        lost = [other for other, old in trial.case.items() if other != name and changed.case.get(other, False) != old]
        if changed.case.get(name) != value or lost:
            raise Inapplicable(name)
        return changed

    return change


def _same_case(trial: Trial, moved: Trial) -> Trial:
    if moved.case != trial.case:
        raise Inapplicable("case")
    return moved
