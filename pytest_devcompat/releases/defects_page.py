"""The published page of confirmed defects, in Markdown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pytest_devcompat.grouping import group_by, unique
from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.matrix.query import Sighting, clearest, sightings_in
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.verdicts import status
from pytest_devcompat.reports.markup import bullet_list, code, table, text
from pytest_devcompat.reports.report import Report
from pytest_devcompat.reports.wording import counted

_SHOWN = "\u2715"
_LONGEST_PARAGRAPH = 10_000

Sightings = Mapping[KnownDefect, Sequence[Sighting]]


def sightings_of_defects(report: Report) -> Sightings:
    """Each known defect that the matrix shows, in the order of their IDs."""
    by_id = group_by(sightings_in(report.matrix.cells), lambda sighting: sighting[1].known)
    return {report.defects[name]: by_id[name] for name in sorted(report.defects) if name in by_id}


def script_path(defect: KnownDefect) -> str:
    """Where the defect's script is published, from the page."""
    return f"defects/{defect.id}.py"


def defects_page(report: Report, sightings: Sightings) -> str:
    blocks = ["# Confirmed defects", _introduction(report.matrix)]
    for framework in unique(report.matrix.targets[target_id].framework for target_id in report.names):
        blocks += _framework_section(report, framework, sightings)
    return "\n\n".join(blocks) + "\n"


def _introduction(matrix: Matrix) -> str:
    ops = {cell.op for cell in matrix.cells}
    paragraph = (
        f"Each was traced to its framework, and showed in the published matrix of {counted(len(ops), 'op')}. "
        "Its script needs only the framework and NumPy, and exits with 1 while the defect is there. "
        f"{_SHOWN} marks the releases that showed it; the others passed, or were not probed with its ops."
    )
    untraced = [cell for cell in matrix.cells if status(cell) == "failed"]
    if untraced:
        paragraph += f" In {counted(len(untraced), 'cell')} the matrix also has failures that have not been traced."
    return paragraph


def _framework_section(report: Report, framework: str, sightings: Sightings) -> Iterator[str]:
    targets = report.matrix.targets
    own_ids = [target_id for target_id in report.names if targets[target_id].framework == framework]
    versions = unique(targets[target_id].version for target_id in own_ids)

    own_defects = []
    rows = []
    for defect, seen in sightings.items():
        cells = [cell for cell, _ in seen]
        if cells[0].target not in own_ids:
            continue
        own_defects.append(defect)
        affected = {targets[cell.target].version for cell in cells}
        marks = [_SHOWN if version in affected else "" for version in versions]
        rows.append([f"[{text(defect.summary)}](#{defect.id})", *marks])

    yield f"## {text(framework)}"
    yield table(["Defect", *map(text, versions)], rows)
    for defect in own_defects:
        yield f"### {defect.id}"
        yield text(defect.summary, _LONGEST_PARAGRAPH)
        yield bullet_list(_facts(report, defect, sightings[defect]))


def _facts(report: Report, defect: KnownDefect, seen: Sequence[Sighting]) -> Iterator[str]:
    cell, finding = clearest(report.matrix, seen)
    ops = sorted({other.op for other, _ in seen})
    place = f"{report.names[cell.target]}, {cell.dtype}, {cell.mode} mode, {cell.phase}"
    yield f"Ops: {text(', '.join(ops))}"
    yield f"Seen with {code(cell.api)} in {text(place)}: {finding.verdict}, {code(finding.message)}"
    yield f"Why it is the framework's: {text(defect.evidence, _LONGEST_PARAGRAPH)}"
    if finding.workarounds:
        yield f"Tried, and right: {text('; '.join(finding.workarounds))}"
    if defect.intermittent:
        yield "It comes and goes by chance"
    yield f"[Script]({script_path(defect)})"
