"""Collects the errors of a log that comes in blocks. The memory that it needs does not grow with the log."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from pytest_devcompat.logs.error_kinds import CHECKPOINT_MISMATCH
from pytest_devcompat.logs.events import Event, event_in
from pytest_devcompat.logs.finding import LogFinding
from pytest_devcompat.logs.incidents import incidents_in
from pytest_devcompat.logs.prefilter import Line, Prefilter
from pytest_devcompat.logs.signatures import line_patterns

MOST_UNKNOWN_FAMILIES = 100
COMPARED_CHARACTERS = 200
"""Two unknown errors are of one family if their ends are the same for this length, apart from digits."""
IGNORED_EXCEPTION_LINES = 40
"""The traceback that follows `Exception ignored` is taken to be no longer than this."""
DETAIL_LINES = 12
"""This many lines after an exception may be a part of its message."""
LOADING_LINES = 200
"""A claim to have loaded a checkpoint is false if it comes within this many lines of a skipped parameter."""

_DIGITS = re.compile(r"\d+")


class _Family(NamedTuple):
    """Events of one family are counted as repeats of the first."""

    signature: str
    is_warning: bool
    unknown_text: str = ""

    @classmethod
    def of(cls, event: Event) -> _Family:
        if event.signature.is_unknown:
            text = _DIGITS.sub("", event.line.text)[-COMPARED_CHARACTERS:]
            return cls(event.signature.name, event.is_warning, text)
        return cls(event.signature.name, event.is_warning)


class Explanation:
    """Call `feed` with each block of a log, and then `findings`."""

    def __init__(self) -> None:
        self._prefilter = Prefilter()
        self._events: dict[_Family, Event] = {}
        self._unknown_families: list[_Family] = []
        self._last_ignored_line = 0
        self._last_detail_line = 0

    @property
    def lines_read(self) -> int:
        return self._prefilter.lines_read

    def feed(self, block: bytes) -> None:
        self._read_lines(self._prefilter.feed(block))

    def findings(self) -> list[LogFinding]:
        """The root cause comes first. Call it when the log has ended."""
        self._read_lines(self._prefilter.finish())
        events = list(self._events.values())
        return [LogFinding.of(incident) for incident in incidents_in(events)]

    def _read_lines(self, lines: Iterable[Line]) -> None:
        for line in lines:
            self._read_line(line)

    def _read_line(self, line: Line) -> None:
        if "Exception ignored" in line.text:
            # Python prints the traceback of an exception in a destructor, and goes on.
            self._last_ignored_line = line.number + IGNORED_EXCEPTION_LINES
            return
        event = event_in(line, follows_exception=line.number <= self._last_detail_line)
        if event is None:
            self._note_false_success(line)
            return
        if line.number <= self._last_ignored_line:
            if event.is_raised:
                # This is the ignored exception itself, which ends its traceback.
                self._last_ignored_line = 0
                return
            if "Traceback" in line.text:
                return
        self._record(event)

    def _record(self, event: Event) -> None:
        if event.is_raised and not event.is_warning:
            self._last_detail_line = event.line.number + DETAIL_LINES
        family = _Family.of(event)
        first = self._events.get(family)
        if first:
            first.repeats += 1
            first.last_line_number = event.line.number
            return
        self._events[family] = event
        if event.signature.is_unknown:
            self._add_unknown_family(family)
        else:
            self._prefilter.forget_repeats()

    def _add_unknown_family(self, family: _Family) -> None:
        self._unknown_families.append(family)
        if len(self._unknown_families) > MOST_UNKNOWN_FAMILIES:
            # The first errors and the last ones matter most, so one from the middle is dropped.
            dropped = self._unknown_families.pop(MOST_UNKNOWN_FAMILIES // 2)
            del self._events[dropped]

    def _note_false_success(self, line: Line) -> None:
        """If the line claims success, marks the earlier events that contradict it."""
        claims_loading = line_patterns().claims_to_have_loaded.search(line.text)
        claims_good_end = line_patterns().claims_to_have_ended_well.search(line.text)
        if not (claims_loading or claims_good_end):
            return
        for event in self._events.values():
            if event.false_success:
                continue
            if event.signature.kind == CHECKPOINT_MISMATCH and event.is_warning:
                if claims_loading and line.number - event.last_line_number <= LOADING_LINES:
                    event.false_success = line
            elif claims_good_end and event.is_fatal:
                event.false_success = line
