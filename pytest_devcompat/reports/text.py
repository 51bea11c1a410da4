"""Comparisons and outliers as lines for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_devcompat.comparison.peers import Outlier
from pytest_devcompat.matrix.records import ChangeGroup, Comparison
from pytest_devcompat.reports.summary import Line
from pytest_devcompat.reports.wording import accusation, counted, cut, label, statement, tally

MOST_OF_A_KIND = 10
MOST_OUTLIERS, MOST_OPS = 5, 4
LONGEST_MESSAGE = 240

_STYLES = {"fixed": "green", "unconfirmed": "plain"}


def comparison_lines(comparisons: Sequence[Comparison], folder: Path, everything: bool = False) -> Iterator[Line]:
    """`folder` is that of the later matrix. Unless `everything` is asked for, each kind is cut short."""
    for comparison in comparisons:
        yield f"{comparison.before} -> {comparison.after}: {tally([comparison])}", "bold"
        if comparison.environment:
            yield f"  environment: {'; '.join(comparison.environment)}", "plain"
        by_label: dict[str, list[ChangeGroup]] = {}
        for group in comparison.groups:
            by_label.setdefault(label(group), []).append(group)
        for name, groups in by_label.items():
            shown = len(groups) if everything else 0 if name == "unconfirmed" else MOST_OF_A_KIND
            for group in groups[:shown]:
                yield from _group_lines(group, folder)
            if rest := groups[shown:]:
                ops = ", ".join(dict.fromkeys(group.op for group in rest))
                cells = counted(sum(group.cells for group in rest), "finding")
                head = f"and {cells} more, {name}" if shown else f"not counted, being chance or unproven: {cells}"
                yield cut(f"  {head}: {ops}", LONGEST_MESSAGE), "plain"
        yield from ((f"  note: {note}", "plain") for note in comparison.notes)


def outlier_lines(outliers: Sequence[Outlier]) -> Iterator[Line]:
    for outlier in outliers[:MOST_OUTLIERS]:
        yield f"ODD ONE OUT: {accusation(outlier)}", "red"
        yield from ((f"  {op}", "plain") for op in outlier.ops[:MOST_OPS])
        if more := outlier.ops[MOST_OPS:]:
            yield f"  and {len(more)} more", "plain"
        if outlier.environment:
            yield f"  unlike its peers: {'; '.join(outlier.environment)}", "plain"
    if others := outliers[MOST_OUTLIERS:]:
        yield cut(f"odd too: {', '.join(outlier.name for outlier in others)}", LONGEST_MESSAGE), "red"


def _group_lines(group: ChangeGroup, folder: Path) -> Iterator[Line]:
    name = label(group).upper() if group.worse else label(group)
    yield f"  {name} {statement(group)}", "red" if group.worse else _STYLES.get(group.kind, "yellow")
    if group.kind not in _STYLES:
        if group.message:
            yield cut(f"    {group.message}", LONGEST_MESSAGE), "plain"
        if group.repro:
            yield f"    script: {folder / group.repro}", "plain"
