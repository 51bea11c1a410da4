"""Makes a variant that holds an op to a model's attributes. It borrows its cases from one of the op's own variants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.model_check.needs import digest
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.choices import Case, Choices, Inapplicable, Pins
from pytest_devcompat.ops.common import ORDINARY
from pytest_devcompat.ops.generic.profile import PLAINEST_VARIANTS
from pytest_devcompat.ops.record import Op, Variant

SUITE = "needs"
_ORDINARY = {**ORDINARY, "empty_batch": False, "label": "any_class"}
_LARGEST = {"kernel": 16, "stride": 32, "dilation": 64, "padding": 64, "output": 16, "size": 48, "scale": 16}
"""How far a choice may go beyond the catalogue's own values, by the first word of its name."""


@dataclass(frozen=True)
class Fit:
    variant: Variant
    like: Variant | None
    """The op's own variant among whose cases these attributes lie."""
    choices: Mapping[str, Any]
    """Those of the wanted choices that the op has and that the API can be given."""


def fit(op: Op, binding: Binding, wanted: Mapping[str, Any]) -> Fit:
    cases = _Cases(op, binding, _values_beyond_catalogue(op, wanted))
    kept = _possible_choices(cases, wanted)

    # Attributes that are left open should have their plainest values, and not the edge cases that an op starts with.
    usual = [variant for variant in op.variants if not (variant.suite or variant.procedure_phase)]
    usual.sort(key=lambda variant: variant.name not in PLAINEST_VARIANTS)
    alike = [variant for variant in usual if cases.one_with([_ORDINARY, variant.pins, kept])]
    like = alike[0] if alike else None
    base = like or op.variants[0]
    pins = {**base.pins, **kept}
    if usual:
        for name, plain in usual[0].pins.items():
            if name not in pins and cases.one_with([{**pins, name: plain}]):
                pins[name] = plain

    beyond = {}
    if not _Cases(op, binding, beyond={}).one_with([kept]):
        beyond = {name: value for name, value in cases.beyond.items() if name in kept}
    variant = replace(
        base, name=f"{base.name}.{SUITE}_{digest(kept)}", pins=pins, suite=SUITE, dtypes=(), beyond=beyond
    )
    return Fit(variant, like, kept)


@dataclass(frozen=True)
class _Cases:
    """The cases of an op that an API can be given."""

    op: Op
    binding: Binding
    beyond: Mapping[str, Any]

    def one_with(self, pins: Sequence[Pins]) -> Case | None:
        given = {}
        if case_files.stored_path(self.op.name).exists():
            given = case_files.read(case_files.STORED, self.op.name)[self.op.variants[0].name][0]
        choices = Choices(given, [*pins, self.binding.limits], self.binding.conventions, beyond=self.beyond)
        try:
            self.op.call(choices, 0, self.op.dtypes[0])
        except Inapplicable:
            return None
        return choices.chosen


def _values_beyond_catalogue(op: Op, wanted: Mapping[str, Any]) -> dict[str, Any]:
    if op.name.endswith("3d"):
        return {}  # Its reference would take minutes.
    beyond = {}
    for name, value in wanted.items():
        largest = _LARGEST.get(name.partition("_")[0], 0)
        if type(value) in (int, float) and 0 < value <= largest:
            beyond[name] = value
    return beyond


def _possible_choices(cases: _Cases, wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Adds the wanted choices in the order in which the op asks for them, since one decides which others exist."""
    kept: dict[str, Any] = {}
    while True:
        asked = cases.one_with([kept]) or {}
        for name in asked:
            if name in wanted and name not in kept and cases.one_with([{**kept, name: wanted[name]}]):
                kept[name] = wanted[name]
                break
        else:
            return kept
