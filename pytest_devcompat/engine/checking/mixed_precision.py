"""Tells when mixed precision did nothing, so that float32 results are not taken for its support."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_devcompat.engine.checking.outcome import Outcomes
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.matrix.reasons import Note, NoteKind, NotRun, Reason
from pytest_devcompat.ops import case_files, catalogue

ALWAYS_LOWERED = "linear"
"""Every policy of mixed precision computes this op in half precision."""


def why_pointless(context: ProbeContext, probe: Probe) -> Reason | None:
    """The reason not to run an amp probe, if its level does nothing at all on this target."""
    if probe.mode != "amp":
        return None
    if (key := (probe.form, probe.dtype)) not in context.amp_has_effect:
        context.amp_has_effect[key] = _lowers_a_linear_layer(context, probe)
    if context.amp_has_effect[key]:
        return None
    return Reason(
        NotRun.NO_EFFECT, "mixed precision had no effect: even a linear layer stays in float32 on this device"
    )


def note_on(probe: Probe, seen: Sequence[tuple[Sample, Outcomes]]) -> Note | None:
    results = [outcome for _, outcomes in seen for outcome in outcomes.values() if not outcome.raised]
    if probe.mode == "amp" and results and not any(outcome.lowered for outcome in results):
        return Note(NoteKind.NO_EFFECT, "mixed precision had no effect on this op: its results are those of float32")
    return None


def _lowers_a_linear_layer(context: ProbeContext, probe: Probe) -> bool:
    """A failure counts as an effect: the cells will then show it."""
    op = catalogue.OPS[ALWAYS_LOWERED]
    case = case_files.fullest_first(case_files.read(case_files.STORED, op.name)[op.variants[0].name])[0]
    for binding in sorted(probe.target.backend.bindings_of(op.name), key=lambda binding: binding.suffix != "layer"):
        canary = Probe(probe.target, op, binding, op.variants[0], probe.dtype, "amp", planned=False, form=probe.form)
        outcome = context.session.run(Sample(canary, case), backward=False)["forward"]
        return outcome.lowered or not outcome.is_right
    return True
