"""With a baseline: runs the stored case of each finding that a cell no longer shows, before it is called fixed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import msgspec

from pytest_devcompat.comparison.changes import Pair
from pytest_devcompat.comparison.matching import fingerprint
from pytest_devcompat.engine.catalogue_cases import cases_of
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.planning.budget import OutOfTime
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.stored_case import CannotReplay
from pytest_devcompat.engine.triage.blame import assign_blame
from pytest_devcompat.engine.triage.failure import Blame, Failure, FailureGroup
from pytest_devcompat.engine.triage.replay import Replay, replay
from pytest_devcompat.engine.triage.triage import triage
from pytest_devcompat.matrix.records import STORED_CASE, UNSTEADY_BLAMES, Cell, Finding, row_of


@dataclass(frozen=True)
class Recheck:
    fingerprint: str
    """Names the baseline's finding."""
    passes: int
    """How often its stored case passed, or 0 if that case failed."""
    finding: Finding | None = None
    """What the stored case shows today, if the cell does not have that yet."""


def recheck(context: ProbeContext, probe: Probe, pair: Pair, cell: Cell) -> Iterator[Recheck]:
    old = pair.old_cells.get(row_of(cell))
    if not old or not cell.was_run:
        return
    for stored in list(pair.missing_from(old, cell)):
        if stored.blame == Blame.SEEN_ONCE.value:
            continue  # Its case passed at the time, too.
        try:
            yield _recheck(context, probe, cell, stored, pair.is_unsteady(stored))
        except (CannotReplay, OutOfTime):
            continue


def _recheck(context: ProbeContext, probe: Probe, cell: Cell, stored: Finding, is_unsteady: bool) -> Recheck:
    again = replay(context, probe, cell.phase, stored, is_unsteady)
    if again.result == "passes":
        return Recheck(fingerprint(stored), again.runs)
    if again.result == "differs" and not _is_news(again, cell):
        return Recheck(fingerprint(stored), 0)
    group = FailureGroup(_failure(context, probe, stored, again))
    finding = triage(context, group, [(again.sample, {again.phase: again.outcome})])
    return Recheck(fingerprint(stored), 0, msgspec.structs.replace(finding, case_set=STORED_CASE))


def _is_news(again: Replay, cell: Cell) -> bool:
    if again.history:
        return False
    symptoms = [(finding.verdict, finding.symptom) for finding in cell.findings]
    return (again.outcome.verdict, again.outcome.symptom) not in symptoms


def _failure(context: ProbeContext, probe: Probe, stored: Finding, again: Replay) -> Failure:
    listed = context.defects.matching(again.sample, again.phase, again.outcome)
    failure = Failure.first_seen(again.sample, again.phase, again.outcome, listed)
    if again.result != "shows" or stored.blame not in UNSTEADY_BLAMES:
        return assign_blame(context, failure, [])
    # It has come back in the circumstances that the baseline describes, so those are kept.
    blame = Blame(stored.blame)
    culprit = cases_of(probe).stored_sample(context, probe, stored) if blame is Blame.VICTIM else None
    known = context.defects.with_id(stored.known) or listed
    return replace(failure, blame=blame, history=again.history, culprit=culprit, known=known)
