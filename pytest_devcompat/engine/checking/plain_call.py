"""Keeps the failures of an op's plain call out of the cells of its generic variants and of its second gradient.

Those cells answer a narrower question, such as "does it also work on a view?". A refusal or a known defect that the
plain call has too would be repeated in each of them, and has its own cell. Any other failure stays, since it is news.
"""

from __future__ import annotations

from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.probe import SECOND_ORDER, Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.matrix.reasons import NotRun, Reason

PLAIN_CALL_FAILS = Reason(NotRun.PLAIN_CALL_FAILS, "the plain call fails in the same way; see the op's other cells")
_DTYPE_IS_REFUSED = Reason(NotRun.PLAIN_CALL_FAILS, "the plain call is refused in this dtype; see the op's other cells")


def why_pointless(context: ProbeContext, probe: Probe) -> Reason | None:
    """The reason not to run a probe, if the op has refused its dtype in every plain call."""
    if not probe.builds_on_plain_call:
        return None
    api = probe.binding.origin or probe.binding.api
    was_refused = (api, probe.mode, probe.dtype) in context.refused_dtypes
    if was_refused and not context.accepted_dtypes.has_cell_dtype(api, probe.dtype):
        return _DTYPE_IS_REFUSED
    return None


def phases_failing_plainly(context: ProbeContext, sample: Sample, outcomes: Outcomes) -> list[str]:
    """The phases whose failure is not the cell's own. This may run the plain call."""
    if not sample.probe.builds_on_plain_call:
        return []
    is_second_order = sample.probe.form == SECOND_ORDER
    suspects = {
        phase: outcome
        for phase, outcome in outcomes.items()
        if outcome.verdict != "pass" and (is_second_order or _is_no_news(context, sample, phase, outcome))
    }
    plain = sample.plain() if suspects else None
    if not plain:
        return []
    plain_outcomes = context.session.run(plain)
    if is_second_order:
        return [] if all(outcome.is_right for outcome in plain_outcomes.values()) else list(suspects)
    return [phase for phase, outcome in suspects.items() if _is_alike(outcome, plain_outcomes.get(phase))]


def _is_no_news(context: ProbeContext, sample: Sample, phase: str, outcome: Outcome) -> bool:
    if outcome.verdict in ("unsupported", "imprecise"):
        return True
    return context.defects.matching(sample, phase, outcome) is not None


def _is_alike(outcome: Outcome, plain: Outcome | None) -> bool:
    return plain is not None and (plain.verdict, plain.symptom) == (outcome.verdict, outcome.symptom)
