"""What each release changed, in a matrix that has several of one framework."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.changes import Pair
from pytest_devcompat.comparison.diff import diff_targets
from pytest_devcompat.comparison.pairing import counterpart, family_of
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.records import Cell, Comparison, Matrix, Row


def history(matrix: Matrix, rows: Mapping[str, Mapping[Row, Cell]], defects: Defects) -> list[Comparison]:
    targets, names = matrix.targets, names_of(matrix.targets)
    families: dict[tuple[str, str], dict[str, list[str]]] = {}
    for target_id in names:
        target = targets[target_id]
        families.setdefault(family_of(target), {}).setdefault(target.version, []).append(target_id)
    steps = []
    for by_version in families.values():
        for earlier, later in itertools.pairwise(by_version.values()):
            new_id = max(later, key=lambda target_id: len(rows[target_id]))
            old_id = counterpart(new_id, targets[new_id], {other: targets[other] for other in earlier})
            assert old_id
            pair = Pair(targets[old_id], targets[new_id], rows[old_id], defects)
            steps.append(diff_targets(pair, rows[new_id], (names[old_id], names[new_id])).summary())
    return steps
