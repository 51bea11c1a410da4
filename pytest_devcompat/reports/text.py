"""Comparisons and outliers as lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_devcompat.comparison.peers import Outlier
from pytest_devcompat.grouping import group_by, unique
from pytest_devcompat.matrix.records import ChangeGroup, Comparison
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import counted, cut, label, outlier_headline, statement, tally

MOST_OF_A_KIND = 10
MOST_OUTLIERS = 5
MOST_OPS_OF_AN_OUTLIER = 4
LONGEST_LINE = 240

_STYLES_WITHOUT_DETAILS = {"fixed": "green", "unconfirmed": "plain"}
"""These kinds of change call for no action, so their message and script are left out."""


def comparison_lines(comparisons: Sequence[Comparison], folder: Path, everything: bool = False) -> Iterator[Line]:
    """`folder` is that of the later matrix. Unless `everything` is asked for, long lists are cut short."""
    for comparison in comparisons:
        yield f"{comparison.before} -> {comparison.after}: {tally([comparison])}", "bold"
        if comparison.environment:
            yield f"  environment: {'; '.join(comparison.environment)}", "plain"
        for name, groups in group_by(comparison.groups, label).items():
            yield from _kind_lines(name, groups, folder, everything)
        for note in comparison.notes:
            yield f"  note: {note}", "plain"


def outlier_lines(outliers: Sequence[Outlier]) -> Iterator[Line]:
    for outlier in outliers[:MOST_OUTLIERS]:
        yield f"ODD ONE OUT: {outlier_headline(outlier)}", "red"
        for op in outlier.ops[:MOST_OPS_OF_AN_OUTLIER]:
            yield f"  {op}", "plain"
        if len(outlier.ops) > MOST_OPS_OF_AN_OUTLIER:
            yield f"  and {len(outlier.ops) - MOST_OPS_OF_AN_OUTLIER} more", "plain"
        if outlier.environment:
            yield f"  unlike its peers: {'; '.join(outlier.environment)}", "plain"
    others = [outlier.name for outlier in outliers[MOST_OUTLIERS:]]
    if others:
        yield cut(f"odd too: {', '.join(others)}", LONGEST_LINE), "red"


def _kind_lines(name: str, groups: Sequence[ChangeGroup], folder: Path, everything: bool) -> Iterator[Line]:
    """All the groups have the label `name`."""
    if not everything and groups[0].kind == "unconfirmed":
        yield _ops_line(f"not counted, being chance or unproven: {_findings_in(groups)}", groups)
        return
    shown = len(groups) if everything else MOST_OF_A_KIND
    for group in groups[:shown]:
        yield from _group_lines(group, folder)
    rest = groups[shown:]
    if rest:
        yield _ops_line(f"and {_findings_in(rest)} more, {name}", rest)


def _findings_in(groups: Sequence[ChangeGroup]) -> str:
    return counted(sum(group.cells for group in groups), "finding")


def _ops_line(start: str, groups: Sequence[ChangeGroup]) -> Line:
    ops = unique(group.op for group in groups)
    return cut(f"  {start}: {', '.join(ops)}", LONGEST_LINE), "plain"


def _group_lines(group: ChangeGroup, folder: Path) -> Iterator[Line]:
    if group.worse:
        yield f"  {label(group).upper()} {statement(group)}", "red"
    else:
        yield f"  {label(group)} {statement(group)}", _STYLES_WITHOUT_DETAILS.get(group.kind, "yellow")
    if group.kind in _STYLES_WITHOUT_DETAILS:
        return
    if group.message:
        yield cut(f"    {group.message}", LONGEST_LINE), "plain"
    if group.repro:
        yield f"    script: {folder / group.repro}", "plain"
