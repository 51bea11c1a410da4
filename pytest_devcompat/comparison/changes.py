"""What changed in a cell between two targets. Only like is compared with like.

The earlier target forgives a failure only if it holds that same failure. `_judged` applies this rule, for `diff`, a
run with a baseline, the nightly run and the history of releases alike.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from pytest_devcompat.comparison.chance import Defects, defect_of, is_erratic, is_unsteady
from pytest_devcompat.comparison.matching import OUT_OF_BOUNDS, fingerprint, match, wording
from pytest_devcompat.matrix.reasons import NoteKind, NotRun
from pytest_devcompat.matrix.records import UNSTEADY_BLAMES, VERDICTS, Cell, Finding, Row, Target
from pytest_devcompat.matrix.verdicts import is_red

KINDS = ("regression", "lost", "changed", "new", "fixed", "unconfirmed")
"""`unconfirmed` is a difference that may be chance, and counts as no change."""
ABSENT = "absent"
FEWEST_FOR_SPREAD = 3
"""A finding has spread if it costs this many more cases, and twice as many as before."""

_FAILURES = VERDICTS[: VERDICTS.index("unsupported") + 1]
_OUTLINE = operator.attrgetter("verdict", "symptom", "known", "cases")
_BY_CHANCE = "it comes and goes by chance"


class Change(NamedTuple):
    kind: str
    worse: bool
    cell: Cell
    """The later one, if there is one."""
    before: str
    after: str
    finding: Finding | None = None
    note: str = ""
    is_news: bool = False
    """The later cell has this finding, and the earlier target does not hold it."""


class Pair:
    """An earlier target, and a later one."""

    def __init__(self, old: Target, new: Target, old_cells: Mapping[Row, Cell], defects: Defects) -> None:
        self.old, self.new, self.old_cells, self._defects = old, new, old_cells, defects

    def changes(self, old: Cell | None, new: Cell | None) -> list[Change]:
        if not old or old.verdict == "not-run":
            return [_judged(self._first_seen(old, new, finding)) for finding in new.findings] if new else []
        if not new or new.verdict == "not-run":
            return [self._lost(old, new)]
        before, after = old.findings, new.findings
        is_same = len(before) == len(after) and all(map(_is_plainly_the_same, before, after))
        return [] if is_same else list(map(_judged, self._between(old, new)))

    def missing_from(self, old: Cell, new: Cell) -> list[Finding]:
        """The findings whose stored cases have to be run again."""
        return match(old.findings, new.findings, self._defects, self.old.version).gone

    def is_unsteady(self, finding: Finding) -> bool:
        return is_unsteady(finding, self._defects)

    def _first_seen(self, old: Cell | None, new: Cell, finding: Finding) -> Change:
        before = old.verdict if old else ABSENT
        if old and old.reason_kind is NotRun.NOT_REACHED and self._was_unsteady(old):
            kind, note = "unconfirmed", "chance kept the cell from running before"
        else:
            kind, note = "new", "the cell was not run before"
        is_news = not self._came_and_went_before(new, finding)
        return Change(kind, False, new, before, finding.verdict, finding, note, is_news)

    def _lost(self, old: Cell, new: Cell | None) -> Change:
        if not new:
            return Change("lost", True, old, old.verdict, ABSENT, None, "the cell is missing")
        by_chance = new.reason_kind is NotRun.NOT_REACHED and self._was_unsteady(old)
        # A failure that turns out to be a helper's told nothing about this op.
        was_misplaced = new.reason_kind is NotRun.HELPER_FAILS and old.verdict != "pass"
        kind = "unconfirmed" if by_chance or was_misplaced else "lost"
        return Change(kind, kind == "lost", new, old.verdict, "not-run", None, new.reason or "")

    def _between(self, old: Cell, new: Cell) -> Iterator[Change]:
        pairs, gone, appeared = match(old.findings, new.findings, self._defects, self.old.version)
        hidden = any(finding.verdict in _FAILURES for finding in appeared)
        for before, after in pairs:
            if change := self._altered(old, new, before, after):
                yield change
        for after in appeared:
            replaced = next((f for f in gone if self._may_replace(f, after, new)), None)
            if replaced:
                gone.remove(replaced)
                worse = _is_worse(replaced, after) or _has_spread(old, new, replaced, after)
                verdicts = replaced.verdict, after.verdict
                yield Change("changed", worse, new, *verdicts, after, "it fails otherwise", is_news=True)
            else:
                kind, note = self._appearance(old, new, after)
                before_it = old.verdict if _is_worse(old, after) else "pass"
                is_news = not self._came_and_went_before(new, after)
                yield Change(kind, kind == "regression", new, before_it, after.verdict, after, note, is_news)
        for before in gone:
            kind, note = self._disappearance(old, new, before, hidden)
            yield Change(kind, False, new, before.verdict, "pass" if kind == "fixed" else new.verdict, before, note)

    def _altered(self, old: Cell, new: Cell, before: Finding, after: Finding) -> Change | None:
        verdicts = before.verdict, after.verdict
        if after.verdict == "error" and not after.known and wording(before) != wording(after):
            return Change("changed", False, new, *verdicts, after, "the error is another", is_news=True)
        if self._has_outlived_its_defect(before, after):
            return Change("changed", False, new, *verdicts, after, "it is no longer the known defect", is_news=True)
        is_steady_now = not self.is_unsteady(after) and set(verdicts) != OUT_OF_BOUNDS
        if is_steady_now and _has_spread(old, new, before, after):
            return Change("changed", True, new, *verdicts, after, "it fails in many more of the same cases")
        if before.verdict == after.verdict:
            return None
        if self.is_unsteady(before) or not is_steady_now:
            return Change("unconfirmed", False, new, *verdicts, after, _BY_CHANCE)
        worse = _is_worse(before, after) and _ran_cases_of(old, after, new)
        return Change("changed", worse, new, *verdicts, after, "it fails otherwise")

    def _may_replace(self, before: Finding, after: Finding, new: Cell) -> bool:
        """Whether the cases of one may now show the other."""
        defect = defect_of(after, self._defects)
        if self.is_unsteady(before) or self.is_unsteady(after) or (defect and not defect.affects(self.old.version)):
            return False
        return not new.rechecks.get(fingerprint(before))

    def _appearance(self, old: Cell, new: Cell, finding: Finding) -> tuple[str, str]:
        # What invalid input does once it is let in is chance. Whether it is let in is not.
        was_refused = not old.findings and old.has_note(NoteKind.REFUSED) and self.old.version != self.new.version
        if self.is_unsteady(finding) and not (was_refused and finding.blame not in UNSTEADY_BLAMES):
            if self._came_and_went_before(new, finding):
                return "unconfirmed", _BY_CHANCE
            if finding.blame == "seen-once":
                return "new", "it was seen once, and its case passes when it is run again"
        if _ran_cases_of(old, finding, new):
            return "regression", ""
        if any(map(self.is_unsteady, old.findings)) and _case_set(finding, new) in old.case_sets:
            return "unconfirmed", "chance ended the cell early before"
        return "new", "its case was not tried before"

    def _disappearance(self, old: Cell, new: Cell, finding: Finding, hidden: bool) -> tuple[str, str]:
        defect, runs = defect_of(finding, self._defects), new.rechecks.get(fingerprint(finding))
        still_listed = defect is not None and is_erratic(defect) and defect.affects(self.new.version)
        # The state of memory can hide such a defect from any number of runs.
        elusive = still_listed and (self.old.version == self.new.version or bool(defect and defect.intermittent))
        if finding.blame == "seen-once" or elusive:
            return "unconfirmed", _BY_CHANCE
        if runs:
            return "fixed", f"its stored case passed {runs} times"
        if runs == 0:
            return "unconfirmed", "its stored case still does not pass"
        if still_listed or finding.blame in UNSTEADY_BLAMES:
            return "unconfirmed", f"{_BY_CHANCE}, and its stored case was not run again"
        if hidden or not _ran_cases_of(new, finding, old):
            return "unconfirmed", "its stored case was not run again"
        return "fixed", "the cases that showed it now pass"

    def _came_and_went_before(self, cell: Cell, finding: Finding) -> bool:
        """Whether it shows by chance, and the earlier target had it too: in this cell, or in another of its API."""
        if not self.is_unsteady(finding):
            return False
        defect = defect_of(finding, self._defects)
        return defect.affects(self.old.version) if defect else _sign(cell, finding) in self._unsteady_signs

    def _has_outlived_its_defect(self, before: Finding, after: Finding) -> bool:
        """Whether a known defect has given way to another fault with its symptom."""
        defect = defect_of(before, self._defects)
        if not defect or after.known:
            return False
        # With the list turned off, the defect itself has no ID.
        fits = defect.explains(after.verdict, after.message) and defect.may_cover(after.case)
        return not (fits and defect.affects(self.new.version))

    def _was_unsteady(self, cell: Cell) -> bool:
        return any(api == cell.api for api, *_ in self._unsteady_signs)

    @cached_property
    def _unsteady_signs(self) -> set[tuple[str, ...]]:
        """Such a fault shows in one cell of an API today, and in another tomorrow."""
        findings = ((cell, finding) for cell in self.old_cells.values() for finding in cell.findings)
        return {_sign(cell, finding) for cell, finding in findings if self.is_unsteady(finding)}


def _judged(change: Change) -> Change:
    """A failure that the earlier target does not hold counts as it would with nothing to compare."""
    if not (change.is_news and change.finding and is_red(change.cell, change.finding)):
        return change
    return change._replace(kind="new" if change.kind == "unconfirmed" else change.kind, worse=True)


def _is_plainly_the_same(before: Finding, after: Finding) -> bool:
    """Spares most cells the matching. An error is compared by its wording too."""
    return before.verdict != "error" and _OUTLINE(before) == _OUTLINE(after)


def _sign(cell: Cell, finding: Finding) -> tuple[str, ...]:
    words = wording(finding) if finding.verdict == "error" else ""
    return cell.api, finding.verdict, finding.symptom, words


def _case_set(finding: Finding, cell: Cell) -> str:
    return finding.case_set or next(iter(cell.case_sets), "")


def _ran_cases_of(cell: Cell, finding: Finding, its_cell: Cell) -> bool:
    """Whether the cell has run all the cases among which another cell met the finding."""
    case_set = _case_set(finding, its_cell)
    return cell.case_sets.get(case_set, -1) >= its_cell.case_sets.get(case_set, 0)


def _is_worse(before: Finding | Cell, after: Finding) -> bool:
    return VERDICTS.index(after.verdict) < VERDICTS.index(before.verdict)


def _has_spread(old: Cell, new: Cell, before: Finding, after: Finding) -> bool:
    """Rounding decides how many cases are imprecise, so only failures count."""
    more = after.cases - before.cases
    if more < max(FEWEST_FOR_SPREAD, before.cases) or after.verdict not in _FAILURES:
        return False
    return _case_set(before, old) == _case_set(after, new) and _ran_cases_of(old, after, new)
