"""Joins matrices. Where two disagree about a cell, both results are kept, and the conflict is recorded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from pytest_devcompat import __version__
from pytest_devcompat.matrix.environment import environment_changes
from pytest_devcompat.matrix.naming import machine_of
from pytest_devcompat.matrix.reasons import Note, NoteKind
from pytest_devcompat.matrix.records import FORMAT, VERDICTS, Cell, CellKey, Conflict, Finding, Matrix, Target, key_of

T = TypeVar("T")

_LEVELS = ("", "smoke", "default", "deep")


def merge(matrices: Mapping[str, Matrix]) -> Matrix:
    """`matrices` are keyed by a short name, which labels their machines and their side of a conflict."""
    merger = _Merger()
    for name, matrix in matrices.items():
        merger.add(name, matrix)
    every = list(matrices.values())
    seeds, digests = _each_once(m.seed for m in every), _each_once(m.cases_digest for m in every)
    notes = [f"the merged runs had the seeds {', '.join(map(str, seeds))}"] * (len(seeds) > 1)
    notes += [f"{name} is from a run that was stopped" for name, m in matrices.items() if not m.complete]
    return Matrix(
        format=FORMAT,
        complete=all(m.complete for m in every),
        devcompat=", ".join(_each_once(m.devcompat for m in every if m.devcompat)) or __version__,
        created=max(m.created for m in every),
        seed=seeds[0],
        cases_digest=digests[0] if len(digests) == 1 else "",
        selection=_joined_selection([m.selection for m in every]),
        problems=_each_once(f"{name}: {problem}" for name, m in matrices.items() for problem in m.problems),
        notes=_each_once([*(note for m in every for note in m.notes), *merger.notes, *notes]),
        known_defects={known: text for m in every for known, text in m.known_defects.items()},
        stale_known_defects=merger.stale,
        targets=merger.labelled_targets(),
        timings=list(merger.timings.values()),
        sources=_each_once(source for name, m in matrices.items() for source in m.sources or [name]),
        conflicts=[Conflict(cell=list(key), results=results) for key, results in sorted(merger.conflicts.items())],
        cells=[merger.cells[key] for key in sorted(merger.cells)],
    )


class _Merger:
    def __init__(self) -> None:
        self.cells: dict[CellKey, Cell] = {}
        self.conflicts: dict[CellKey, list[str]] = {}
        self.timings: dict[tuple[str, ...], Any] = {}
        self.stale: dict[str, list[str]] = {}
        self.notes: list[str] = []
        self._targets: dict[str, Target] = {}
        self._source_of: dict[CellKey | str, str] = {}

    def add(self, name: str, matrix: Matrix) -> None:
        ids = {old: self._admit(name, old, target) for old, target in matrix.targets.items()}
        for conflict in matrix.conflicts or []:
            target, *row = conflict.cell or [""]
            earlier: Any = (ids.get(target, target), *row)
            self.conflicts[earlier] = _each_once([*self.conflicts.get(earlier, ()), *conflict.results])
        for cell in matrix.cells:
            if ids[cell.target] != cell.target:
                cell = replace(cell, target=ids[cell.target])
            key = key_of(cell)
            self.cells[key] = self._joined(key, self.cells[key], cell, name) if key in self.cells else cell
            if self.cells[key] is cell:
                self._source_of[key] = name
        for timing in (timing for timing in matrix.timings if timing.target in ids):
            target = ids[timing.target]
            self.timings[target, timing.op, timing.mode] = replace(timing, target=target)
        self.stale |= {ids[target]: gone for target, gone in matrix.stale_known_defects.items() if target in ids}

    def labelled_targets(self) -> dict[str, Target]:
        """A machine is known by a hash, which tells nobody where to look. The name of its file does."""
        machines = {target_id: machine_of(target_id, target) for target_id, target in self._targets.items()}
        labels: dict[str, str] = {}
        for target_id, machine in machines.items():
            labels.setdefault(machine, self._source_of[target_id])
        if len(labels) == 1 or len(set(labels.values())) < len(labels):
            return self._targets
        return {name: _labelled(target, labels[machines[name]]) for name, target in self._targets.items()}

    def _admit(self, source: str, target_id: str, target: Target) -> str:
        """Its ID in the merge. With another driver or flag it is another target, though its ID is the same."""
        free, number = target_id, 1
        while free in self._targets and (changes := environment_changes(self._targets[free], target)):
            number += 1
            free = f"{target_id}-{number}"
            self.notes.append(f"{target_id} of {source} is kept apart as {free}, for {'; '.join(changes)}")
        known = self._targets.setdefault(free, target if free == target_id else _labelled(target, source))
        if {target.level, known.level} <= set(_LEVELS):
            self._targets[free] = replace(known, level=max(target.level, known.level, key=_LEVELS.index))
        self._source_of.setdefault(free, source)
        return free

    def _joined(self, key: CellKey, first: Cell, second: Cell, source: str) -> Cell:
        if "not-run" in (first.verdict, second.verdict):
            return first if second.verdict == "not-run" else second
        if key in self.conflicts or set(map(_identity, first.findings)) != set(map(_identity, second.findings)):
            results = self.conflicts.get(key) or [f"{self._source_of[key]}: {_result(first)}"]
            self.conflicts[key] = _each_once([*results, f"{source}: {_result(second)}"])
        joined = replace(min(first, second, key=lambda cell: (VERDICTS.index(cell.verdict), -cell.cases)))
        sets = first.case_sets, second.case_sets
        joined.case_sets = {name: max(s.get(name, 0) for s in sets) for name in {**sets[0], **sets[1]}}
        findings = [_with_case_set(finding, cell, joined) for cell in (first, second) for finding in cell.findings]
        earlier = set(map(_identity, first.findings))
        count = len(first.findings)
        findings[count:] = [finding for finding in findings[count:] if _identity(finding) not in earlier]
        joined.findings = sorted(findings, key=lambda finding: VERDICTS.index(finding.verdict))
        notes = [note for cell in (first, second) for note in cell.get_notes() if note.kind is not NoteKind.CONFLICT]
        conflict = (
            [Note(NoteKind.CONFLICT, f"conflict: {'; '.join(self.conflicts[key])}")] if key in self.conflicts else []
        )
        joined.set_notes([*notes, *conflict])
        return joined


def _labelled(target: Target, machine: str) -> Target:
    return replace(target, machine=target.machine or machine)


def _identity(finding: Finding) -> tuple[str, str, str]:
    return finding.verdict, finding.symptom, finding.known or ""


def _result(cell: Cell) -> str:
    findings = (f"{verdict} ({known or symptom})" for verdict, symptom, known in map(_identity, cell.findings))
    return ", ".join(findings).replace(" ()", "") or cell.verdict


def _with_case_set(finding: Finding, cell: Cell, joined: Cell) -> Finding:
    own = next(iter(cell.case_sets), "")
    return finding if own == next(iter(joined.case_sets), "") else replace(finding, case_set=finding.case_set or own)


def _joined_selection(selections: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """An empty list selected everything, and so does the union with one."""
    joined: dict[str, Any] = {}
    for name in _each_once(name for selection in selections for name in selection):
        values = [selection.get(name) for selection in selections]
        if all(isinstance(value, list) for value in values):
            joined[name] = _each_once(str(item) for value in values for item in value or ()) if all(values) else []
        elif all(value == values[0] for value in values):
            joined[name] = values[0]
    return joined


def _each_once(values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(values))
