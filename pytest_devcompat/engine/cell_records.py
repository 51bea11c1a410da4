"""Makes cells of what a search has counted and found."""

from __future__ import annotations

from pytest_devcompat.comparison.matching import match
from pytest_devcompat.engine.checking.outcome import outcome_in
from pytest_devcompat.engine.checking.search import Tally
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.matrix.records import HELPER_FAILS, INHERITED, NOT_REACHED, Cell, Finding, has_failing_helper
from pytest_devcompat.matrix.verdicts import VERDICTS, worst
from pytest_devcompat.privacy import scrub


def cell_of(probe: Probe, phase: str, tally: Tally, case_set: str) -> Cell:
    """Without its findings."""
    cell = probe.not_run(phase, None)
    cell["verdict"], cell["cases"] = "pass", tally.cases[phase]
    if not any(
        outcome_in(outcomes, phase).is_right and (phase in outcomes or t.call.invalid) for t, outcomes in tally.seen
    ):
        cell["verdict"], cell["reason"] = "not-run", NOT_REACHED
    cell["computed_on_device"] = tally.computed_on_device[phase]
    cell["notes"] = [scrub(note) for note in tally.notes]
    cell["case_sets"] = {case_set: cell["cases"]}
    if phase in tally.error_over_bound:
        cell["error_over_bound"] = float(f"{min(tally.error_over_bound[phase], 1e30):.2g}")
    return cell


def add_finding(cells: dict[str, Cell], failure: Failure, finding: Finding) -> None:
    """A forward failure that leaves no result is also the backward cell's."""
    blocked = failure.blocks_backward and failure.phase == "forward"
    for phase, cell in _cells_with(cells, failure).items():
        own = finding.copy()
        if phase != failure.phase and blocked:
            own["message"] = INHERITED + finding["message"]
        _append(cell, own)


def leave_unjudged(cells: dict[str, Cell], failure: Failure, helper: Probe) -> None:
    """For a failure that is a helper's. The cell cannot pass either, but it keeps the findings that are its own."""
    reason = scrub(f"{HELPER_FAILS}{helper.op.name} fails here by itself ({failure.outcome.message})")
    for cell in _cells_with(cells, failure).values():
        if cell["findings"]:
            cell["notes"] = [*cell["notes"], reason]
        else:
            cell["verdict"], cell["reason"] = "not-run", reason


def _cells_with(cells: dict[str, Cell], failure: Failure) -> dict[str, Cell]:
    is_in_all = failure.phase not in cells or (failure.blocks_backward and failure.phase == "forward")
    return cells if is_in_all else {failure.phase: cells[failure.phase]}


def add_further_cases(cell: Cell, further: Cell) -> None:
    """Adds what the same cell showed with another set of cases."""
    (case_set,) = further["case_sets"]
    if cell["reason"] == NOT_REACHED and further["verdict"] == "pass":
        cell["verdict"], cell["reason"] = "pass", None
    elif cell["verdict"] == "pass" and has_failing_helper(further):
        cell["verdict"], cell["reason"] = "not-run", further["reason"]
    for finding in match(cell["findings"], further["findings"], {}, "").appeared:
        _append(cell, {**finding, "case_set": case_set})
    cell["cases"] += further["cases"]
    cell["computed_on_device"] += further["computed_on_device"]
    cell["case_sets"] = cell["case_sets"] | further["case_sets"]
    cell["notes"] = list(dict.fromkeys([*cell["notes"], *further["notes"]]))
    cell["error_over_bound"] = max(filter(None, (cell["error_over_bound"], further["error_over_bound"])), default=None)


def _append(cell: Cell, finding: Finding) -> None:
    cell["findings"] = sorted([*cell["findings"], finding], key=lambda f: VERDICTS.index(f["verdict"]))
    cell["reason"] = None
    cell["verdict"] = worst(f["verdict"] for f in cell["findings"])
