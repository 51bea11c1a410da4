"""The matrix in a screenful of text, with what matters first. `remarks.py` has the lines below the failures."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from pytest_devcompat.comparison.suspects import suspect_cards
from pytest_devcompat.grouping import unique
from pytest_devcompat.matrix.naming import joint_name, names_of
from pytest_devcompat.matrix.query import sightings_in
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.matrix.verdicts import rank
from pytest_devcompat.reports.failures import Failure, group_failures
from pytest_devcompat.reports.remarks import card_limits, remarks_on_run
from pytest_devcompat.reports.wording import counted, cut, on_other_devices, suspicion

MOST_FAILURES_IN_FULL = 4

Line = tuple[str, str]
"""Text, and how to show it: red, yellow, green, bold or plain."""


def summarise(
    matrix: Matrix,
    folder: Path,
    titles: Mapping[str, str],
    fails: Callable[[Cell, Finding], bool],
    width: int,
    headlines: Sequence[Line] = (),
) -> list[Line]:
    """The last line names the matrix's file.

    `titles` are the ops' names in plain words, with the ops that matter most first. `fails` tells the findings that
    turn this run red. `width` is that of the terminal. `headlines` go above the failures.
    """
    ops_by_importance = unique([*titles, *(cell.op for cell in matrix.cells)])
    red = []
    not_red = []
    for cell, finding in sightings_in(matrix.cells):
        if fails(cell, finding):
            red.append((cell, finding))
        else:
            not_red.append((cell, finding))
    failures = group_failures(matrix, red, by_phase=True)
    failures.sort(key=lambda failure: (rank(failure.finding.verdict), ops_by_importance.index(failure.cell.op)))

    lines: list[Line] = [(f"PROBLEM: {problem}", "red") for problem in matrix.problems]
    if not matrix.complete:
        lines.append(("INCOMPLETE: the run was stopped, and the matrix holds only the cells that had ended", "red"))
    lines += headlines
    for failure in failures[:MOST_FAILURES_IN_FULL]:
        lines += _failure_in_full(matrix, failure, folder, titles, width)
    if len(failures) > MOST_FAILURES_IN_FULL:
        lines.append(_failures_in_brief(failures[MOST_FAILURES_IN_FULL:], width))
    if not any(style == "red" for _, style in lines):
        lines.append(("No cell failed.", "green"))

    lines += [(f"SUSPECT CARD: {suspicion(card)}", "yellow") for card in suspect_cards(matrix)]
    lines += [(cut(text, 3 * width), "yellow") for text in card_limits(matrix, not_red, ops_by_importance)]
    lines += [(text, "plain") for text in remarks_on_run(matrix, width)]
    lines += [(f"note: {note}", "plain") for note in matrix.notes]
    lines.append((f"matrix: {folder / 'matrix.json'}", "bold"))
    return lines


def describe(cell: Cell, finding: Finding, folder: Path, known: Mapping[str, str]) -> list[str]:
    """One finding in a few lines. `known` has the summaries of the known defects."""
    headline = f"{cell.api}, {cell.phase}: {finding_in_brief(finding)}"
    if cell.ran_on:
        headline += f" (computed on {cell.ran_on})"
    return [headline, finding.message, *next_steps(finding, folder, known)]


def finding_in_brief(finding: Finding) -> str:
    """Such as "wrong when rank >= 3; fine on CPU"."""
    verdict = f"{finding.verdict} {finding.condition}" if finding.condition else finding.verdict
    return "; ".join([verdict, *on_other_devices(finding)])


def next_steps(finding: Finding, folder: Path, known: Mapping[str, str]) -> list[str]:
    """The lines that help the reader to act on a finding: the known defect, the workarounds and the script."""
    lines = []
    if finding.known:
        lines.append(f"known defect {finding.known}: {known.get(finding.known, '')}")
    if finding.workarounds:
        lines.append(f"tried, and right: {'; '.join(finding.workarounds)}")
    lines.append(f"script: {folder / finding.repro}")
    return lines


def _failure_in_full(
    matrix: Matrix, failure: Failure, folder: Path, titles: Mapping[str, str], width: int
) -> Iterator[Line]:
    cell = failure.cell
    finding = failure.finding
    title = titles.get(cell.op, cell.op)
    op = cell.op if title == cell.op else f"{title} ({cell.op})"
    yield f"FAILED {op}, {cell.phase}: {finding_in_brief(finding)}", "red"

    target_ids = unique(own.target for own in failure.cells)
    name = joint_name(target_ids, matrix.targets, names_of(matrix.targets))
    extent = f"{counted(len(failure.cells), 'cell')} in {', '.join(failure.dtypes)}"
    if any(own.ran_on for own in failure.cells):
        cards = unique(own.ran_on or matrix.targets[own.target].device for own in failure.cells)
        extent += f", computed on {', '.join(cards)}"
    yield f"  {name}; {extent}", "plain"

    yield cut(f"  {finding.message}", 2 * width), "plain"
    for line in next_steps(finding, folder, matrix.known_defects):
        yield f"  {line}", "plain"


def _failures_in_brief(failures: Sequence[Failure], width: int) -> Line:
    names = unique(f"{failure.cell.op} {failure.cell.phase} ({failure.finding.verdict})" for failure in failures)
    return textwrap.shorten(f"FAILED too: {', '.join(names)}", 2 * width), "red"
