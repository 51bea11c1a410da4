"""Tries ways round a failure, and keeps those that gave right values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.engine.checking.outcome import outcome_in
from pytest_devcompat.engine.context import Effort, ProbeContext
from pytest_devcompat.engine.planning.sample import UNPINNED, Sample
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops.choices import Inapplicable

WORKAROUND_RUNS = 16
WORKAROUND_STARTS = 3

_OTHER_DTYPE = {"float32": "float64", "int32": "int64", "int64": "int32", "uint8": "int32", "bool": "int32"}

Change = Callable[[Sample], Sample]


def find_workarounds(context: ProbeContext, failure: Failure, samples: Sequence[Sample], is_first: bool) -> list[str]:
    """A change must cure all the samples: a tiny case alone can come right by chance."""
    # A compile is worth its time only for what may turn the run red.
    refused_by_cpu = failure.outcome.verdict == "unsupported" and not context.session.on_card
    cheap_only = not is_first or refused_by_cpu or bool(failure.known)
    if failure.sample.call.invalid or (failure.needs_new_worker and not is_first):
        return []
    found, effort = [], Effort(context, WORKAROUND_RUNS, WORKAROUND_STARTS)
    for words, change in _changes(failure, cheap_only):
        with contextlib.suppress(Inapplicable):
            if all(effort.remains and _is_cured(context, failure, change(sample)) for sample in samples):
                found.append(words)
    return found


def _is_cured(context: ProbeContext, failure: Failure, sample: Sample) -> bool:
    if context.is_hazardous(sample) and not sample.probe.remedied:
        return False
    outcomes = context.session.run(sample, check=failure.outcome.costs_worker, backward=failure.phase == "backward")
    verdicts = {outcome_in(outcomes, phase).verdict for phase in ("forward", failure.phase)}
    return verdicts <= ({"pass"} if failure.outcome.verdict == "fallback" else {"pass", "fallback"})


def _changes(failure: Failure, cheap_only: bool) -> Iterator[tuple[str, Change]]:
    case, probe = failure.sample.case, failure.sample.probe
    if (
        probe.mode == "deploy"
        and probe.target.backend.mode_details.deploy_remedy
        and not probe.target.device.is_accelerator
    ):
        yield probe.target.backend.mode_details.deploy_remedy, lambda sample: sample.moved(remedied=True)
    dtype = _OTHER_DTYPE.get(probe.dtype, "float32")
    # A dtype that is less precise than it claims could pass for a cure.
    narrower = probe.dtype in ("float64", "int64") and not failure.outcome.raised
    if dtype in probe.op.dtypes and not narrower and probe.mode != "amp":
        yield f"use {dtype}", lambda sample: sample.moved(dtype=dtype)
    usual_labels = probe.binding.conventions.get("label_dtype", "int64")
    if case.get("label_dtype", "usual") not in ("usual", usual_labels):
        yield f"use {usual_labels} labels", _setting("label_dtype", "usual")
    if failure.outcome.symptom == "unsupported-dtype":
        return
    if "layout" in case:
        layout = "channels_last" if case["layout"] == "channels_first" else "channels_first"
        yield f"use the {layout} layout", _setting("layout", layout)
    if case.get("strided"):
        yield "make the input contiguous", _setting("strided", False)
    for binding in probe.target.backend.bindings_of(probe.op.name):
        if binding is not probe.binding and binding.conventions == probe.binding.conventions:
            yield f"call {binding.api}", partial(_through_api, binding)
    if probe.mode == "amp":
        yield "turn mixed precision off", lambda sample: sample.moved(mode="eager", form="", dtype="float32")
    elif probe.mode != "eager":
        yield "use eager mode", lambda sample: sample.moved(mode="eager", form="")
    elif not (cheap_only or probe.form) and "graph" in probe.op.modes and not probe.target.why_no("graph"):
        yield "use graph mode", lambda sample: sample.moved(mode="graph")


def _setting(name: str, value: object) -> Change:
    def change(sample: Sample) -> Sample:
        changed = sample.edited({name: value}, UNPINNED)
        # Losing another choice on the way, such as the indices, would make it another op.
        lost = [other for other, old in sample.case.items() if other != name and changed.case.get(other, False) != old]
        if changed.case.get(name) != value or lost:
            raise Inapplicable(name)
        return changed

    return change


def _same_case(sample: Sample, moved: Sample) -> Sample:
    if moved.case != sample.case:
        raise Inapplicable("case")
    return moved


def _through_api(binding: Binding, sample: Sample) -> Sample:
    return _same_case(sample, sample.moved(binding=binding))
