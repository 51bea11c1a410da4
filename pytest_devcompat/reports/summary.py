"""The matrix in a screenful of text, with what matters first."""

from __future__ import annotations

import statistics
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_devcompat.matrix.naming import machine_of, names_of
from pytest_devcompat.matrix.reasons import NoteKind, NotRun
from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding, Matrix
from pytest_devcompat.reports.wording import cut

MOST_RED_GROUPS = 4
MOST_LIMITS = 5
SLOW_SHAPE_SECONDS = 0.25
MISSING_DTYPE = "unsupported-dtype"

ON_CPU = {
    "passes": "fine on CPU",
    "same": "the same on CPU, so the fault is the framework's",
    "differs": "fails in another way on CPU",
    "refused": "the CPU has no kernel to compare with",
}

Line = tuple[str, str]
"""Text, and how to show it: red, yellow, green, bold or plain."""


@dataclass
class Group:
    """The cells that share a finding."""

    cell: Cell
    finding: Finding
    cells: list[Cell] = field(default_factory=list)

    def values(self, name: str) -> list[str]:
        return list(dict.fromkeys(getattr(cell, name) for cell in self.cells))


def describe(cell: Cell, finding: Finding, folder: Path, known: Mapping[str, str]) -> list[str]:
    """One finding, in a few lines."""
    lines = [f"{cell.api}, {cell.phase}: {_statement(finding)}", finding.message]
    if finding.known:
        lines.append(f"known defect {finding.known}: {known.get(finding.known, '')}")
    if finding.workarounds:
        lines.append(f"tried, and right: {'; '.join(finding.workarounds)}")
    return [*lines, f"script: {folder / finding.repro}"]


def summarise(
    matrix: Matrix,
    folder: Path,
    titles: Mapping[str, str],
    fails: Callable[[Cell, Finding], bool],
    width: int,
    headlines: Sequence[Line] = (),
) -> list[Line]:
    """`titles` are the ops' names in plain words, with the ops that matter most first."""
    titles = {**titles, **{cell.op: cell.op for cell in matrix.cells if cell.op not in titles}}
    places, names = {op: place for place, op in enumerate(titles)}, names_of(matrix.targets)
    pairs = [(cell, finding) for cell in matrix.cells for finding in cell.findings]
    red = _grouped((pair for pair in pairs if fails(*pair)), ("target", "op", "phase"))
    red.sort(key=lambda group: (VERDICTS.index(group.finding.verdict), places[group.cell.op]))
    lines: list[Line] = [(f"PROBLEM: {problem}", "red") for problem in matrix.problems]
    if not matrix.complete:
        lines.append(("INCOMPLETE: the run was stopped, and the matrix holds only the cells that had ended", "red"))
    lines += headlines
    for group in red[:MOST_RED_GROUPS]:
        lines += _red_group(matrix, group, names[group.cell.target], folder, titles, width)
    if more := red[MOST_RED_GROUPS:]:
        others = dict.fromkeys(f"{group.cell.op} {group.cell.phase} ({group.finding.verdict})" for group in more)
        lines.append((textwrap.shorten(f"FAILED too: {', '.join(others)}", 2 * width), "red"))
    if not any(style == "red" for _, style in lines):
        lines.append(("No cell failed.", "green"))
    limits = _limits(matrix, [pair for pair in pairs if pair[1].on_cpu and not fails(*pair)])
    lines += [(cut(line, 3 * width), "yellow") for line in (*limits, *_missing_dtypes(matrix, list(titles)))]
    lines += [
        (line, "plain")
        for line in (
            *_slow_shapes(matrix),
            *_blind_spots(matrix),
            *_counts(matrix),
            *_shortfall(matrix),
            *_without_effect(matrix),
            *_unjudged(matrix, width),
            *_known(matrix, pairs, width),
        )
    ]
    lines += [(f"note: {note}", "plain") for note in matrix.notes]
    return [*lines, (f"matrix: {folder / 'matrix.json'}", "bold")]


def _grouped(pairs: Iterable[tuple[Cell, Finding]], fields: Sequence[str]) -> list[Group]:
    """Worst first. A backward cell that only inherits its forward failure joins that one."""
    groups: dict[tuple[object, ...], Group] = {}
    for cell, finding in sorted(pairs, key=lambda pair: pair[1].inherited):
        named = {"target": cell.target, "op": cell.op, "phase": "forward" if finding.inherited else cell.phase}
        key = (*(named[name] for name in fields), finding.verdict, finding.symptom, finding.on_cpu)
        groups.setdefault(key, Group(cell, finding)).cells.append(cell)
    return sorted(groups.values(), key=lambda group: VERDICTS.index(group.finding.verdict))


def _statement(finding: Finding) -> str:
    words = " ".join(filter(None, (finding.verdict, finding.condition)))
    return "; ".join(filter(None, (words, ON_CPU.get(finding.on_cpu or ""))))


def _red_group(
    matrix: Matrix, group: Group, name: str, folder: Path, titles: Mapping[str, str], width: int
) -> Iterator[Line]:
    cell, finding = group.cell, group.finding
    op = f"{titles[cell.op]} ({cell.op})" if titles.get(cell.op, cell.op) != cell.op else cell.op
    yield f"FAILED {op}, {cell.phase}: {_statement(finding)}", "red"
    count = f"{len(group.cells)} cell{'s' * (len(group.cells) > 1)}"
    yield f"  {name}; {count} in {', '.join(group.values('dtype'))}", "plain"
    yield cut(f"  {finding.message}", 2 * width), "plain"
    for line in describe(cell, finding, folder, matrix.known_defects)[2:]:
        yield f"  {line}", "plain"


