"""Selects cells, and answers whether an op works."""

from __future__ import annotations

import fnmatch
import posixpath
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytest_devcompat.device import Device
from pytest_devcompat.errors import unknown_name
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.matrix.naming import kind_of, machine_of, names_of
from pytest_devcompat.matrix.reasons import NoteKind, NotRun
from pytest_devcompat.matrix.records import UNSTEADY_BLAMES, VERDICTS, Cell, Finding, Matrix, Target

_NOTHING_TO_RUN = (NotRun.NO_BINDING, NotRun.NO_SUCH_ARGUMENT, NotRun.NO_SUCH_MODE, NotRun.NO_EFFECT)
_RIGHT_VALUES = ("pass", "unchecked", "imprecise", "fallback")


@dataclass(frozen=True)
class Selection:
    """Each field holds globs in small letters, and an empty one selects everything."""

    dtype: Sequence[str] = ()
    mode: Sequence[str] = ()
    phase: Sequence[str] = ()
    variant: Sequence[str] = ()
    framework: Sequence[str] = ()
    version: Sequence[str] = ()
    machine: Sequence[str] = ()
    device: Sequence[Device] = ()

    def targets(self, matrix: Matrix) -> dict[str, Target]:
        return {
            target_id: target
            for target_id, target in matrix.targets.items()
            if matches(target.framework, self.framework) and matches(target.version, self.version)
            if matches(machine_of(target_id, target), self.machine)
            if not self.device or {target.device, kind_of(target)} & set(map(str, self.device))
        }

    def cells(self, matrix: Matrix, cells: Iterable[Cell]) -> list[Cell]:
        targets = self.targets(matrix)
        return [
            cell
            for cell in cells
            if cell.target in targets and matches(cell.dtype, self.dtype) and matches(cell.mode, self.mode)
            if matches(cell.phase, self.phase) and matches(cell.variant, self.variant)
        ]


@dataclass
class Answer:
    """For one op and dtype on one target."""

    target: str
    name: str
    op: str
    dtype: str
    complete: bool
    """Whether the run came to its end."""
    cells: list[Cell] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(cell.verdict for cell in self.cells)
        return {verdict: counts[verdict] for verdict in ("pass", *VERDICTS) if counts[verdict]}

    @property
    def word(self) -> str:
        """A cell that was not run is no support, and neither is the refusal of invalid input."""
        run = [cell for cell in self.cells if cell.verdict != "not-run"]
        if not run:
            return "unknown"
        if all(cell.verdict == "pass" for cell in run):
            return "yes" if self.complete and not any(map(_was_left_undone, self.cells)) else "unknown"
        if all(cell.verdict in _RIGHT_VALUES for cell in run):
            return "with limits"
        return "partly" if any(cell.computed_on_device or _is_right_in_part(cell) for cell in run) else "no"

    def findings(self) -> list[tuple[Cell, Finding]]:
        return distinct((cell, finding) for cell in self.cells for finding in cell.findings)


def cells_of_op(matrix: Matrix, patterns: Sequence[str]) -> list[Cell]:
    """By the op's name here, or by the framework's API, in full or from any dot on."""
    names = {(cell.op, cell.api) for cell in matrix.cells}
    chosen: set[tuple[str, str]] = set()
    for pattern in patterns:
        found = {name for name in names if matches(name[0], [pattern])}
        found = found or {name for name in names if matches(name[1], [pattern, f"*.{pattern}"])}
        if not found:
            raise unknown_name("op in this matrix,", pattern, sorted({op for op, _ in names}))
        chosen |= found
    return [cell for cell in matrix.cells if (cell.op, cell.api) in chosen]


def answers(matrix: Matrix, cells: Iterable[Cell]) -> list[Answer]:
    names = names_of(matrix.targets)
    by_key: dict[tuple[str, str, str], Answer] = {}
    for cell in cells:
        target, op, dtype = key = cell.target, cell.op, cell.dtype
        by_key.setdefault(key, Answer(target, names[target], op, dtype, matrix.complete)).cells.append(cell)
    places = {target: place for place, target in enumerate(names)}
    return sorted(by_key.values(), key=lambda answer: (answer.op, places[answer.target], answer.dtype))


def findings_named(matrix: Matrix, name: str, selection: Selection) -> list[tuple[Cell, Finding]]:
    """`name` is a script, the ID of a known defect, or an op."""
    pairs = [(cell, finding) for cell in selection.cells(matrix, matrix.cells) for finding in cell.findings]
    script = posixpath.basename(name.replace("\\", "/")).lower().removesuffix(".py") + ".py"
    named = [(c, f) for c, f in pairs if posixpath.basename(f.repro) == script or f.known == name.lower()]
    if named or name.lower().endswith(".py") or name.lower() in matrix.known_defects:
        return named
    if name.count("-") > 1:
        raise unknown_name("known defect in this matrix,", name, matrix.known_defects)
    cells = selection.cells(matrix, cells_of_op(matrix, name.lower().split(",")))
    return [(cell, finding) for cell in cells for finding in cell.findings]


def distinct(pairs: Iterable[tuple[Cell, Finding]]) -> list[tuple[Cell, Finding]]:
    """One for each failure, worst first. A backward cell that inherits its forward failure adds nothing."""
    by_failure: dict[tuple[object, ...], tuple[Cell, Finding]] = {}
    for cell, finding in sorted(pairs, key=lambda pair: pair[1].inherited):
        phase = "forward" if finding.inherited else cell.phase
        failure = finding.verdict, finding.known or (finding.symptom, finding.condition)
        by_failure.setdefault((cell.api, cell.mode, phase, *failure), (cell, finding))
    return sorted(by_failure.values(), key=lambda pair: VERDICTS.index(pair[1].verdict))


def clearest(matrix: Matrix, pairs: Sequence[tuple[Cell, Finding]]) -> tuple[Cell, Finding]:
    """Of the sightings of one failure: from the newest release, and one that shows every time if there is one."""

    def clarity(pair: tuple[Cell, Finding]) -> tuple[object, ...]:
        cell, finding = pair
        steadiness = finding.blame != "seen-once", finding.blame not in UNSTEADY_BLAMES
        plainness = not finding.inherited, cell.mode == "eager", cell.dtype == "float32"
        release = release_of(matrix.targets[cell.target].version)
        return release, *steadiness, finding.verdict != "imprecise", *plainness, finding.cases

    return max(pairs, key=clarity)


def _was_left_undone(cell: Cell) -> bool:
    """Not so where there is nothing to run: the API has no such argument, or the framework no such mode."""
    return not cell.was_run and cell.reason_kind not in _NOTHING_TO_RUN


def _is_right_in_part(cell: Cell) -> bool:
    """For cells that count no case as computed on the device."""
    return cell.verdict in ("imprecise", "fallback") or (cell.verdict == "pass" and not cell.has_note(NoteKind.REFUSED))


def matches(value: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatch.fnmatchcase(value.lower(), pattern) for pattern in patterns)
