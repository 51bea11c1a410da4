"""Compares two matrices, target by target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.changes import ABSENT, KINDS, Change, Pair
from pytest_devcompat.comparison.pairing import counterpart, is_other_release
from pytest_devcompat.matrix.environment import environment_changes
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.records import VERDICTS, Cell, ChangeGroup, Comparison, Matrix, Row, row_of, rows_by_target

NOTHING = "nothing"
"""Stands for the name of a target that has no counterpart."""


@dataclass
class TargetDiff:
    before: str
    after: str
    changes: list[Change]
    environment: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    compared: Counter[str] = field(default_factory=Counter)
    """How many cells of each op ran on both sides."""

    @property
    def is_paired(self) -> bool:
        return NOTHING not in (self.before, self.after)

    def summary(self) -> Comparison:
        """With the cells that share a change in one group, worst first."""
        by_key: dict[tuple[Any, ...], list[Change]] = {}
        for change in self.changes:
            op, finding = change.cell.op, change.finding
            defect = finding and (finding.known or finding.symptom)
            key = (op, defect, change.before, change.after) if finding else (op if self.is_paired else "", change.after)
            by_key.setdefault((change.kind, change.worse, change.note, *key), []).append(change)
        groups = sorted(map(_group, by_key.values()), key=_place)
        return Comparison(
            before=self.before,
            after=self.after,
            environment=self.environment,
            notes=self.notes,
            compared=self.compared.total(),
            groups=groups,
        )


def diff(old: Matrix, new: Matrix, defects: Defects, expected: Callable[[Cell], bool] = bool) -> list[TargetDiff]:
    """An earlier cell that the new matrix lacks is lost coverage, if it was `expected` there."""
    old_rows, new_rows = rows_by_target(old), rows_by_target(new)
    old_names, new_names = names_of(old.targets), names_of(new.targets)
    diffs, unpaired = [], dict(old_names)
    for new_id, name in new_names.items():
        target = new.targets[new_id]
        if old_id := counterpart(new_id, target, old.targets):
            unpaired.pop(old_id, None)
            pair = Pair(old.targets[old_id], target, old_rows[old_id], defects)
            diffs.append(diff_targets(pair, new_rows[new_id], (old_names[old_id], name), expected))
            if old.devcompat != new.devcompat:
                diffs[-1].environment.append(f"pytest-devcompat: {old.devcompat} -> {new.devcompat}")
        else:
            diffs.append(diff_targets(Pair(target, target, {}, defects), new_rows[new_id], (NOTHING, name)))
    for old_id, name in unpaired.items():
        target = old.targets[old_id]
        if not is_other_release(target, old.targets, new.targets):
            lost = diff_targets(Pair(target, target, old_rows[old_id], defects), {}, (name, NOTHING), expected)
            diffs += [lost] * bool(lost.changes)
    return diffs


def diff_targets(
    pair: Pair, cells: Mapping[Row, Cell], names: tuple[str, str], expected: Callable[[Cell], bool] = bool
) -> TargetDiff:
    changes: list[Change] = []
    compared = Counter[str]()
    gained = unlike = 0
    for row, cell in cells.items():
        old = pair.old_cells.get(row)
        changes += pair.changes(old, cell)
        if cell.verdict != "not-run":
            if not old or old.verdict == "not-run":
                gained += 1
            else:
                compared[cell.op] += 1
                unlike += old.case_sets.keys().isdisjoint(cell.case_sets)
    for row, old in pair.old_cells.items():
        if row not in cells and expected(old):
            changes += pair.changes(old, None)
    notes = [f"{gained} of the cells were not run before"] * bool(gained)
    notes += [f"{unlike} of the cells had other cases, so a regression there shows as new"] * bool(unlike)
    return TargetDiff(*names, changes, environment_changes(pair.old, pair.new), notes, compared)


def count(comparisons: Iterable[Comparison]) -> dict[str, int]:
    """Of findings in cells, by kind of change."""
    counts = Counter[str]()
    for comparison in comparisons:
        for group in comparison.groups:
            counts[group.kind] += group.cells
    return {kind: counts[kind] for kind in KINDS}


def has_worsened(comparisons: Iterable[Comparison]) -> bool:
    return any(group.worse for comparison in comparisons for group in comparison.groups)


def _group(changes: Sequence[Change]) -> ChangeGroup:
    first = min(changes, key=lambda change: change.cell.phase != "forward")
    finding = first.finding
    ops = {change.cell.op for change in changes}
    return ChangeGroup(
        kind=first.kind,
        worse=first.worse,
        op=first.cell.op if len(ops) == 1 else f"{len(ops)} ops",
        before=first.before if all(change.before == first.before for change in changes) else "run",
        after=first.after,
        known=finding.known if finding else None,
        message=finding.message if finding else "",
        note=first.note,
        repro=finding.repro if finding else "",
        cells=len({row_of(change.cell) for change in changes}),
        dtypes=list(dict.fromkeys(change.cell.dtype for change in changes)),
        phases=sorted({change.cell.phase for change in changes}, reverse=True),
    )


def _place(group: ChangeGroup) -> tuple[Any, ...]:
    order = (*VERDICTS, ABSENT, "run")
    worst = min(order.index(group.before), order.index(group.after))
    return not group.worse, KINDS.index(group.kind), worst, group.op
