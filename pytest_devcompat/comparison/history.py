"""What each release changed, in a matrix that has several releases of one framework."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.changes import Pair
from pytest_devcompat.comparison.diff import diff_targets
from pytest_devcompat.comparison.pairing import counterpart, family_of
from pytest_devcompat.grouping import group_by
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.records import Cell, Comparison, Matrix, Row


def history(matrix: Matrix, rows: Mapping[str, Mapping[Row, Cell]], defects: Defects) -> list[Comparison]:
    """Compares each release with the one before it. `rows` are the matrix's cells by target."""
    targets = matrix.targets
    names = names_of(targets)  # These list a framework's oldest release first.
    steps = []
    for family in group_by(names, lambda target_id: family_of(targets[target_id])).values():
        by_version = group_by(family, lambda target_id: targets[target_id].version)
        for earlier_ids, later_ids in itertools.pairwise(by_version.values()):
            # If several cards or machines ran a release, the one with the most cells speaks for it.
            new_id = max(later_ids, key=lambda target_id: len(rows[target_id]))
            old_id = counterpart(new_id, targets[new_id], {target_id: targets[target_id] for target_id in earlier_ids})
            assert old_id is not None
            pair = Pair(targets[old_id], targets[new_id], rows[old_id], defects)
            steps.append(diff_targets(pair, rows[new_id], names[old_id], names[new_id]).summary())
    return steps
