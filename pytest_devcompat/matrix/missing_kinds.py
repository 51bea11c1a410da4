"""Gives kinds to the reasons, notes and findings of a matrix that was stored without them.

This is the only place that looks for English in a matrix. The patterns are the sentences of the releases that wrote no
kinds, so they stay as they are when today's sentences change.
"""

from __future__ import annotations

import re
from functools import lru_cache

from pytest_devcompat.matrix.reasons import NoteKind, NotRun
from pytest_devcompat.matrix.records import Cell

# Each pattern must match from the start, because a sentence may go on to quote any words of a framework.
_REASONS = {
    r"the \S+ backend has no binding for ": NotRun.NO_BINDING,
    r"\S+ has no argument for ": NotRun.NO_SUCH_ARGUMENT,
    r"this backend has no \w+ mode": NotRun.NO_SUCH_MODE,
    r"TensorFlow 1 is probed through sessions": NotRun.NO_SUCH_MODE,
    r"Ascend's adapter runs only graphs": NotRun.NO_SUCH_MODE,
    r"mixed precision had no effect": NotRun.NO_EFFECT,
    r"the time budget": NotRun.OUT_OF_TIME,
    r"no case came through to this phase": NotRun.NOT_REACHED,
    r"the probe's helper ": NotRun.HELPER_FAILS,
    r"\S+ is not usable": NotRun.DEVICE_DOWN,
    r"a fault of pytest-devcompat": NotRun.OWN_FAULT,
    r"not compared with the CPU: ": NotRun.CANNOT_REPEAT,
    r"the shape of its result depends on the values": NotRun.CANNOT_REPEAT,
}
_NOTES = {
    "refused: ": NoteKind.REFUSED,
    "the time budget": NoteKind.OUT_OF_TIME,
    "mixed precision had no effect": NoteKind.NO_EFFECT,
    "conflict: ": NoteKind.CONFLICT,
    "its values are random": NoteKind.NOT_COMPARED,
    "in half precision equal maxima leave this result open": NoteKind.NOT_COMPARED,
    "a rounding of its inputs changes this result too much": NoteKind.NOT_COMPARED,
}
_INHERITED = "forward fails first: "


def add_missing_kinds(cell: Cell) -> None:
    """A kind that the cell already has is kept."""
    if cell.reason_kind is None and not cell.was_run:
        cell.reason_kind = _kind_of_reason(cell.reason or "")
    if len(cell.note_kinds) != len(cell.notes):
        cell.note_kinds = [_kind_of_note(note) for note in cell.notes]
    for finding in cell.findings:
        if finding.message.startswith(_INHERITED):
            finding.inherited = True


@lru_cache(maxsize=1024)
def _kind_of_reason(reason: str) -> NotRun:
    for pattern, kind in _REASONS.items():
        if re.match(pattern, reason):
            return kind
    return NotRun.OTHER


def _kind_of_note(note: str) -> NoteKind:
    for start, kind in _NOTES.items():
        if note.startswith(start):
            return kind
    return NoteKind.OTHER
