"""Tells, from a matrix, what stands between a script's calls and each target."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pytest_devcompat.backends import registry
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.reasons import NoteKind, NotRun
from pytest_devcompat.matrix.records import Cell, Finding, Matrix, Row, Target, rows_by_target
from pytest_devcompat.model_check.attributes import facts_of
from pytest_devcompat.model_check.needs import Need, Needs
from pytest_devcompat.model_check.plan import Reduced, full_size_key, reduced
from pytest_devcompat.ops import catalogue

BLOCKER, LIKELY, FALLBACK, CAUTION, UNKNOWN, NOT_COVERED = KINDS = (
    *("blocker", "possible blocker", "fallback", "caution", "unknown", "not covered"),
)
"""Worst first. `unknown` is a call that the catalogue has and this matrix has not probed."""
_REFUSALS = ("crash", "timeout", "error", "unsupported")


@dataclass
class Item:
    """Something to tell, and the calls that it concerns."""

    kind: str
    op: str
    note: str = ""
    cell: Cell | None = None
    finding: Finding | None = None
    needs: list[Need] = field(default_factory=list)

    @property
    def key(self) -> tuple[object, ...]:
        cell, finding = self.cell, self.finding
        what = (cell.phase, finding.verdict, finding.symptom, finding.condition) if cell and finding else ()
        return self.kind, self.op, self.note, *what


@dataclass
class Answer:
    target: str
    name: str
    items: list[Item]
    passed: list[Need]
    """Checked in each phase that the script needs, with nothing found."""

    def of_kind(self, *kinds: str) -> list[Item]:
        return [item for item in self.items if item.kind in kinds]

    @property
    def has_evidence(self) -> bool:
        return bool(self.passed or self.of_kind(BLOCKER, LIKELY, FALLBACK, CAUTION))

    def is_whole(self, needs: Needs) -> bool:
        """Whether "no blocker" would be an answer, and not just a lack of one."""
        return needs.complete and self.has_evidence and not self.of_kind(UNKNOWN)


def answers(needs: Needs, matrix: Matrix, targets: Mapping[str, Target]) -> list[Answer]:
    rows, names, found = rows_by_target(matrix), names_of(matrix.targets), []
    for target_id in (name for name in names if name in targets and targets[name].framework == needs.framework):
        judge, grouped, passed = _Judge(needs, targets[target_id], rows[target_id]), {}, []  # type: ignore[var-annotated]
        for need in needs.calls:
            items = list(judge.items(need))
            passed += [need] * (not items)
            for item in {item.key: item for item in items}.values():
                grouped.setdefault(item.key, item).needs.append(need)
        ordered = sorted(grouped.values(), key=lambda item: KINDS.index(item.kind))
        found.append(Answer(target_id, names[target_id], ordered, passed))
    return found


def coverage(needs: Needs) -> tuple[int, int]:
    """How many of the distinct ops the catalogue has, and how many there are. An op that it lacks counts by its API."""
    ops = {need.op or need.api for need in needs.calls}
    return len(ops & catalogue.OPS.keys()), len(ops)


class _Judge:
    def __init__(self, needs: Needs, target: Target, rows: Mapping[Row, Cell]) -> None:
        self._rows, self._backend = rows, registry.load(needs.framework)
        self._defects = {defect.id: defect for defect in self._backend.known_defects}
        self._same_release = target.version == needs.version
        self._traced_here = self._same_release and target.device == "cpu"

    def items(self, need: Need) -> Iterator[Item]:
        op = full_size_key(need)[0]
        whole = [cell for phase in need.phases if (cell := self._rows.get((*full_size_key(need), phase)))]
        small = [(one, self._cells(need, one)) for one in reduced(self._backend, need)]
        explained: dict[tuple[str, bool], list[Finding]] = defaultdict(list)
        for one, cells in small:
            for cell, finding in _findings(cells):
                if kind := self._kind(need, one, cell, finding, whole):
                    yield Item(kind[0], op, kind[1], cell, finding)
                    if kind[0] != CAUTION:
                        explained[cell.phase, finding.verdict == "fallback"].append(finding)
        # The reference's finding has a condition and a small script, so it speaks for both.
        for cell, finding in _findings(whole):
            if not explained[cell.phase, finding.verdict == "fallback"]:
                yield Item(_kind_at_full_size(finding), op, "at the script's own size", cell, finding)
        yield from self._gaps(need, op, whole, small)

    def _cells(self, need: Need, one: Reduced) -> list[Cell]:
        """Those made for this need; else, in a general matrix, those of the variant that it lies in."""
        for variant in filter(None, (one.fit.variant, one.fit.like)):
            keys = [(one.op.name, one.cell_variant(variant), one.dtype, one.mode, p) for p in ("forward", "backward")]
            cells = [self._rows[key] for key in keys if key in self._rows]
            if cells := [cell for cell in cells if cell.phase in need.phases or len(cells) == 1]:
                return cells
        return []

    def _kind(
        self, need: Need, one: Reduced, cell: Cell, finding: Finding, whole: list[Cell]
    ) -> tuple[str, str] | None:
        verdict, defect = finding.verdict, self._defects.get(finding.known or "")
        if defect and not defect.may_cover({**one.fit.choices, **facts_of(need)}):
            return None
        own = next((c for c in whole if c.phase == cell.phase and c.verdict != "not-run"), None)
        own_verdicts = {f.verdict for f in own.findings} if own else set()
        if verdict == "fallback":
            return (FALLBACK, "") if not own or own_verdicts else None
        if verdict == "wrong" and finding.known:
            return CAUTION, "a defect of the framework that the CPU has too; it may not touch your values"
        if verdict not in (*_REFUSALS, "wrong"):
            return CAUTION, ""
        if finding.blame == "seen-once":
            return (CAUTION, "") if finding.known else (LIKELY, "it failed once, and not when it was run again")
        if verdict in _REFUSALS and not own_verdicts & set(_REFUSALS):
            if own:
                return CAUTION, "the script's own call passes, and others with its attributes fail"
            if self._traced_here or (self._same_release and finding.on_cpu == "same"):
                return CAUTION, "the script's own call ran on the CPU, where others with its attributes fail"
        if own_verdicts - {"fallback"} or finding.cases >= cell.cases:
            return BLOCKER, ""
        if own and _turns_on_a_size(finding, one):
            return CAUTION, "the script's own call agrees with the CPU, and at other sizes it is wrong"
        return LIKELY, f"{finding.cases} of {cell.cases} cases like the script's fail"

    def _gaps(self, need: Need, op: str, whole: list[Cell], small: list[tuple[Reduced, list[Cell]]]) -> Iterator[Item]:
        """A call counts as checked only if its values were, in every phase."""
        compared = [c for c in whole if c.verdict != "not-run" and not c.has_note(NoteKind.NOT_COMPARED)]
        if len(compared) == len(need.phases) or any(cell.findings for cell in whole):
            return
        if unreached := next((cell for cell in whole if cell.reason_kind is NotRun.OUT_OF_TIME), None):
            yield Item(UNKNOWN, op, str(unreached.reason))
            return
        if not small:
            lacks = (
                f"the catalogue has no {need.dtype} for it" if need.op in catalogue.OPS else "the catalogue lacks it"
            )
            why = next((cell.reason or cell.notes[0] for cell in whole if cell not in compared), "")
            yield Item(NOT_COVERED, need.api, "; ".join(filter(None, (lacks, why))))
        for one, cells in small:
            not_run = [cell for cell in cells if not cell.was_run]
            wanted = one.op.procedure_phase or one.fit.variant.forward_only or len(one.op.phases) < 2
            lacks_backward = need.backward and len(cells) < 2 and not wanted
            if not cells or lacks_backward:
                yield Item(
                    UNKNOWN, op, f"the matrix has no cell for it in {one.dtype}, {one.mode} mode, with these attributes"
                )
            elif not_run and not_run[0].reason_kind is not NotRun.NO_EFFECT:
                yield Item(UNKNOWN, op, str(not_run[0].reason))


def _kind_at_full_size(finding: Finding) -> str:
    if finding.verdict == "imprecise":
        return CAUTION
    if finding.verdict == "fallback":
        return FALLBACK
    return LIKELY if finding.blame == "seen-once" else BLOCKER


def _turns_on_a_size(finding: Finding, one: Reduced) -> bool:
    """As against values or chance, which one run with made-up values cannot rule out."""
    named = set(re.findall(r"\w+", finding.condition or "")) - one.fit.choices.keys() - {"seed"}
    return any(type(finding.case.get(name)) is int for name in named)


def _findings(cells: list[Cell]) -> Iterator[tuple[Cell, Finding]]:
    return ((c, f) for c in cells for f in c.findings if not f.inherited)
