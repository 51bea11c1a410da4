"""Names the evidence that a run or an answer lacks. A question with no evidence is never answered with status 0.

`comparison/evidence.py` does the same for a comparison of two matrices.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_devcompat.matrix.naming import plain_name
from pytest_devcompat.matrix.query import Selection
from pytest_devcompat.matrix.reasons import NotRun
from pytest_devcompat.matrix.records import Cell, Matrix, Target, rows_by_target

MOST_NAMED_OPS = 5

_Option = tuple[str, Any]
"""The name of a field of a selection, and one of its values."""


def gaps_in_run(matrix: Matrix, chose_budget: bool) -> Iterator[str]:
    """`chose_budget` says that the user set the time budget, and so asked only for what fits into it."""
    if not any(cell.cases for cell in matrix.cells):
        # A problem already makes the run red, and explains it better.
        if not matrix.problems:
            reason = f" ({matrix.cells[0].reason})" if matrix.cells else ""
            yield f"nothing was probed{reason}. Widen the selection of cells."
        return
    for target_id, rows in rows_by_target(matrix).items():
        cells = list(rows.values())
        is_explained_by_a_problem = bool(matrix.problems) and not any(cell.was_run for cell in cells)
        if cells and not is_explained_by_a_problem:
            yield from _gaps_in_target(matrix.targets[target_id], cells, chose_budget)


def gaps_in_answer(selection: Selection, has_evidence: Callable[[Selection], bool]) -> Iterator[str]:
    """Yields each part of a question that has no evidence, written as options.

    For example, `--device=cpu,npu --dtype=float16,float32` has four parts.
    """
    axes = [_options(selection, name) for name in ("device", "machine", "dtype", "mode", "phase", "variant")]
    # A version belongs to one framework, so these two are not combined with each other.
    axes.append(_options(selection, "framework") + _options(selection, "version"))
    given_axes = [axis for axis in axes if axis]
    for combination in itertools.product(*given_axes):
        narrowed: dict[str, Any] = {name: [value] for name, value in combination}
        if not has_evidence(replace(selection, **narrowed)):
            yield " ".join(f"--{name}={value}" for name, value in combination)


def has_ended(matrix: Matrix) -> bool:
    """True if its run left nothing for `--devcompat-resume` to do."""
    return matrix.complete and not _ops_out_of_time(matrix.cells)


def _gaps_in_target(target: Target, cells: Sequence[Cell], chose_budget: bool) -> Iterator[str]:
    probed_ops = {cell.op for cell in cells if cell.was_run}
    unreached_ops = sorted(_ops_out_of_time(cells) - probed_ops)
    if _has_nothing_on_the_card(target, cells):
        yield (
            f"nothing ran on {target.device} itself with {target.framework}: each cell was refused, not "
            "run, or computed on the CPU. Check that the device's kernels are installed, or select more cells."
        )
    elif unreached_ops and not probed_ops:
        yield f"the time budget ended before anything ran with {plain_name(target)}. Raise --devcompat-budget."
    elif unreached_ops and not chose_budget:
        yield (
            f"the time budget ended before {len(unreached_ops)} of the ops were probed with {plain_name(target)}, "
            f"such as {', '.join(unreached_ops[:MOST_NAMED_OPS])}. Go on with --devcompat-resume."
        )


def _options(selection: Selection, name: str) -> list[_Option]:
    return [(name, value) for value in getattr(selection, name)]


def _has_nothing_on_the_card(target: Target, cells: Sequence[Cell]) -> bool:
    if target.device == "cpu" or any(cell.computed_on_device for cell in cells):
        return False
    if any(cell.reason_kind is NotRun.DEVICE_DOWN for cell in cells):
        return False  # The run has that problem already, with its true cause.
    verdicts = {cell.verdict for cell in cells}
    return "fallback" in verdicts or verdicts <= {"unsupported", "not-run"}


def _ops_out_of_time(cells: Sequence[Cell]) -> set[str]:
    return {cell.op for cell in cells if cell.reason_kind is NotRun.OUT_OF_TIME}
