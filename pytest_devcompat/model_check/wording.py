"""An answer in words, and as plain values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from pytest_devcompat.model_check.answer import BLOCKER, CAUTION, FALLBACK, KINDS, LIKELY, Answer, Item, coverage
from pytest_devcompat.model_check.needs import Needs, Place
from pytest_devcompat.reports.summary import Line, describe
from pytest_devcompat.reports.wording import counted

SHOWN_PLACES = 5
_STYLES = {BLOCKER: "red", LIKELY: "red", FALLBACK: "yellow", CAUTION: "yellow"}


def lines_of(answers: Sequence[Answer], needs: Needs, folder: Path, known: Mapping[str, str]) -> Iterator[Line]:
    """Cards that stand in the script's way alike are told once."""
    first: dict[object, Answer] = {}
    for answer in answers:
        like = first.setdefault(frozenset(pair for item in answer.items for pair in _essence(item)), answer)
        yield from _item_lines(answer, folder, known) if like is answer else ()
        same = f", as with {like.name}" * bool(like is not answer and answer.items)
        yield headline(answer, needs) + same, "red" if answer.of_kind(BLOCKER, LIKELY) else "bold"


def _essence(item: Item) -> list[tuple[object, ...]]:
    what = (item.cell.phase, item.finding.symptom) if item.cell and item.finding else (item.note,)
    return [(item.kind, need.id, *what) for need in item.needs]


def _item_lines(answer: Answer, folder: Path, known: Mapping[str, str]) -> Iterator[Line]:
    for item in answer.items:
        details = describe(item.cell, item.finding, folder, known) if item.cell and item.finding else []
        title = f"{item.op}, {details[0].partition(', ')[2]}" if details else f"{item.op}: {item.note}"
        yield f"{item.kind.upper()} {title}", _STYLES.get(item.kind, "plain")
        places = _places(item)
        shown = places if item.kind in (BLOCKER, LIKELY) else places[:SHOWN_PLACES]
        more = [f"and {len(places) - len(shown)} more"] * (len(places) > len(shown))
        notes = [item.note] * bool(details and item.note)
        yield from (
            (f"  {line}", "plain") for line in (*(f"in {p}" for p in shown), *more, *notes, *details[1:]) if line
        )


def headline(answer: Answer, needs: Needs) -> str:
    counts = {kind: len(answer.of_kind(kind)) for kind in KINDS}
    words = [counted(n, kind) if kind in _STYLES else f"{n} {kind}" for kind, n in counts.items() if n]
    words = words if counts[BLOCKER] or counts[LIKELY] else ["no blocker found", *words]
    passed = f"{len(answer.passed)} of {counted(len(needs.calls), 'distinct call')} passed"
    return f"{needs.script or 'the script'} with {answer.name}: {', '.join(words)}; {passed}"


def overview(needs: Needs) -> str:
    covered, ops = coverage(needs)
    calls = f"{counted(len(needs.calls), 'distinct call')} in {counted(needs.steps, 'step')}"
    return f"{needs.framework} {needs.version}: {calls}; the catalogue has {covered} of their {counted(ops, 'op')}"


def plain(answer: Answer) -> dict[str, Any]:
    def of(item: Item) -> dict[str, Any]:
        cell = {"dtype": item.cell.dtype, "mode": item.cell.mode, "phase": item.cell.phase} if item.cell else {}
        about = {"kind": item.kind, "op": item.op, "apis": sorted({need.api for need in item.needs}), "note": item.note}
        return {
            **about,
            **cell,
            **msgspec.to_builtins(item.finding or {}),
            "places": msgspec.to_builtins(_places(item)),
        }

    return {
        "target": answer.target,
        "name": answer.name,
        "passed": len(answer.passed),
        "findings": list(map(of, answer.items)),
    }


def _places(item: Item) -> list[Place]:
    return list(dict.fromkeys(place for need in item.needs for place in need.places))
