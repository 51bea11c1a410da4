"""With a baseline: runs the stored case of each finding that a cell no longer shows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pytest_devcompat.matrix.comparing.chance import UNSTEADY_BLAMES
from pytest_devcompat.matrix.comparing.changes import Pair
from pytest_devcompat.matrix.comparing.matching import fingerprint
from pytest_devcompat.matrix.records import STORED_CASE, Cell, Finding, row_of
from pytest_devcompat.probing.bench import Bench
from pytest_devcompat.probing.budget import OutOfTime
from pytest_devcompat.probing.cell_records import add_finding
from pytest_devcompat.probing.findings.blame import REPEATS, assign_blame
from pytest_devcompat.probing.findings.finding import work_out
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.probe import Probe
from pytest_devcompat.probing.replay import PASSES, SHOWS, Replay, replay
from pytest_devcompat.probing.stored_case import CannotReplay, trial_of


@dataclass(frozen=True)
class Baseline:
    cases: Path
    pair: Callable[[str], Pair | None]
    """By the ID of one of this run's targets."""


def recheck(bench: Bench, probe: Probe, pair: Pair, cell: Cell) -> None:
    """A stored case that still fails is a finding of the cell, like any other."""
    old = pair.old_cells.get(row_of(cell))
    for finding in pair.missing_from(old, cell) if old and cell["verdict"] != "not-run" else ():
        if finding["blame"] == "seen-once":
            continue  # its case passed at the time, too
        with contextlib.suppress(CannotReplay, OutOfTime):
            again = replay(bench, probe, cell["phase"], finding, pair.is_unsteady(finding))
            cell.setdefault("rechecks", {})[fingerprint(finding)] = again.runs * (again.result == PASSES)
            symptoms = [(other["verdict"], other["symptom"]) for other in cell["findings"]]
            is_news = not again.history and (again.outcome.verdict, again.outcome.symptom) not in symptoms
            if again.result == SHOWS or (again.result != PASSES and is_news):
                suspect = _suspect(bench, probe, finding, again)
                found = work_out(bench, suspect, [(again.trial, {again.phase: again.outcome})])
                add_finding({cell["phase"]: cell}, suspect, {**found, "case_set": STORED_CASE})
                if suspect.needs_new_worker or bench.is_hazardous(again.trial):
                    bench.station.stop()


def _suspect(bench: Bench, probe: Probe, stored: Finding, again: Replay) -> Suspect:
    suspect = Suspect(
        again.trial, again.phase, again.outcome, bench.known_defect(again.trial, again.phase, again.outcome)
    )
    if again.result == SHOWS and stored["blame"] in UNSTEADY_BLAMES:
        suspect.blame, suspect.history = stored["blame"], again.history
        suspect.repeats = REPEATS if suspect.blame == "intermittent" else 1
        suspect.culprit = trial_of(probe, stored["case"]) if suspect.blame == "victim" else None
        suspect.known = next((defect for defect in bench.defects if defect.id == stored["known"]), suspect.known)
    else:
        assign_blame(bench, suspect, [])
    return suspect
