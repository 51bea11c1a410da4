"""A probe is one pass through a variant's cases, which fills a cell for each phase."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.engine.settings import CASES
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.reasons import Reason
from pytest_devcompat.matrix.records import Cell, CellKey
from pytest_devcompat.ops.choices import Pins
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.ops.record import Op, Variant

AFTER_CONV, SECOND_ORDER = "after_conv", "second_order"
FORMS = {"eager": ("", SECOND_ORDER), "graph": ("",), "amp": ("O1", "O2"), "deploy": ("", AFTER_CONV)}
"""The ways in which each mode runs an op."""


@dataclass(frozen=True, eq=False)
class Probe:
    target: Target
    op: Op
    binding: Binding
    variant: Variant
    dtype: str
    mode: str
    impossible: Reason | None = None
    """Why it cannot be run."""
    planned: bool = True
    """False for one that is made up to try a workaround."""
    form: str = ""
    remedied: bool = False
    """Whether an exported model runs with the backend's `deploy_remedy`."""
    own_search: Callable[[Any, Probe], list[Cell]] | None = None
    """For a probe that has no cases of the catalogue's. It takes the context."""

    @property
    def variant_name(self) -> str:
        return ".".join(filter(None, (self.variant.name, self.binding.suffix, self.form)))

    @property
    def suite(self) -> str:
        return self.variant.suite or self.op.suite

    @property
    def pins(self) -> Pins:
        return {**self.variant.pins, "rank": 4, "spatial_axes": 2} if self.form == AFTER_CONV else self.variant.pins

    @property
    def procedure_phase(self) -> str:
        """Set where the op's code differentiates by itself, and so has one result and one cell."""
        return "backward" if self.form == SECOND_ORDER else self.variant.procedure_phase or self.op.procedure_phase

    @cached_property
    def phases(self) -> Sequence[str]:
        if self.procedure_phase:
            return (self.procedure_phase,)
        has_gradient = self.dtype in FORMATS and self.mode != "deploy" and not self.variant.forward_only
        return self.op.phases if has_gradient else self.op.phases[:1]

    @property
    def is_compiled(self) -> bool:
        return self.mode in ("graph", "deploy") or self.form in self.target.backend.mode_details.compiled_amp_levels

    @property
    def case_count(self) -> int:
        return CASES[self.target.record.level]["graph" if self.is_compiled else "eager"]

    def key(self, phase: str) -> CellKey:
        return self.target.id, self.op.name, self.variant_name, self.dtype, self.mode, phase

    def not_run(self, phase: str, reason: Reason | None) -> Cell:
        return Cell(
            target=self.target.id,
            op=self.op.name,
            variant=self.variant_name,
            dtype=self.dtype,
            mode=self.mode,
            phase=phase,
            verdict="not-run",
            cases=0,
            computed_on_device=0,
            api=self.binding.api,
            reason=reason.text if reason else None,
            reason_kind=reason.kind if reason else None,
        )
