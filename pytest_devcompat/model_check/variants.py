"""Makes a variant that holds an op to some attributes, and borrows its cases from one of the op's own."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.model_check.needs import digest
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.choices import Case, Choices, Inapplicable, Pins
from pytest_devcompat.ops.common import ORDINARY
from pytest_devcompat.ops.record import Op, Variant

SUITE = "needs"
_ORDINARY = {**ORDINARY, "empty_batch": False, "label": "any_class"}
_PLAIN = ("symmetric", "even_windows")
_WIDEST = {"kernel": 16, "stride": 32, "dilation": 64, "padding": 64, "output": 16, "size": 48, "scale": 16}
"""How far a choice may go beyond the catalogue's own values, by the first word of its name."""


@dataclass(frozen=True)
class Fit:
    variant: Variant
    like: Variant | None
    """The op's own variant among whose cases these attributes lie."""
    choices: Mapping[str, Any]
    """Those that the op has, and that the API can be given."""


def fit(op: Op, binding: Binding, wanted: Mapping[str, Any]) -> Fit:
    widest = {name: _WIDEST.get(name.partition("_")[0], 0) for name in wanted}
    beyond = {
        name: value for name, value in wanted.items() if type(value) in (int, float) and 0 < value <= widest[name]
    }
    beyond = {} if op.name.endswith("3d") else beyond  # its reference would take minutes
    kept: dict[str, Any] = {}
    # In the order in which the op asks, since a choice decides which later ones there are.
    for _ in wanted:
        asked = _case(op, binding, [kept], beyond) or {}
        waiting = (name for name in asked if name in wanted and name not in kept)
        name = next((n for n in waiting if _case(op, binding, [{**kept, n: wanted[n]}], beyond)), None)
        if name is None:
            break
        kept[name] = wanted[name]
    # Where attributes are left open the plainest use is meant, and not the edge that the op's own cells start with.
    usual = sorted((v for v in op.variants if not (v.suite or v.procedure_phase)), key=lambda v: v.name not in _PLAIN)
    like = next((v for v in usual if _case(op, binding, [_ORDINARY, v.pins, kept], beyond)), None)
    base = like or op.variants[0]
    pins = {**base.pins, **kept}
    for name, plain in usual[0].pins.items() if usual else ():
        if name not in pins and _case(op, binding, [{**pins, name: plain}], beyond):
            pins[name] = plain
    narrow = _case(op, binding, [kept], {})
    variant = replace(
        base,
        name=f"{base.name}.{SUITE}_{digest(kept)}",
        pins=pins,
        suite=SUITE,
        dtypes=(),
        beyond={} if narrow else {name: value for name, value in beyond.items() if name in kept},
    )
    return Fit(variant, like, kept)


def _case(op: Op, binding: Binding, pins: list[Pins], beyond: Mapping[str, Any]) -> Case | None:
    given = case_files.read(case_files.STORED, op.name)[op.variants[0].name][0] if _is_stored(op) else {}
    choices = Choices(given, [*pins, binding.limits], binding.conventions, beyond=beyond)
    with contextlib.suppress(Inapplicable):
        op.call(choices, 0, op.dtypes[0])
        return choices.chosen
    return None


def _is_stored(op: Op) -> bool:
    return case_files.stored_path(op.name).exists()
