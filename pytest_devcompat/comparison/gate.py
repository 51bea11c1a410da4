"""What turns a run red: its verdicts, or with a baseline each change for the worse and each failure that it lacks."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.changes import Change, Pair
from pytest_devcompat.comparison.pairing import counterpart
from pytest_devcompat.matrix.records import Cell, Finding, Matrix, Target, row_of, rows_by_target
from pytest_devcompat.matrix.verdicts import is_red, status


class Gate:
    """A target that the baseline has nothing like is judged by its verdicts."""

    def __init__(
        self, fail_on: Collection[str], baseline: Matrix | None, targets: Mapping[str, Target], defects: Defects
    ) -> None:
        """`targets` may still grow, as the hosts of a fleet report."""
        self.fail_on = set(fail_on)
        self._earlier, self._targets, self._defects = baseline.targets if baseline else {}, targets, defects
        self._rows = rows_by_target(baseline) if baseline else {}
        self._pairs: dict[str, Pair | None] = {}

    def pair(self, target_id: str) -> Pair | None:
        if target_id not in self._pairs:
            target = self._targets[target_id]
            old = counterpart(target_id, target, self._earlier)
            self._pairs[target_id] = Pair(self._earlier[old], target, self._rows[old], self._defects) if old else None
        return self._pairs[target_id]

    def failing_changes(self, cell: Cell) -> list[Change]:
        pair = self.pair(cell.target)
        return list(filter(self.fails, pair.changes(pair.old_cells.get(row_of(cell)), cell))) if pair else []

    def fails(self, change: Change) -> bool:
        if change.is_news and change.finding and is_red(change.cell, change.finding, self.fail_on):
            return True
        verdicts = self.fail_on - {"known"}
        return change.worse and (not verdicts or ("not-run" if change.kind == "lost" else change.after) in verdicts)

    def is_red(self, cell: Cell, finding: Finding) -> bool:
        if self.pair(cell.target):
            return any(change.finding is finding for change in self.failing_changes(cell))
        return is_red(cell, finding, self.fail_on)

    def status(self, cell: Cell) -> str:
        """What pytest shows: passed, failed, xfailed or skipped."""
        pair = self.pair(cell.target)
        if not pair or row_of(cell) not in pair.old_cells:
            return status(cell, self.fail_on)
        if self.failing_changes(cell):
            return "failed"
        return "skipped" if cell.verdict == "not-run" else "xfailed" if cell.findings else "passed"
