"""Makes cells of what a search has counted and found."""

from __future__ import annotations

from msgspec.structs import replace

from pytest_devcompat.comparison.matching import match
from pytest_devcompat.engine.checking.outcome import outcome_in
from pytest_devcompat.engine.checking.search import Tally
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.matrix.reasons import Note, NoteKind, NotRun, Reason
from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding
from pytest_devcompat.matrix.verdicts import worst
from pytest_devcompat.privacy import scrub


def cell_of(probe: Probe, phase: str, tally: Tally, case_set: str) -> Cell:
    """Without its findings."""
    cell = probe.not_run(phase, None)
    cell.verdict, cell.cases = "pass", tally.cases[phase]
    if not any(
        outcome_in(outcomes, phase).is_right and (phase in outcomes or t.call.invalid) for t, outcomes in tally.seen
    ):
        cell.verdict = "not-run"
        cell.set_reason(Reason(NotRun.NOT_REACHED, "no case came through to this phase"))
    cell.computed_on_device = tally.computed_on_device[phase]
    cell.set_notes(Note(note.kind, scrub(note.text)) for note in tally.notes)
    cell.case_sets = {case_set: cell.cases}
    if phase in tally.error_over_bound:
        cell.error_over_bound = float(f"{min(tally.error_over_bound[phase], 1e30):.2g}")
    return cell


def add_finding(cells: dict[str, Cell], failure: Failure, finding: Finding) -> None:
    """A forward failure that leaves no result is also the backward cell's."""
    blocked = failure.blocks_backward and failure.phase == "forward"
    for phase, cell in _cells_with(cells, failure).items():
        _append(cell, finding.for_backward() if phase != failure.phase and blocked else replace(finding))


def leave_unjudged(cells: dict[str, Cell], failure: Failure, helper: Probe) -> None:
    """For a failure that is a helper's. The cell cannot pass either, but it keeps the findings that are its own."""
    reason = scrub(f"the probe's helper {helper.op.name} fails here by itself ({failure.outcome.message})")
    for cell in _cells_with(cells, failure).values():
        if cell.findings:
            cell.set_notes([*cell.get_notes(), Note(NoteKind.OTHER, reason)])
        else:
            cell.verdict = "not-run"
            cell.set_reason(Reason(NotRun.HELPER_FAILS, reason))


def _cells_with(cells: dict[str, Cell], failure: Failure) -> dict[str, Cell]:
    is_in_all = failure.phase not in cells or (failure.blocks_backward and failure.phase == "forward")
    return cells if is_in_all else {failure.phase: cells[failure.phase]}


def add_further_cases(cell: Cell, further: Cell) -> None:
    """Adds what the same cell showed with another set of cases."""
    (case_set,) = further.case_sets
    if cell.reason_kind is NotRun.NOT_REACHED and further.verdict == "pass":
        cell.verdict = "pass"
        cell.set_reason(None)
    elif cell.verdict == "pass" and further.reason_kind is NotRun.HELPER_FAILS:
        cell.verdict, cell.reason, cell.reason_kind = "not-run", further.reason, further.reason_kind
    for finding in match(cell.findings, further.findings, {}, "").appeared:
        _append(cell, replace(finding, case_set=case_set))
    cell.cases += further.cases
    cell.computed_on_device += further.computed_on_device
    cell.case_sets = cell.case_sets | further.case_sets
    cell.set_notes([*cell.get_notes(), *further.get_notes()])
    cell.error_over_bound = max(filter(None, (cell.error_over_bound, further.error_over_bound)), default=None)


def _append(cell: Cell, finding: Finding) -> None:
    cell.findings = sorted([*cell.findings, finding], key=lambda f: VERDICTS.index(f.verdict))
    cell.set_reason(None)
    cell.verdict = worst(f.verdict for f in cell.findings)
