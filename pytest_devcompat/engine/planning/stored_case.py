"""Turns a stored finding back into samples. A matrix is data: it can only choose among the catalogue's own choices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.engine.planning.catalogue_sample import SHAPE_CHANGES, CatalogueSample
from pytest_devcompat.engine.planning.probe import FORMS, SECOND_ORDER, Probe
from pytest_devcompat.engine.planning.sample import UNPINNED
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.records import Cell, HistoryStep
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.choices import Inapplicable, Pins
from pytest_devcompat.ops.dtypes import DTYPES
from pytest_devcompat.ops.generic.variants import generic_variants
from pytest_devcompat.ops.record import Op, Variant

LARGEST_SEED = 2**32 - 1


class CannotReplay(Exception):
    """The catalogue, or the target's framework, has no such case. The message says why."""


def probe_of(target: Target, cell: Cell) -> Probe:
    """The probe that fills such a cell on the target. For an API of another framework, the main API is used."""
    op = _op(cell.op)
    name, *suffixes = cell.variant.split(".")
    variants = {variant.name: variant for variant in (*op.variants, *generic_variants(op))}
    if name not in variants:
        raise CannotReplay(f"{op.name} has no variant {name!r}")
    if cell.mode not in op.modes or target.why_no(cell.mode):
        raise CannotReplay(f"{op.name} has no {cell.mode!r} mode with {target.backend.name}")
    named_forms = [form for form in FORMS[cell.mode] if form in suffixes]
    form = named_forms[0] if named_forms else FORMS[cell.mode][0]
    binding = _binding_for(variants[name], target, op, cell.api, suffixes)
    if not binding:
        raise CannotReplay(f"{target.backend.name} has no {name} form of {op.name}")
    probe = Probe(target, op, binding, variants[name], _dtype(cell.dtype), cell.mode, form=form)
    if cell.phase not in probe.phases:
        raise CannotReplay(f"{op.name} has no {cell.phase!r} phase in {probe.dtype}")
    return probe


def sample_of(probe: Probe, case: Mapping[str, Any]) -> CatalogueSample:
    return _exact([(probe, probe.pins), (probe, UNPINNED)], case)


def earlier_sample(probe: Probe, step: HistoryStep) -> CatalogueSample:
    """A step of a finding's history. A step names no variant or mode, so those of the finding are tried first."""
    op = _op(step.op)
    if SHAPE_CHANGES in step.case:
        mode, form = "graph", ""
    elif step.second_order:
        mode, form = "eager", SECOND_ORDER
    elif op is probe.op and probe.mode != "graph":
        mode, form = probe.mode, probe.form
    else:
        mode, form = "eager", ""
    dtype = _dtype(step.dtype)

    probes = []
    for variant in sorted([*op.variants, *generic_variants(op)], key=lambda variant: variant is not probe.variant):
        binding = _binding_for(variant, probe.target, op, step.api, [probe.binding.suffix])
        if binding:
            probes.append(Probe(probe.target, op, binding, variant, dtype, mode, planned=False, form=form))
    probes.sort(key=lambda candidate: candidate.binding.api != step.api)
    candidates = [(candidate, candidate.pins) for candidate in probes]
    candidates.append((probes[0], UNPINNED))
    return _exact(candidates, step.case)


def is_plain_case(case: Mapping[str, Any]) -> bool:
    """Whether the case has a usable seed, and only numbers and strings."""
    seed = case.get("seed")
    if type(seed) is not int or not 0 <= seed <= LARGEST_SEED:
        return False
    return all(isinstance(value, str | int | float) for value in case.values())


def _exact(candidates: Iterable[tuple[Probe, Pins]], case: Mapping[str, Any]) -> CatalogueSample:
    """The first sample that keeps every choice. A sample replaces a choice that it cannot make, without a word."""
    if not is_plain_case(case):
        raise CannotReplay("it has no stored case that can be read")
    obstacle = "case"
    for probe, pins in candidates:
        try:
            sample = CatalogueSample(probe, case, pins)
        except (Inapplicable, TypeError):
            continue
        replaced = [name for name, value in case.items() if sample.case.get(name) != value]
        if not replaced:
            return sample
        obstacle = replaced[0]
    raise CannotReplay(f"{probe.binding.api} cannot be given the stored {obstacle}")


def _op(name: str) -> Op:
    if name not in catalogue.OPS:
        raise CannotReplay(f"the catalogue has no op {name!r}")
    return catalogue.OPS[name]


def _dtype(name: str) -> str:
    if name not in DTYPES:
        raise CannotReplay(f"there is no dtype {name!r}")
    return name


def _binding_for(variant: Variant, target: Target, op: Op, api: str, suffixes: Sequence[str]) -> Binding | None:
    if variant.transformation and variant.transformation.call_form:
        return target.backend.binding_in_form(op.name, variant.transformation.call_form)
    return _binding(target, op, api, suffixes)


def _binding(target: Target, op: Op, api: str, suffixes: Sequence[str]) -> Binding:
    bindings = target.backend.bindings_of(op.name)
    if not bindings:
        raise CannotReplay(f"the {target.backend.name} backend has no binding for {op.name}")
    # Two bindings can call one API in different ways, and then the suffix tells them apart.
    of_api = [binding for binding in bindings if binding.api == api]
    with_suffix = [binding for binding in of_api if binding.suffix and binding.suffix in suffixes]
    return (with_suffix or of_api or bindings)[0]
