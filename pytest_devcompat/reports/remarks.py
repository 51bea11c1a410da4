"""The lines of the terminal summary about what is worth knowing, but does not fail the run."""

from __future__ import annotations

import statistics
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from pytest_devcompat.grouping import group_by, unique
from pytest_devcompat.matrix.naming import installation_of, joint_name, kind_of, names_of
from pytest_devcompat.matrix.query import Sighting, sightings_in
from pytest_devcompat.matrix.reasons import NoteKind, NotRun
from pytest_devcompat.matrix.records import UNKNOWN_DETECTION, USE_FLOAT32, Finding, Matrix
from pytest_devcompat.matrix.support import count_verdicts
from pytest_devcompat.reports.failures import group_failures
from pytest_devcompat.reports.wording import counted, cut, on_other_card

MOST_LIMITS = 5
SLOW_SHAPE_SECONDS = 0.25
MISSING_DTYPE = "unsupported-dtype"
"""The symptom of an op that has no kernel for a dtype."""

Names = Mapping[str, str]
"""The targets' names by ID."""


def card_limits(matrix: Matrix, not_red: Sequence[Sighting], ops_by_importance: Sequence[str]) -> Iterator[str]:
    """What a card does worse than the CPU."""
    yield from _worse_than_cpu(matrix, not_red)
    yield from _missing_dtypes(matrix, ops_by_importance)


def remarks_on_run(matrix: Matrix, width: int) -> Iterator[str]:
    names = names_of(matrix.targets)
    yield from _slow_shapes(matrix, names)
    yield from _unseen_fallbacks(matrix)
    yield from _verdict_counts(matrix, names)
    yield from _out_of_time(matrix)
    yield from _amp_without_effect(matrix, names)
    yield from _failing_helpers(matrix, width)
    yield from _known_defects(matrix, names, width)


def _worse_than_cpu(matrix: Matrix, not_red: Sequence[Sighting]) -> Iterator[str]:
    own_limits = [(cell, finding) for cell, finding in not_red if _is_the_cards_own(finding)]
    failures = group_failures(matrix, own_limits, by_phase=False)
    for failure in failures[:MOST_LIMITS]:
        cell = failure.cell
        finding = failure.finding
        device = cell.ran_on or matrix.targets[cell.target].device
        details = ", ".join(failure.dtypes)
        if finding.other_card:
            details += f"; {on_other_card(finding.other_card)}"
        yield f"{device} {finding.verdict}: {cell.op} ({details}): {finding.message}"
    others = [f"{failure.cell.op} ({failure.finding.verdict})" for failure in failures[MOST_LIMITS:]]
    if others:
        yield f"and likewise: {', '.join(others)}"


def _is_the_cards_own(finding: Finding) -> bool:
    """A missing dtype is left out, since `_missing_dtypes` lists those in a shorter form."""
    differs_from_cpu = bool(finding.on_cpu) and finding.on_cpu != "same"
    return differs_from_cpu and not finding.known and finding.symptom != MISSING_DTYPE


def _missing_dtypes(matrix: Matrix, ops_by_importance: Sequence[str]) -> Iterator[str]:
    """The ops that a card computes in no variant of a dtype."""
    working = {(cell.target, cell.dtype, cell.op) for cell in matrix.cells if cell.computed_on_device}
    refusals: dict[tuple[str, str], list[Sighting]] = {}
    for cell, finding in sightings_in(matrix.cells):
        is_refused_by_a_card = bool(finding.on_cpu) and finding.symptom == MISSING_DTYPE
        if is_refused_by_a_card and (cell.target, cell.dtype, cell.op) not in working:
            refusals.setdefault((cell.target, cell.dtype), []).append((cell, finding))

    names = names_of(matrix.targets)
    for (target, dtype), sightings in list(refusals.items())[:MOST_LIMITS]:
        ops = {cell.op for cell, _ in sightings}
        fine_in_float32 = {cell.op for cell, finding in sightings if USE_FLOAT32 in finding.workarounds}
        advice = " (float32 was tried, and works)" if fine_in_float32 == ops else ""
        listed_ops = ", ".join(sorted(ops, key=ops_by_importance.index))
        yield f"{names[target]} has no {dtype} kernel{advice} for: {listed_ops}"


