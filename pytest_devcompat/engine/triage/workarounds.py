"""Tries ways round a failure, and keeps those that give right values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.engine.checking.outcome import outcome_in
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.sample import UNPINNED, Sample
from pytest_devcompat.engine.triage.experiments import Effort
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.ops.choices import Inapplicable

WORKAROUND_RUNS = 16
WORKAROUND_STARTS = 3
_OTHER_DTYPE = {"float32": "float64", "int32": "int64", "int64": "int32", "uint8": "int32", "bool": "int32"}
"""Every dtype that is not listed is replaced by float32."""


@dataclass(frozen=True)
class _Workaround:
    words: str
    apply: Callable[[Sample], Sample]
    """Raises Inapplicable if the sample cannot be changed in this way."""


def find_workarounds(context: ProbeContext, failure: Failure, samples: Sequence[Sample], is_first: bool) -> list[str]:
    """A workaround must cure all the samples, because a tiny case alone can come right by chance.

    `is_first` is false if another cell has shown the same failure before.
    """
    if failure.sample.invalid or (failure.needs_new_worker and not is_first):
        return []
    # A compile is worth its time only for a failure that may turn the run red.
    is_refused_by_cpu = failure.outcome.verdict == "unsupported" and not context.session.on_card
    may_compile = is_first and not is_refused_by_cpu and not failure.known
    effort = Effort(context, WORKAROUND_RUNS, WORKAROUND_STARTS)
    found = []
    for workaround in _candidates(failure, may_compile):
        if all(effort.remains and _cures(context, failure, workaround, sample) for sample in samples):
            found.append(workaround.words)
    return found


def _cures(context: ProbeContext, failure: Failure, workaround: _Workaround, failing: Sample) -> bool:
    try:
        sample = workaround.apply(failing)
    except Inapplicable:
        return False
    if context.defects.is_hazardous(sample) and not sample.probe.remedied:
        return False
    outcomes = context.session.run(sample, backward=failure.phase == "backward", check=failure.outcome.costs_worker)
    good_verdicts = ("pass",) if failure.outcome.verdict == "fallback" else ("pass", "fallback")
    return all(outcome_in(outcomes, phase).verdict in good_verdicts for phase in ("forward", failure.phase))


def _candidates(failure: Failure, may_compile: bool) -> Iterator[_Workaround]:
    probe = failure.sample.probe
    remedy = probe.target.backend.mode_details.deploy_remedy
    if probe.mode == "deploy" and remedy and not probe.target.device.is_accelerator:
        yield _moving(remedy, remedied=True)
    yield from _other_dtypes(failure)
    if failure.outcome.symptom == "unsupported-dtype":
        return
    yield from _other_layouts(failure.sample)
    if probe.transformation.call_form:
        if probe.binding.origin != probe.binding.api:
            yield _Workaround(f"call {probe.binding.origin}", _plain_call)
        return
    for binding in probe.target.backend.bindings_of(probe.op.name):
        is_alike = binding is not probe.binding and binding.conventions == probe.binding.conventions
        if is_alike and binding.runs_on(probe.target.device.kind):
            yield _Workaround(f"call {binding.api}", partial(_through_api, binding))
    if probe.mode == "amp":
        yield _moving("turn mixed precision off", mode="eager", form="", dtype="float32")
    elif probe.mode != "eager":
        yield _moving("use eager mode", mode="eager", form="")
    elif (
        may_compile
        and not probe.builds_on_plain_call
        and not probe.form
        and "graph" in probe.op.modes
        and not probe.target.why_no("graph")
    ):
        yield _moving("use graph mode", mode="graph")


def _other_dtypes(failure: Failure) -> Iterator[_Workaround]:
    probe = failure.sample.probe
    dtype = _OTHER_DTYPE.get(probe.dtype, "float32")
    # A narrower dtype has a wider tolerance, so it would seem to cure any small error.
    would_hide_error = probe.dtype in ("float64", "int64") and not failure.outcome.raised
    if dtype in probe.op.dtypes and not would_hide_error and probe.mode != "amp":
        yield _moving(f"use {dtype}", dtype=dtype)
    usual_labels = probe.binding.conventions.get("label_dtype", "int64")
    if failure.sample.case.get("label_dtype", "usual") not in ("usual", usual_labels):
        yield _Workaround(f"use {usual_labels} labels", partial(_with_choice, "label_dtype", "usual"))


def _other_layouts(sample: Sample) -> Iterator[_Workaround]:
    if "layout" in sample.case:
        layout = "channels_last" if sample.case["layout"] == "channels_first" else "channels_first"
        yield _Workaround(f"use the {layout} layout", partial(_with_choice, "layout", layout))
    if sample.case.get("strided"):
        yield _Workaround("make the input contiguous", partial(_with_choice, "strided", False))
    if sample.probe.variant.name == "views":
        yield _Workaround("make the inputs contiguous", _plain_call)


def _plain_call(sample: Sample) -> Sample:
    plain = sample.plain()
    if not plain:
        raise Inapplicable("case")
    return plain


def _moving(words: str, **probe_fields: Any) -> _Workaround:
    return _Workaround(words, lambda sample: sample.moved(**probe_fields))


def _with_choice(name: str, value: object, sample: Sample) -> Sample:
    changed = sample.edited({name: value}, UNPINNED)
    # Losing another choice on the way, such as returning the indices, would make it another call.
    for other, wanted in {**sample.case, name: value}.items():
        if changed.case.get(other, False) != wanted:
            raise Inapplicable(other)
    return changed


def _through_api(binding: Binding, sample: Sample) -> Sample:
    moved = sample.moved(binding=binding)
    if moved.case != sample.case:
        raise Inapplicable("case")
    return moved
