"""Phrases that the formats share."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pytest_devcompat.comparison.diff import count
from pytest_devcompat.comparison.peers import Outlier
from pytest_devcompat.comparison.suspects import SuspectCard
from pytest_devcompat.matrix.records import VERDICTS, ChangeGroup, Comparison, Finding, OtherCard
from pytest_devcompat.matrix.verdicts import is_worse
from pytest_devcompat.words import listed

ON_CPU = {
    "passes": "fine on CPU",
    "same": "the same on CPU, so the fault is the framework's",
    "differs": "fails in another way on CPU",
    "refused": "the CPU has no kernel to compare with",
}
_ON_OTHER_CARD = {
    "passes": "fine on {device}, so the card is the likely cause",
    "same": "{device} fails too",
    "differs": "{device} fails in another way",
}
_TALLY_WORDS = {"regression": "regressed", "lost": "lost", "changed": "changed", "new": "new", "fixed": "fixed"}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+")
_ELLIPSIS = "..."


def one_line(text: str) -> str:
    """The text without line breaks, and without the codes that a terminal would obey or that XML forbids."""
    return text if text.isprintable() else _CONTROLS.sub(" ", text)


def cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return text[: limit - len(_ELLIPSIS)] + _ELLIPSIS


def counted(number: int, noun: str) -> str:
    """Such as "1 cell" or "1,200 cells"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def on_other_card(other: OtherCard) -> str:
    return _ON_OTHER_CARD[other.result].format(device=other.device)


def on_other_devices(finding: Finding) -> list[str]:
    """What the failing case did on the CPU and on an identical card, as far as it was tried there."""
    phrases = []
    if finding.on_cpu in ON_CPU:
        phrases.append(ON_CPU[finding.on_cpu])
    if finding.other_card:
        phrases.append(on_other_card(finding.other_card))
    return phrases


def tally(comparisons: Sequence[Comparison]) -> str:
    """Such as "13 regressed, 5 fixed"."""
    counts = count(comparisons)
    phrases = [f"{counts[kind]:,} {word}" for kind, word in _TALLY_WORDS.items() if counts[kind]]
    if phrases:
        return ", ".join(phrases)
    if all(comparison.compared == 0 for comparison in comparisons):
        return "no cell to compare"
    return "no change"


def label(group: ChangeGroup) -> str:
    """What a report calls the group's kind of change."""
    if group.kind == "lost":
        return "lost coverage"
    # A crash that turns into a wrong value fails the run as a new failure, but it would be odd to call it worse.
    has_two_verdicts = group.before in VERDICTS and group.after in VERDICTS
    became_milder = has_two_verdicts and is_worse(group.before, group.after)
    if group.kind == "changed" and group.worse and not became_milder:
        return "worse"
    return group.kind


def statement(group: ChangeGroup) -> str:
    """All of a group but its kind and its message, such as "relu forward: pass -> wrong (2 cells in float32)"."""
    details = [f"{counted(group.cells, 'cell')} in {', '.join(group.dtypes)}"]
    if group.known:
        details.append(group.known)
    if group.note:
        details.append(group.note)
    return f"{group.op} {' and '.join(group.phases)}: {group.before} -> {group.after} ({'; '.join(details)})"


def outlier_headline(outlier: Outlier) -> str:
    return f"{outlier.name} differs from its {counted(outlier.peers, 'peer')} in {counted(outlier.cells, 'cell')}"


def suspicion(card: SuspectCard) -> str:
    """Such as "paddle 3.3.1 on npu:5 fails cases that are right on npu:1 (2 cells of sum, mean)"."""
    extent = f"{counted(card.cells, 'cell')} of {listed(card.ops)}"
    return f"{card.name} fails cases that are right on {listed(card.good_cards)} ({extent})"
