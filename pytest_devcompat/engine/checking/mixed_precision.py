"""Tells when mixed precision did nothing, so that float32 results are not taken as proof that it works."""

from __future__ import annotations

from pytest_devcompat.engine.checking.tally import Tally
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.catalogue_sample import CatalogueSample
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.matrix.reasons import Note, NoteKind, NotRun, Reason
from pytest_devcompat.ops import case_files, catalogue

ALWAYS_LOWERED = "linear"
"""Every policy of mixed precision computes this op in half precision."""


def why_pointless(context: ProbeContext, probe: Probe) -> Reason | None:
    """The reason not to run an amp probe, if its level does nothing at all on this target."""
    if probe.mode != "amp":
        return None
    key = (probe.form, probe.dtype)
    if key not in context.amp_has_effect:
        context.amp_has_effect[key] = _lowers_a_linear_layer(context, probe)
    if context.amp_has_effect[key]:
        return None
    text = "mixed precision had no effect: even a linear layer stays in float32 on this device"
    return Reason(NotRun.NO_EFFECT, text)


def note_on(probe: Probe, tally: Tally) -> Note | None:
    """The note for an amp cell whose op stayed in float32."""
    if probe.mode != "amp" or probe.own_cases:
        return None
    results = []
    for _, outcomes in tally.seen:
        results += [outcome for outcome in outcomes.values() if not outcome.raised]
    if results and not any(outcome.lowered for outcome in results):
        return Note(NoteKind.NO_EFFECT, "mixed precision had no effect on this op: its results are those of float32")
    return None


def _lowers_a_linear_layer(context: ProbeContext, probe: Probe) -> bool:
    """A failure counts as an effect, so that the cells run and show it."""
    op = catalogue.OPS[ALWAYS_LOWERED]
    bindings = probe.target.backend.bindings_of(op.name)
    if not bindings:
        return True
    layers = [binding for binding in bindings if binding.suffix == "layer"]
    binding = layers[0] if layers else bindings[0]
    variant = op.variants[0]
    cases = case_files.read(case_files.STORED, op.name)[variant.name]
    canary = Probe(probe.target, op, binding, variant, probe.dtype, "amp", planned=False, form=probe.form)
    sample = CatalogueSample(canary, case_files.fullest_first(cases)[0])
    outcome = context.session.run(sample, backward=False)["forward"]
    return outcome.lowered or not outcome.is_right
