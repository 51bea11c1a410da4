"""Tells the baseline's cells that a run has lost from those that the user left out."""

from __future__ import annotations

from pytest_devcompat.comparison.pairing import counterpart, family_of
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.engine.scheduling.ledger import LATE
from pytest_devcompat.matrix.naming import kind_of, machine_of
from pytest_devcompat.matrix.query import matches
from pytest_devcompat.matrix.records import Cell, Matrix


class ExpectedCells:
    def __init__(self, plan: Plan, baseline: Matrix, matrix: Matrix) -> None:
        self._plan = plan
        self._settings = plan.settings
        self._baseline = baseline
        self._matrix = matrix
        self._successors = {
            counterpart(target_id, target, baseline.targets): target for target_id, target in matrix.targets.items()
        }
        """This run's targets, each by the ID of the baseline's target that it is compared with."""
        self._targets: set[str] = set()
        if matrix.complete and self._selects_like_the_baseline():
            self._targets = set(filter(self._expects_target, baseline.targets))

    def includes(self, cell: Cell) -> bool:
        """Whether this run should have had the baseline's cell."""
        if cell.target not in self._targets or self._was_not_planned(cell):
            return False
        return matches(cell.op, self._settings.ops) and matches(cell.dtype, self._settings.dtypes)

    def _was_not_planned(self, cell: Cell) -> bool:
        """Which cells of these two kinds a run has depends on its timing."""
        if cell.variant.endswith(f".{LATE}"):
            return True
        # A card at the level smoke keeps the findings that it had while it ran another card's jobs.
        is_further_card = self._baseline.targets[cell.target].level == "smoke" and self._settings.level != "smoke"
        return is_further_card and bool(cell.findings)

    def _selects_like_the_baseline(self) -> bool:
        before = self._baseline.selection
        now = self._matrix.selection
        if self._settings.pytest_selection.leaves_out_tests:
            return False
        if any(now[name] and now[name] != before.get(name) for name in ("keyword", "markers")):
            return False
        return now["level"] == before.get("level", now["level"]) and now["modes"] == before.get("modes", [])

    def _expects_target(self, target_id: str) -> bool:
        target = self._baseline.targets[target_id]
        if target_id in self._successors:
            return target.level in ("", self._successors[target_id].level)
        if self._is_device_left_out(target_id):
            return False
        is_fleet = not self._plan.targets
        if not is_fleet and self._is_on_another_machine(target_id):
            return False
        if self._settings.frameworks:
            return target.framework in self._settings.frameworks
        return not self._settings.pythons

    def _is_device_left_out(self, target_id: str) -> bool:
        if self._settings.every_device or not self._settings.devices:
            return False
        target = self._baseline.targets[target_id]
        return all(str(device) not in (target.device, kind_of(target)) for device in self._settings.devices)

    def _is_on_another_machine(self, target_id: str) -> bool:
        """A baseline may hold a whole fleet. This run is then compared with one machine of it."""
        targets = self._baseline.targets
        target = targets[target_id]
        for compared_id in filter(None, self._successors):
            compared = targets[compared_id]
            is_alike = family_of(compared) == family_of(target)
            if is_alike and machine_of(compared_id, compared) != machine_of(target_id, target):
                return True
        return False
