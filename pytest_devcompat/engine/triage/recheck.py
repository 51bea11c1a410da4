"""With a baseline: runs the stored case of each finding that a cell no longer shows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from pytest_devcompat.comparison.changes import Pair
from pytest_devcompat.comparison.matching import fingerprint
from pytest_devcompat.engine.cell_records import add_finding
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.budget import OutOfTime
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.stored_case import CannotReplay, sample_of
from pytest_devcompat.engine.triage.blame import REPEATS, assign_blame
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.engine.triage.finding import work_out
from pytest_devcompat.engine.triage.replay import PASSES, SHOWS, Replay, replay
from pytest_devcompat.matrix.records import STORED_CASE, UNSTEADY_BLAMES, Cell, Finding, row_of


@dataclass(frozen=True)
class Baseline:
    cases: Path
    pair: Callable[[str], Pair | None]
    """By the ID of one of this run's targets."""


def recheck(context: ProbeContext, probe: Probe, pair: Pair, cell: Cell) -> None:
    """A stored case that still fails is a finding of the cell, like any other."""
    old = pair.old_cells.get(row_of(cell))
    for finding in pair.missing_from(old, cell) if old and cell.verdict != "not-run" else ():
        if finding.blame == "seen-once":
            continue  # its case passed at the time, too
        with contextlib.suppress(CannotReplay, OutOfTime):
            again = replay(context, probe, cell.phase, finding, pair.is_unsteady(finding))
            cell.rechecks[fingerprint(finding)] = again.runs * (again.result == PASSES)
            symptoms = [(other.verdict, other.symptom) for other in cell.findings]
            is_news = not again.history and (again.outcome.verdict, again.outcome.symptom) not in symptoms
            if again.result == SHOWS or (again.result != PASSES and is_news):
                failure = _failure(context, probe, finding, again)
                found = work_out(context, failure, [(again.sample, {again.phase: again.outcome})])
                add_finding({cell.phase: cell}, failure, replace(found, case_set=STORED_CASE))
                if failure.needs_new_worker or context.is_hazardous(again.sample):
                    context.session.stop()


def _failure(context: ProbeContext, probe: Probe, stored: Finding, again: Replay) -> Failure:
    failure = Failure(
        again.sample, again.phase, again.outcome, context.known_defect(again.sample, again.phase, again.outcome)
    )
    if again.result == SHOWS and stored.blame in UNSTEADY_BLAMES:
        failure.blame, failure.history = stored.blame, again.history
        failure.repeats = REPEATS if failure.blame == "intermittent" else 1
        failure.culprit = sample_of(probe, stored.case) if failure.blame == "victim" else None
        failure.known = next((defect for defect in context.defects if defect.id == stored.known), failure.known)
    else:
        assign_blame(context, failure, [])
    return failure
