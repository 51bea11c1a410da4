"""Which probes a run has, and in which order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.matrix.records import Cell, CellKey
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.choices import Choices, Inapplicable
from pytest_devcompat.ops.record import Op, Variant
from pytest_devcompat.probing.settings import CASES, Settings
from pytest_devcompat.probing.target import Target


@dataclass(frozen=True, eq=False)
class Probe:
    """One pass through a variant's cases, which fills a cell for each phase."""

    target: Target
    op: Op
    binding: Binding
    variant: Variant
    dtype: str
    mode: str
    impossible: str = ""
    """Why it cannot be run."""
    planned: bool = True
    """False for one that is made up to try a workaround."""

    @property
    def variant_name(self) -> str:
        return ".".join(filter(None, (self.variant.name, self.binding.suffix)))

    @property
    def suite(self) -> str:
        return self.variant.suite or self.op.suite

    @property
    def case_count(self) -> int:
        return CASES[self.target.record["level"]][self.mode]

    @property
    def depth(self) -> int:
        """0 for the most informative probe of each op, and more for each step away from it."""
        further_variant = self.variant is not self.op.variants[0]
        further_call = (self.dtype != "float32") + bool(self.binding.suffix) + (self.mode != "eager")
        # Invalid input comes last: it can cost a restart of the framework each time.
        return min(further_call, 1) + 2 * further_variant + 4 * is_invalid(self.op.name, self.variant.name)

    def key(self, phase: str) -> CellKey:
        return self.target.id, self.op.name, self.variant_name, self.dtype, self.mode, phase

    def not_run(self, phase: str, reason: str | None) -> Cell:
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
            error_over_bound=None,
            reason=reason,
            notes=[],
            findings=[],
        )


@cache
def is_invalid(op_name: str, variant_name: str) -> bool:
    op = catalogue.OPS[op_name]
    pins = next(variant.pins for variant in op.variants if variant.name == variant_name)
    return bool(op.call(Choices({}, [pins]), 0, "float32")[0].invalid)


def probes_of(target: Target, settings: Settings) -> Iterator[Probe]:
    smoke = target.record["level"] == "smoke"
    for op in catalogue.matching(settings.ops):
        dtypes = [
            dtype for dtype in op.dtypes if dtype in (settings.dtypes or (op.smoke_dtypes if smoke else op.dtypes))
        ]
        for binding in target.backend.bindings_of(op.name)[: 1 if smoke else None]:
            for variant in op.variants[: 1 if smoke else None]:
                impossible = _missing_argument(op, binding, variant)
                if impossible and binding.suffix:
                    continue  # a further API has cells only for what it offers
                for dtype in dtypes:
                    for mode in op.modes:
                        probe = Probe(target, op, binding, variant, dtype, mode, impossible)
                        if _mode_is_selected(probe, settings.modes):
                            yield probe


def _mode_is_selected(probe: Probe, named: Sequence[str]) -> bool:
    """A compile costs as much as a hundred eager cases, so graph mode runs whole only when it is named."""
    if named or probe.mode == "eager":
        return not named or probe.mode in named
    leading = probe.variant is probe.op.variants[0] and probe.dtype == "float32" and not probe.binding.suffix
    level = probe.target.record["level"]
    return leading and (level == "deep" or (level == "default" and probe.op.compiled_by_default))


def _missing_argument(op: Op, binding: Binding, variant: Variant) -> str:
    try:
        op.call(Choices({}, [variant.pins, binding.limits], binding.conventions), 0, "float32")
    except Inapplicable as choice:
        return f"{binding.api} has no argument for this variant's {choice}"
    return ""


def most_informative_first(probes: Sequence[Probe]) -> list[Probe]:
    """Every op before any depth. Within a depth the ops take turns, one target at a time to save restarts."""
    turns: Counter[tuple[int, str, str]] = Counter()
    places = {}
    for probe in probes:
        group = probe.depth, probe.target.id, probe.op.name
        places[probe] = probe.depth, probe.target.id, turns[group]
        turns[group] += 1
    return sorted(probes, key=places.__getitem__)
