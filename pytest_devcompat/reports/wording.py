"""Phrases that the formats share."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_devcompat.comparison.diff import count
from pytest_devcompat.comparison.peers import Outlier
from pytest_devcompat.matrix.records import VERDICTS, ChangeGroup, Comparison
from pytest_devcompat.matrix.verdicts import worst

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")
_COUNTED = {"regression": "regressed", "lost": "lost", "changed": "changed", "new": "new", "fixed": "fixed"}


def one_line(text: str) -> str:
    """Without line breaks, or codes that a terminal would obey and XML forbids."""
    return text if text.isprintable() else _CONTROLS.sub(" ", text)


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def tally(comparisons: Sequence[Comparison]) -> str:
    counts = count(comparisons)
    if words := [f"{counts[kind]:,} {word}" for kind, word in _COUNTED.items() if counts[kind]]:
        return ", ".join(words)
    has_evidence = any(comparison.compared != 0 for comparison in comparisons)
    return "no change" if has_evidence else "no cell to compare"


def label(group: ChangeGroup) -> str:
    verdicts = {group.before, group.after}
    is_milder = verdicts <= set(VERDICTS) and worst(verdicts) != group.after
    if group.kind == "changed" and group.worse and not is_milder:
        return "worse"
    return "lost coverage" if group.kind == "lost" else group.kind


def statement(group: ChangeGroup) -> str:
    """All but its kind and its message."""
    where = f"{counted(group.cells, 'cell')} in {', '.join(group.dtypes)}"
    known = f"; {group.known}" * bool(group.known)
    note = f"; {group.note}" * bool(group.note)
    return f"{group.op} {' and '.join(group.phases)}: {group.before} -> {group.after} ({where}{known}{note})"


def accusation(outlier: Outlier) -> str:
    return f"{outlier.name} differs from its {counted(outlier.peers, 'peer')} in {counted(outlier.cells, 'cell')}"