def _slow_shapes(matrix: Matrix, names: Names) -> Iterator[str]:
    """Some cards compile a kernel for each new shape, which makes a model with varying shapes slow."""
    remarks = {}
    for target_id, target in matrix.targets.items():
        timings = [timing for timing in matrix.timings if timing.target == target_id and timing.mode == "eager"]
        shape_seconds = [timing.new_shape for timing in timings if timing.new_shape]
        if target.device == "cpu" or not shape_seconds:
            continue
        typical = statistics.median(shape_seconds)
        if typical >= SLOW_SHAPE_SECONDS:
            slowest = max(timings, key=lambda timing: timing.first_call)
            remarks[target_id] = (
                f"a new shape typically costs {typical:.1f} s, "
                f"and a first call up to {slowest.first_call:.1f} s ({slowest.op})"
            )
    yield from _lines_by_device(matrix, names, remarks)


def _unseen_fallbacks(matrix: Matrix) -> Iterator[str]:
    """One line for each framework and kind of device, however many cards there are."""
    modes_by_place = {}
    for target in matrix.targets.values():
        modes = [mode for mode, how in target.fallback_detection.items() if how.startswith(UNKNOWN_DETECTION)]
        if modes:
            modes_by_place[f"{target.framework} on {kind_of(target)}"] = modes
    for place, modes in modes_by_place.items():
        yield f"{place} gives no way to see a CPU fallback in {' or '.join(modes)} mode"


def _verdict_counts(matrix: Matrix, names: Names) -> Iterator[str]:
    cells_by_target = group_by(matrix.cells, lambda cell: cell.target)
    remarks = {}
    for target_id in matrix.targets:
        counts = count_verdicts(cells_by_target.get(target_id, []))
        in_words = ", ".join(f"{number} {verdict}" for verdict, number in counts.items())
        remarks[target_id] = in_words or "no cell"
    yield from _lines_by_device(matrix, names, remarks)


def _lines_by_device(matrix: Matrix, names: Names, remarks: Mapping[str, str]) -> Iterator[str]:
    """`remarks` are by target. The devices of one installation share a line if their remarks are equal."""

    def line_of(target_id: str) -> tuple[object, str]:
        return installation_of(target_id, matrix.targets[target_id]), remarks[target_id]

    for (_, remark), target_ids in group_by(remarks, line_of).items():
        yield f"{joint_name(target_ids, matrix.targets, names)}: {remark}"


def _out_of_time(matrix: Matrix) -> Iterator[str]:
    not_run = [cell for cell in matrix.cells if cell.reason_kind is NotRun.OUT_OF_TIME]
    cut_short = [cell for cell in matrix.cells if cell.has_note(NoteKind.OUT_OF_TIME)]
    if not_run or cut_short:
        effect = f"left {len(not_run)} cells not run and cut {len(cut_short)} short"
        yield f"the time budget {effect}; see --devcompat-budget"


def _amp_without_effect(matrix: Matrix, names: Names) -> Iterator[str]:
    for target_id in unique(cell.target for cell in matrix.cells if cell.reason_kind is NotRun.NO_EFFECT):
        yield f"mixed precision had no effect with {names[target_id]}, so its amp cells were not run"


def _failing_helpers(matrix: Matrix, width: int) -> Iterator[str]:
    ops = unique(cell.op for cell in matrix.cells if cell.reason_kind is NotRun.HELPER_FAILS)
    if ops:
        yield cut(f"some cells were not judged, since an op that their probes call fails: {', '.join(ops)}", 2 * width)


def _known_defects(matrix: Matrix, names: Names, width: int) -> Iterator[str]:
    shown = unique(finding.known for _, finding in sightings_in(matrix.cells) if finding.known)
    if shown:
        line = f"{counted(len(shown), 'known framework defect')}: {', '.join(shown)}"
        yield textwrap.shorten(line, 2 * width, placeholder=" ...", break_on_hyphens=False)
    for target_id, stale in matrix.stale_known_defects.items():
        yield f"{names.get(target_id, target_id)} no longer shows: {', '.join(stale)}"
