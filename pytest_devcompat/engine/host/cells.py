"""Fills the cells of one probe with what its search has counted and its triage has found."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from pytest_devcompat.comparison.matching import match
from pytest_devcompat.engine.checking.tally import Tally
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.engine.triage.recheck import Recheck
from pytest_devcompat.matrix.reasons import Note, NoteKind, NotRun, Reason
from pytest_devcompat.matrix.records import Cell, Finding
from pytest_devcompat.matrix.verdicts import rank
from pytest_devcompat.privacy import scrub

LARGEST_RECORDED_ERROR = 1e30
"""JSON has no infinity."""
_NOT_REACHED = Reason(NotRun.NOT_REACHED, "no case came through to this phase")
_NO_CASE = Reason(NotRun.NO_CASE, "none of the op's cases can be called in this way")
_WITHOUT_CASES = (NotRun.NOT_REACHED, NotRun.NO_CASE, NotRun.PLAIN_CALL_FAILS)


class ProbeCells:
    def __init__(self, probe: Probe, by_phase: dict[str, Cell]) -> None:
        self.probe = probe
        self._by_phase = by_phase

    @classmethod
    def empty(cls, probe: Probe) -> ProbeCells:
        return cls(probe, {phase: probe.empty_cell(phase) for phase in probe.phases})

    @classmethod
    def from_tally(cls, probe: Probe, tally: Tally, case_set: str) -> ProbeCells:
        """The cells without their findings."""
        cells = cls.empty(probe)
        for cell in cells:
            if tally.has_right_case_in(cell.phase):
                cell.verdict = "pass"
            else:
                cell.set_reason(tally.obstacle or (_NOT_REACHED if tally.seen else _NO_CASE))
            cell.cases = tally.cases[cell.phase]
            cell.case_sets = {case_set: cell.cases}
            cell.computed_on_device = tally.computed_on_device[cell.phase]
            cell.set_notes(Note(note.kind, scrub(note.text)) for note in tally.notes)
            if cell.phase in tally.error_over_bound:
                error = min(tally.error_over_bound[cell.phase], LARGEST_RECORDED_ERROR)
                cell.error_over_bound = float(f"{error:.2g}")
        return cells

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._by_phase.values())

    def add_finding(self, failure: Failure, finding: Finding) -> None:
        for cell in self._cells_with(failure):
            if cell.phase == "backward" and _is_inherited(failure):
                append_finding(cell, finding.for_backward())
            else:
                append_finding(cell, replace(finding))

    def leave_unjudged(self, failure: Failure, helper: str) -> None:
        """For a failure that is a helper's. The cell cannot pass either, but it keeps the findings that are its own."""
        text = scrub(f"the probe's helper {helper} fails here by itself ({failure.outcome.message})")
        for cell in self._cells_with(failure):
            if cell.findings:
                cell.set_notes([*cell.get_notes(), Note(NoteKind.OTHER, text)])
            else:
                cell.verdict = "not-run"
                cell.set_reason(Reason(NotRun.HELPER_FAILS, text))

    def add_further_cases(self, further_cells: ProbeCells) -> None:
        """Adds what the same probe has shown with another set of cases."""
        for cell, further in zip(self, further_cells, strict=True):
            _add_further_cases(cell, further)

    def add_recheck(self, cell: Cell, recheck: Recheck) -> None:
        cell.rechecks[recheck.fingerprint] = recheck.passes
        if recheck.finding:
            append_finding(cell, recheck.finding)

    def _cells_with(self, failure: Failure) -> list[Cell]:
        if failure.phase in self._by_phase and not _is_inherited(failure):
            return [self._by_phase[failure.phase]]
        return list(self)


def append_finding(cell: Cell, finding: Finding) -> None:
    """Keeps the worst finding first, and the cell's verdict in step with it."""
    cell.findings = sorted([*cell.findings, finding], key=lambda each: rank(each.verdict))
    cell.verdict = cell.findings[0].verdict
    cell.set_reason(None)


def new_findings(cell: Cell, other: Cell) -> list[Finding]:
    """The findings of the other cell that the first one lacks."""
    return list(match(cell.findings, other.findings, {}, "").appeared)


def _is_inherited(failure: Failure) -> bool:
    """A forward failure that leaves no result is also a failure of the backward cell."""
    return failure.blocks_backward and failure.phase == "forward"


def _add_further_cases(cell: Cell, further: Cell) -> None:
    if cell.reason_kind in _WITHOUT_CASES and further.verdict == "pass":
        cell.verdict = "pass"
        cell.set_reason(None)
    elif cell.verdict == "pass" and further.reason_kind is NotRun.HELPER_FAILS:
        cell.verdict = "not-run"
        cell.set_reason(Reason(NotRun.HELPER_FAILS, further.reason or ""))
    (case_set,) = further.case_sets
    for finding in new_findings(cell, further):
        append_finding(cell, replace(finding, case_set=case_set))
    cell.cases += further.cases
    cell.computed_on_device += further.computed_on_device
    cell.case_sets = cell.case_sets | further.case_sets
    cell.set_notes([*cell.get_notes(), *further.get_notes()])
    if further.error_over_bound:
        cell.error_over_bound = max(further.error_over_bound, cell.error_over_bound or 0)
