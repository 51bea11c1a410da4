"""Turns a stored finding back into samples. A matrix is data: it can only choose among the catalogue's own choices."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.engine.planning.probe import FORMS, Probe
from pytest_devcompat.engine.planning.sample import SHAPE_CHANGES, UNPINNED, Sample
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.records import Cell, HistoryStep
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.choices import Inapplicable, Pins
from pytest_devcompat.ops.dtypes import DTYPES
from pytest_devcompat.ops.record import Op, Variant

LARGEST_SEED = 2**32 - 1


class CannotReplay(Exception):
    """The catalogue, or the target's framework, has no such case. The message says why."""


def probe_of(target: Target, cell: Cell) -> Probe:
    """Another framework has other APIs, so there its main one stands in."""
    op, (name, *suffixes) = _op(cell.op), cell.variant.split(".")
    variant = next((variant for variant in op.variants if variant.name == name), None)
    if not variant:
        raise CannotReplay(f"{op.name} has no variant {name!r}")
    if cell.mode not in op.modes or target.why_no(cell.mode):
        raise CannotReplay(f"{op.name} has no {cell.mode!r} mode with {target.backend.name}")
    form = next((form for form in FORMS[cell.mode] if form and form in suffixes), FORMS[cell.mode][0])
    binding = _binding(target, op, cell.api, suffixes)
    probe = Probe(target, op, binding, variant, _dtype(cell.dtype), cell.mode, form=form)
    if cell.phase not in probe.phases:
        raise CannotReplay(f"{op.name} has no {cell.phase!r} phase in {probe.dtype}")
    return probe


def sample_of(probe: Probe, case: Mapping[str, Any]) -> Sample:
    return _exact([(probe, probe.pins), (probe, UNPINNED)], case)


def earlier_sample(probe: Probe, step: HistoryStep) -> Sample:
    """A step of a finding's history. It names no variant or mode, so the finding's own are tried first."""
    op, case = _op(step.op), step.case
    mode, form = (probe.mode, probe.form) if op is probe.op and probe.mode != "graph" else ("eager", "")
    if SHAPE_CHANGES in case:
        mode, form = "graph", ""
    binding, dtype = _binding(probe.target, op, step.api, [probe.binding.suffix]), _dtype(step.dtype)

    def of(variant: Variant) -> Probe:
        return Probe(probe.target, op, binding, variant, dtype, mode, planned=False, form=form)

    variants = sorted(op.variants, key=lambda variant: variant is not probe.variant)
    return _exact([*((of(variant), of(variant).pins) for variant in variants), (of(variants[0]), UNPINNED)], case)


def is_plain_case(case: Mapping[str, Any]) -> bool:
    seed = case.get("seed")
    is_flat = all(isinstance(value, str | int | float) for value in case.values())
    return is_flat and type(seed) is int and 0 <= seed <= LARGEST_SEED


def _exact(candidates: Iterable[tuple[Probe, Pins]], case: Mapping[str, Any]) -> Sample:
    """A sample moves a choice that it cannot make to one that it can, and that would be another case."""
    if not is_plain_case(case):
        raise CannotReplay("it has no stored case that can be read")
    moved = "case"
    for probe, pins in candidates:
        with contextlib.suppress(Inapplicable, TypeError):
            sample = Sample(probe, case, pins)
            if not (moved := next((name for name, value in case.items() if sample.case.get(name) != value), "")):
                return sample
    raise CannotReplay(f"{probe.binding.api} cannot be given the stored {moved}")


def _op(name: object) -> Op:
    if not isinstance(name, str) or name not in catalogue.OPS:
        raise CannotReplay(f"the catalogue has no op {name!r}")
    return catalogue.OPS[name]


def _dtype(name: object) -> str:
    if not isinstance(name, str) or name not in DTYPES:
        raise CannotReplay(f"there is no dtype {name!r}")
    return name


def _binding(target: Target, op: Op, api: object, suffixes: list[str]) -> Binding:
    bindings = target.backend.bindings_of(op.name)
    if not bindings:
        raise CannotReplay(f"the {target.backend.name} backend has no binding for {op.name}")
    return max(bindings, key=lambda b: (b.api == api, b.api == api and bool(b.suffix) and b.suffix in suffixes))
