"""A question with no evidence is never answered with 0. These functions name the evidence that is missing.

The other half of the rule, which failures a baseline forgives, is in `comparing/changes.py`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.diff import TargetDiff, diff
from pytest_devcompat.matrix.naming import plain_name
from pytest_devcompat.matrix.query import Selection, matches
from pytest_devcompat.matrix.reasons import NotRun
from pytest_devcompat.matrix.records import Cell, Matrix, Target, rows_by_target

MOST_NAMED_OPS = 5


def gaps_in_run(matrix: Matrix, chose_budget: bool) -> Iterator[str]:
    """`chose_budget` says that the user set the time budget, and so asked only for what fits into it."""
    if not any(cell.cases for cell in matrix.cells):
        if not matrix.problems:
            reason = next((f" ({cell.reason})" for cell in matrix.cells), "")
            yield f"nothing was probed{reason}. Widen the selection of cells."
        return
    for target_id, rows in rows_by_target(matrix).items():
        target, cells = matrix.targets[target_id], list(rows.values())
        was_tried = any(cell.verdict != "not-run" for cell in cells)
        if not cells or (matrix.problems and not was_tried):
            continue
        if _has_nothing_on_the_card(target, cells):
            yield (
                f"nothing ran on {target.device} itself with {target.framework}: each cell was refused, not "
                "run, or computed on the CPU. Check that the device's kernels are installed, or select more cells."
            )
        elif not was_tried and any(cell.reason_kind is NotRun.OUT_OF_TIME for cell in cells):
            yield f"the time budget ended before anything ran with {plain_name(target)}. Raise --devcompat-budget."
        elif not chose_budget and (unreached := _unreached_ops(cells)):
            yield (
                f"the time budget ended before {len(unreached)} of the ops were probed with {plain_name(target)}, "
                f"such as {', '.join(unreached[:MOST_NAMED_OPS])}. Go on with --devcompat-resume."
            )


def gaps_in_comparison(old: Matrix, new: Matrix, diffs: Sequence[TargetDiff], ops: Sequence[str]) -> Iterator[str]:
    """`ops` are the globs that the user asked about."""
    for target in diffs:
        if target.is_paired and not target.compared:
            yield f"no cell ran both with {target.before} and with {target.after}"
    compared_ops = {op for target in diffs for op in target.compared}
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


def gaps_in_answer(selection: Selection, has_evidence: Callable[[Selection], bool]) -> Iterator[str]:
    """`--device=cpu,npu --dtype=float16,float32` asks four questions. Yields each that has no evidence, as options."""
    axes = [_alternatives(selection, name) for name in ("device", "machine", "dtype", "mode", "phase", "variant")]
    # A version belongs to one framework, so these two are not combined.
    axes.append(_alternatives(selection, "framework") + _alternatives(selection, "version"))
    for combination in itertools.product(*filter(None, axes)):
        narrowed: dict[str, Any] = {name: [value] for name, value in combination}
        if not has_evidence(replace(selection, **narrowed)):
            yield " ".join(f"--{name}={value}" for name, value in combination)


def has_ended(matrix: Matrix) -> bool:
    """Whether its run left nothing for `--devcompat-resume` to do."""
    return matrix.complete and not any(cell.reason_kind is NotRun.OUT_OF_TIME for cell in matrix.cells)


def may_succeed(baseline: Matrix, matrix: Matrix, defects: Defects) -> bool:
    """Whether a matrix may take its baseline's place unasked: it has all of that one's cells, and no other failure."""
    if matrix.problems or not matrix.complete:
        return False
    return not any(change.worse for target in diff(baseline, matrix, defects) for change in target.changes)


def _alternatives(selection: Selection, name: str) -> list[tuple[str, Any]]:
    return [(name, value) for value in getattr(selection, name)]


def _has_nothing_on_the_card(target: Target, cells: Sequence[Cell]) -> bool:
    if target.device == "cpu" or any(cell.computed_on_device for cell in cells):
        return False
    verdicts = {cell.verdict for cell in cells}
    return "fallback" in verdicts or verdicts <= {"unsupported", "not-run"}


def _unreached_ops(cells: Sequence[Cell]) -> list[str]:
    reached = {cell.op for cell in cells if cell.verdict != "not-run"}
    return sorted({cell.op for cell in cells if cell.reason_kind is NotRun.OUT_OF_TIME} - reached)
