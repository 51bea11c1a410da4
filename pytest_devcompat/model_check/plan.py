"""The probes that a needs file calls for: each op against the reference, and each call at full size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.model_check import full_size
from pytest_devcompat.model_check.attributes import choices_of
from pytest_devcompat.model_check.needs import Need, Needs
from pytest_devcompat.model_check.op_names import binding_of
from pytest_devcompat.model_check.variants import SUITE, Fit, fit
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.record import Call, Op, Variant


@dataclass(frozen=True)
class Reduced:
    """A need on small inputs, as the catalogue can judge it."""

    op: Op
    binding: Binding
    fit: Fit
    dtype: str
    mode: str
    form: str = ""

    def cell_variant(self, variant: Variant) -> str:
        return ".".join(filter(None, (variant.name, self.binding.suffix, self.form)))


def reduced(backend: Backend, need: Need) -> list[Reduced]:
    """Empty where the catalogue has no such op, or not in this dtype."""
    op = catalogue.OPS.get(need.op or "")
    if any("complex" in tensor.dtype for tensor in (*need.tensors, *need.results)):
        return []  # `abs` of a complex number has a real result, and is still another kernel
    if not op or need.dtype not in op.dtypes or not (binding := binding_of(backend, op.name, need.api)).api:
        return []
    ways: list[tuple[str, str, str]] = [(need.dtype, need.mode if need.mode in op.modes else "eager", "")]
    if need.amp and "amp" in op.modes and need.amp.dtype in op.dtypes and need.dtype == "float32":
        ways.append((need.amp.dtype, "amp", need.amp.level))
    fits = [_fit(op, binding, tuple(choices.items())) for choices in choices_of(need, op)]
    return [Reduced(op, binding, one, *way) for one in fits for way in ways]


def full_size_key(need: Need) -> tuple[str, str, str, str]:
    """Its cells' op, variant, dtype and mode."""
    op, variant = need.op or need.api.rpartition(".")[2], f"full_size.{need.id}"
    return (
        (op, variant, need.amp.dtype, "amp")
        if need.amp and "float" in need.dtype
        else (op, variant, need.dtype, need.mode)
    )


def needed_probes(target: Target, needs: Needs, settings: Settings) -> Iterator[Probe]:
    if target.backend.name != needs.framework:
        return
    names = {op.name for op in catalogue.matching(settings.ops)}
    calls = [need for need in needs.calls if not settings.ops or need.op in names]
    probes = [
        *_reduced_probes(target, calls),
        *(_full_size_probes(target, calls) if target.device.is_accelerator else ()),
    ]
    for probe in probes:
        if probe.dtype in (settings.dtypes or [probe.dtype]) and probe.mode in (settings.modes or [probe.mode]):
            yield probe


@lru_cache(maxsize=4096)
def _fit(op: Op, binding: Binding, choices: tuple[tuple[str, Any], ...]) -> Fit:
    return fit(op, binding, dict(choices))


def _reduced_probes(target: Target, calls: list[Need]) -> Iterator[Probe]:
    """Calls that differ only in their sizes share a probe, which has a backward cell if any of them needs one."""
    wanted: dict[tuple[str, ...], tuple[Reduced, bool]] = {}
    for need in calls:
        for one in reduced(target.backend, need):
            key = one.op.name, one.cell_variant(one.fit.variant), one.dtype, one.mode
            wanted[key] = one, need.backward or wanted.get(key, (one, False))[1]
    by_op: dict[Op, list[tuple[Reduced, Variant]]] = {}
    for one, backward in wanted.values():
        variant = replace(one.fit.variant, forward_only=one.fit.variant.forward_only or not backward)
        by_op.setdefault(one.op, []).append((one, variant))
    for op, pairs in by_op.items():
        narrowed = replace(op, variants=[variant for _, variant in pairs])
        for one, variant in pairs:
            yield Probe(target, narrowed, one.binding, variant, one.dtype, one.mode, form=one.form)


def _full_size_probes(target: Target, calls: list[Need]) -> Iterator[Probe]:
    for need in {need.id: need for need in calls if not need.optimizer}.values():
        name, variant_name, dtype, mode = full_size_key(need)
        variant = Variant(variant_name, forward_only=not need.backward)
        op = Op(name, name, SUITE, lambda choices, fill: Call({}), lambda attributes: (), [variant], dtypes=[dtype])
        binding = Binding(name, need.api, lambda attributes: "")
        yield Probe(target, op, binding, variant, dtype, mode, own_search=partial(full_size.cells_of, need))