def _limits(matrix: Matrix, pairs: Sequence[tuple[Cell, Finding]]) -> Iterator[str]:
    """What a card does worse than the CPU, without its failing a cell."""
    own = (
        (cell, finding)
        for cell, finding in pairs
        if finding.on_cpu not in (None, "same") and not finding.known and finding.symptom != MISSING_DTYPE
    )
    groups = _grouped(own, ("target", "op"))
    for group in groups[:MOST_LIMITS]:
        finding, where = group.finding, matrix.targets[group.cell.target].device
        dtypes = ", ".join(group.values("dtype"))
        yield f"{where} {finding.verdict}: {group.cell.op} ({dtypes}): {finding.message}"
    if more := groups[MOST_LIMITS:]:
        yield "and likewise: " + ", ".join(f"{group.cell.op} ({group.finding.verdict})" for group in more)


def _missing_dtypes(matrix: Matrix, op_order: Sequence[str]) -> Iterator[str]:
    """The ops that a card computes in no variant of a dtype."""
    working = {(cell.target, cell.dtype, cell.op) for cell in matrix.cells if cell.computed_on_device}
    cured: dict[tuple[str, str], dict[str, bool]] = {}
    for cell in matrix.cells:
        for finding in cell.findings:
            refused = finding.on_cpu and finding.symptom == MISSING_DTYPE
            if refused and (cell.target, cell.dtype, cell.op) not in working:
                ops = cured.setdefault((cell.target, cell.dtype), {})
                ops[cell.op] = ops.get(cell.op, False) or "use float32" in finding.workarounds
    for (target, dtype), ops in list(cured.items())[:MOST_LIMITS]:
        cure = " (float32 was tried, and works)" * all(ops.values())
        yield f"{_name(matrix, target)} has no {dtype} kernel{cure} for: {', '.join(sorted(ops, key=op_order.index))}"


def _slow_shapes(matrix: Matrix) -> Iterator[str]:
    for target, record in matrix.targets.items():
        timings = [timing for timing in matrix.timings if timing.target == target and timing.mode == "eager"]
        shapes = [timing.new_shape for timing in timings if timing.new_shape]
        if record.device != "cpu" and shapes and statistics.median(shapes) >= SLOW_SHAPE_SECONDS:
            first = max(timings, key=lambda timing: timing.first_call)
            yield (
                f"{_name(matrix, target)}: a new shape typically costs {statistics.median(shapes):.1f} s, "
                f"and a first call up to {first.first_call:.1f} s ({first.op})"
            )


def _blind_spots(matrix: Matrix) -> Iterator[str]:
    lines = {}
    for record in matrix.targets.values():
        if modes := [mode for mode, how in record.fallback_detection.items() if how.startswith("unknown")]:
            where = f"{record.framework} on {record.device.partition(':')[0]}"
            lines[where] = f"{where} gives no way to see a CPU fallback in {' or '.join(modes)} mode"
    yield from lines.values()


def _counts(matrix: Matrix) -> Iterator[str]:
    counts = Counter((cell.target, cell.verdict) for cell in matrix.cells)
    by_counts: dict[tuple[str, ...], list[str]] = {}
    for target, record in matrix.targets.items():
        listed = ", ".join(f"{counts[target, v]} {v}" for v in ("pass", *VERDICTS[:-2], "not-run") if counts[target, v])
        install = machine_of(target, record), record.framework, record.version
        by_counts.setdefault((*install, listed or "no cell"), []).append(target)
    for (*_, listed), targets in by_counts.items():
        others = "".join(f", {matrix.targets[target].device}" for target in targets[1:])
        yield f"{_name(matrix, targets[0])}{others}: {listed}"


def _shortfall(matrix: Matrix) -> Iterator[str]:
    unreached = sum(cell.reason_kind is NotRun.OUT_OF_TIME for cell in matrix.cells)
    shortened = sum(cell.has_note(NoteKind.OUT_OF_TIME) for cell in matrix.cells)
    if unreached or shortened:
        yield f"the time budget left {unreached} cells not run and cut {shortened} short; see --devcompat-budget"


def _without_effect(matrix: Matrix) -> Iterator[str]:
    for target in dict.fromkeys(c.target for c in matrix.cells if c.reason_kind is NotRun.NO_EFFECT):
        yield f"mixed precision had no effect with {_name(matrix, target)}, so its amp cells were not run"


def _unjudged(matrix: Matrix, width: int) -> Iterator[str]:
    cells = (cell for cell in matrix.cells if cell.reason_kind is NotRun.HELPER_FAILS)
    if ops := dict.fromkeys(cell.op for cell in cells):
        yield cut(f"some cells were not judged, since an op that their probes call fails: {', '.join(ops)}", 2 * width)


def _known(matrix: Matrix, pairs: Sequence[tuple[Cell, Finding]], width: int) -> Iterator[str]:
    if known := dict.fromkeys(finding.known for _, finding in pairs if finding.known):
        listed = f"{len(known)} known framework defect{'s' * (len(known) > 1)}: {', '.join(known)}"
        yield textwrap.shorten(listed, 2 * width, placeholder=" ...", break_on_hyphens=False)
    for target, ids in matrix.stale_known_defects.items():
        yield f"{_name(matrix, target)} no longer shows: {', '.join(ids)}"


def _name(matrix: Matrix, target: str) -> str:
    return names_of(matrix.targets).get(target, target)
