"""Which probes a run has, and in which order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.engine.planning.probe import AFTER_CONV, FORMS, SECOND_ORDER, Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.reasons import NotRun, Reason
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.choices import Choices, Inapplicable
from pytest_devcompat.ops.dtypes import HALVES
from pytest_devcompat.ops.record import Op, Variant

SECOND_ORDER_DTYPES = ("float32", "float64")


def probes_of(target: Target, settings: Settings) -> Iterator[Probe]:
    level = target.record.level
    for op in catalogue.matching(settings.ops):
        if level == "smoke" and not settings.ops and op.name in catalogue.BEYOND_SMOKE:
            continue
        bindings = target.backend.bindings_of(op.name) or [Binding.absent(op.name)]
        for binding in bindings[: 1 if level == "smoke" else None]:
            for variant in op.variants[: 1 if level == "smoke" else None]:
                impossible = _why_impossible(target, op, binding, variant)
                if impossible and binding.suffix:
                    continue  # a further API has cells only for what it offers
                leading = variant is op.variants[0] and not binding.suffix
                for mode in op.modes:
                    lacking = target.why_no(mode)
                    for dtype in _dtypes(op, variant, mode, target, settings, leading):
                        for form in target.backend.mode_details.amp_levels if mode == "amp" else FORMS[mode]:
                            probe = Probe(target, op, binding, variant, dtype, mode, impossible or lacking, form=form)
                            if _has_form(probe, leading):
                                yield probe


def _dtypes(op: Op, variant: Variant, mode: str, target: Target, settings: Settings, leading: bool) -> Sequence[str]:
    """A compile costs as much as a hundred eager cases, so the other modes run whole only when they are named."""
    level, main_mode = target.record.level, "graph" if target.why_no("eager") else "eager"
    if (settings.modes and mode not in settings.modes) or (variant.procedure_phase and mode != "eager"):
        return ()
    offered = [dtype for dtype in op.dtypes_of(variant) if mode != "amp" or dtype in HALVES]
    if mode == "amp" and op.procedure_phase:
        offered = list(HALVES[:1])  # a model has its own dtype, and computes in this one
    if not settings.modes and mode not in ("eager", main_mode):
        chosen = {"graph": op.compiled_by_default, "amp": op.mixed_by_default, "deploy": op.deployed_by_default}
        offered = offered[: leading and (level == "deep" or (level == "default" and chosen[mode]))]
    if settings.dtypes:
        return [dtype for dtype in offered if dtype in settings.dtypes]
    if level == "smoke" and mode != "amp" and op.smoke_dtypes:
        return [dtype for dtype in offered if dtype in op.smoke_dtypes]
    return offered[:1] if level == "smoke" or mode == "deploy" else offered


def _has_form(probe: Probe, leading: bool) -> bool:
    if probe.form not in (AFTER_CONV, SECOND_ORDER):
        return True
    if probe.form == SECOND_ORDER:
        wanted = leading and probe.target.record.level == "deep" and probe.dtype in SECOND_ORDER_DTYPES
        if not (wanted and probe.target.backend.mode_details.has_second_order and len(probe.op.phases) > 1):
            return False
    try:
        code = None if probe.impossible else Sample(probe, {"seed": 0}).code
    except Inapplicable:
        return False
    return isinstance(code, Code) and not (probe.form == SECOND_ORDER and code.parameters)


def _why_impossible(target: Target, op: Op, binding: Binding, variant: Variant) -> Reason | None:
    if not binding.api:
        return Reason(NotRun.NO_BINDING, f"the {target.backend.name} backend has no binding for {op.name}")
    if not binding.limits:
        return None
    try:
        op.call(Choices({}, [variant.pins, binding.limits], binding.conventions), 0, op.dtypes[0])
    except Inapplicable as choice:
        return Reason(NotRun.NO_SUCH_ARGUMENT, f"{binding.api} has no argument for this variant's {choice}")
    return None


@cache
def _is_invalid(op: Op, variant: Variant) -> bool:
    return bool(op.call(Choices({}, [variant.pins], beyond=variant.beyond), 0, op.dtypes[0])[0].invalid)


def depth(probe: Probe) -> int:
    """0 for the most informative probe of each op, and more for each step away from it."""
    further_variant = probe.variant is not probe.op.variants[0]
    further_call = probe.dtype != probe.op.dtypes[0] or probe.binding.suffix or probe.mode != "eager" or probe.form
    # Invalid input comes last: it can cost a restart of the framework each time.
    return bool(further_call) + 2 * further_variant + 4 * _is_invalid(probe.op, probe.variant)


def most_informative_first(probes: Sequence[Probe]) -> list[Probe]:
    """Every op before any depth. Within a depth the ops take turns, one target at a time to save restarts."""
    turns: Counter[tuple[int, str, str]] = Counter()
    places = {}
    for probe in probes:
        group = depth(probe), probe.target.id, probe.op.name
        places[probe] = *group[:2], turns[group]
        turns[group] += 1
    return sorted(probes, key=places.__getitem__)


def same_cases_together(probes: Sequence[Probe]) -> list[Probe]:
    """For one op. Its frameworks and APIs then share each reference while that is still kept."""
    op = probes[0].op
    variants, dtypes = list(op.variants), [*op.dtypes, *HALVES]
    return sorted(
        probes,
        key=lambda p: (_is_invalid(op, p.variant), p.mode != "eager", variants.index(p.variant), dtypes.index(p.dtype)),
    )
