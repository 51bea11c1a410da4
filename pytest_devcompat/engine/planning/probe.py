"""A probe is one pass through the cases of a variant. It fills one cell for each phase."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.engine.settings import LEVELS
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.reasons import Reason
from pytest_devcompat.matrix.records import Cell, CellKey
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.dtypes import COMPLEX, FORMATS
from pytest_devcompat.ops.generic.transformation import UNCHANGED, Transformation
from pytest_devcompat.ops.record import Op, Variant

if TYPE_CHECKING:
    from pytest_devcompat.engine.case_source import CaseSource

AFTER_CONV = "after_conv"
"""The form in which an exported op follows a convolution, so that the exporter's fusion passes run."""
SECOND_ORDER = "second_order"
"""The form that computes the gradient of the gradient."""
FORMS = {"eager": ("", SECOND_ORDER), "graph": ("",), "amp": ("O1", "O2"), "deploy": ("", AFTER_CONV)}
"""The ways in which each mode runs an op."""


class ProbeId(NamedTuple):
    """The key of a probe's cells, without the phase."""

    target: str
    op: str
    variant: str
    dtype: str
    mode: str


@dataclass(frozen=True, eq=False)
class Probe:
    target: Target
    op: Op
    binding: Binding
    variant: Variant
    dtype: str
    mode: str
    impossible: Reason | None = None
    """Why it cannot be run, if that is known beforehand."""
    planned: bool = True
    """False for a probe that triage has made up, for example to try a workaround."""
    form: str = ""
    remedied: bool = False
    """True if an exported model runs with the backend's `deploy_remedy`."""
    own_cases: CaseSource | None = None
    """Where its cases come from, if not from the catalogue."""
    fewer_cases: int | None = None
    """Set if it runs fewer cases than its level has."""

    @cached_property
    def id(self) -> ProbeId:
        parts = (self.variant.name, self.binding.suffix, self.form)
        variant = ".".join(part for part in parts if part)
        return ProbeId(self.target.id, self.op.name, variant, self.dtype, self.mode)

    @property
    def suite(self) -> str:
        return self.variant.suite or self.op.suite

    @property
    def pins(self) -> Pins:
        if self.form == AFTER_CONV:
            return {**self.variant.pins, "rank": 4, "spatial_axes": 2}
        return self.variant.pins

    @property
    def procedure_phase(self) -> str:
        """The only phase of a procedure, which is code that differentiates by itself. It is "" for other probes."""
        if self.form == SECOND_ORDER:
            return "backward"
        return self.variant.procedure_phase or self.op.procedure_phase

    @cached_property
    def phases(self) -> Sequence[str]:
        if self.procedure_phase:
            return (self.procedure_phase,)
        has_gradient = self.dtype in (*FORMATS, *COMPLEX) and self.mode != "deploy" and not self.variant.forward_only
        return self.op.phases if has_gradient else self.op.phases[:1]

    @property
    def has_both_phases(self) -> bool:
        return len(self.phases) > 1

    @cached_property
    def is_compiled(self) -> bool:
        if self.mode in ("graph", "deploy"):
            return True
        return self.form in self.target.backend.mode_details.compiled_amp_levels

    @property
    def transformation(self) -> Transformation:
        return self.variant.transformation or UNCHANGED

    @property
    def is_large(self) -> bool:
        return self.transformation.is_large

    @property
    def builds_on_plain_call(self) -> bool:
        return self.variant.transformation is not None or self.form == SECOND_ORDER

    @property
    def is_costly(self) -> bool:
        """Whether one case is so slow that triage should repeat it only a few times."""
        return self.is_compiled or self.is_large or self.own_cases is not None

    @cached_property
    def case_count(self) -> int:
        if self.own_cases:
            return self.own_cases.count(self)
        counts = LEVELS[self.target.record.level]
        if self.variant.transformation:
            return counts.rounds * len(self.transformation.themes(self.op, self.dtype))
        return counts.compiled if self.is_compiled else self.fewer_cases or counts.eager

    def key(self, phase: str) -> CellKey:
        return (*self.id, phase)

    def empty_cell(self, phase: str) -> Cell:
        return Cell(**self.id._asdict(), phase=phase, verdict="not-run", api=self.binding.api)

    def not_run(self, reason: Reason) -> list[Cell]:
        """Its cells, for when it is not run."""
        cells = [self.empty_cell(phase) for phase in self.phases]
        for cell in cells:
            cell.set_reason(reason)
        return cells

    def __str__(self) -> str:
        return " ".join((self.target.label, *self.id[1:]))
