"""Names the evidence that a comparison lacks. "Nothing became worse" is said only about cells that ran both times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.diff import TargetDiff, diff, has_worsened
from pytest_devcompat.matrix.query import matches
from pytest_devcompat.matrix.records import Matrix


def gaps_in_comparison(old: Matrix, new: Matrix, diffs: Sequence[TargetDiff], ops: Sequence[str]) -> Iterator[str]:
    """`ops` are the globs that the user asked about."""
    compared_ops: set[str] = set()
    for target in diffs:
        compared_ops.update(target.compared)
        if target.is_paired and not target.compared:
            yield f"no cell ran both with {target.before} and with {target.after}"
    for pattern in ops:
        if not any(matches(op, [pattern]) for op in compared_ops):
            yield f"no cell of {pattern} ran in both matrices"
    if not any(target.is_paired for target in diffs):
        yield "no two targets share a framework and a kind of device"
    if not new.complete:
        yield "the later run was stopped"
    for problem in new.problems:
        if problem not in old.problems:
            yield f"the later run had a problem: {problem}"


def may_succeed(baseline: Matrix, matrix: Matrix, defects: Defects) -> bool:
    """True if the matrix may replace its baseline unasked: it has all the baseline's cells, and no other failure."""
    if matrix.problems or not matrix.complete:
        return False
    return not has_worsened(target.summary() for target in diff(baseline, matrix, defects))
