"""Explains a log that comes in blocks, in bounded memory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pytest_devcompat.logs.blame import Incident, incidents_in
from pytest_devcompat.logs.error_kinds import LONGEST_MESSAGE
from pytest_devcompat.logs.events import Event, event_in
from pytest_devcompat.logs.sieve import Line, Sieve
from pytest_devcompat.logs.signatures import line_pattern, unknown
from pytest_devcompat.privacy import hide_secrets

MOST_UNKNOWN = 100
MOST_FOLLOWERS = 5
IGNORED_EXCEPTION_LINES = 40
DETAIL_LINES = 12
LOADING_LINES = 200
"""A claim to have loaded counts within so many lines of the last skipped parameter."""

_DIGITS = re.compile(r"\d+")


class Explanation:
    def __init__(self) -> None:
        self._sieve = Sieve()
        self._events: dict[tuple[str, object], Event] = {}
        self._unknown: list[tuple[str, object]] = []
        self._ignored_until = self._details_until = 0

    @property
    def lines_read(self) -> int:
        return self._sieve.lines_read

    def feed(self, block: bytes) -> None:
        self._take(self._sieve.feed(block))

    def findings(self) -> list[dict[str, Any]]:
        """Root cause first. Call it when the log has ended."""
        self._take(self._sieve.finish())
        return [_finding(incident) for incident in incidents_in(list(self._events.values()))]

    def _take(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if "Exception ignored" in line.text:  # Python prints a traceback from a destructor, and goes on
                self._ignored_until = line.number + IGNORED_EXCEPTION_LINES
            elif not (event := event_in(line, is_detail=line.number <= self._details_until)):
                self._note_claims(line)
            elif line.number <= self._ignored_until and (event.is_raised or "Traceback" in line.text):
                self._ignored_until *= not event.is_raised
            else:
                self._record(event)

    def _record(self, event: Event) -> None:
        if event.is_raised and not event.is_warning:
            self._details_until = event.line.number + DETAIL_LINES
        is_unknown = event.signature is unknown()
        key = event.signature.name, _DIGITS.sub("", event.line.text)[-200:] if is_unknown else event.is_warning
        if known := self._events.get(key):
            known.repeats, known.last_number = known.repeats + 1, event.line.number
            return
        self._events[key] = event
        self._unknown += [key] * is_unknown
        if len(self._unknown) > MOST_UNKNOWN:  # the first ones and the last ones matter
            del self._events[self._unknown.pop(MOST_UNKNOWN // 2)]
        elif not is_unknown:
            self._sieve.look_at_repeats_again()

    def _note_claims(self, line: Line) -> None:
        loaded = line_pattern("claims_to_have_loaded").search(line.text)
        ended = line_pattern("claims_to_have_ended_well").search(line.text)
        for event in self._events.values() if loaded or ended else ():
            if event.signature.kind == "checkpoint-mismatch" and event.is_warning:
                is_false = bool(loaded) and line.number - event.last_number <= LOADING_LINES
            else:
                is_false = bool(ended) and Incident(event).is_fatal
            event.claim = event.claim or (line if is_false else None)


def _finding(incident: Incident) -> dict[str, Any]:
    root, signature = incident.root, incident.root.signature
    events = [root, *incident.followers]
    claim = next((event.claim for event in events if event.claim), None)
    followers = [event for event in incident.followers if event.line.number > root.line.number]
    return {
        "kind": signature.kind,
        "signature": signature.name,
        "fatal": incident.is_fatal,
        **_quoted(root.line),
        "rank": root.rank,
        "repeats": root.repeats,
        "cause": signature.cause,
        "next_step": signature.step,
        "command": signature.command_for(" ".join(event.line.text for event in events)),
        "false_success": claim and _quoted(claim),
        "followed_by": [{"kind": e.signature.kind, **_quoted(e.line)} for e in followers[:MOST_FOLLOWERS]],
    }


def _quoted(line: Line) -> dict[str, Any]:
    text = " ".join(hide_secrets(line.text).split())
    return {"line": line.number, "message": text[:LONGEST_MESSAGE] + "..." * (len(text) > LONGEST_MESSAGE)}


def described(finding: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Lines of text, each with its style."""
    kind = "unknown error" if finding["signature"] in ("unknown", "wrapper") else finding["kind"]
    rank = f", rank {finding['rank']}" * (finding["rank"] is not None)
    repeats = f", and at least {finding['repeats'] - 1:,} more like it" * (finding["repeats"] > 1)
    label, style = ("ERROR", "red") if finding["fatal"] else ("WARNING", "yellow")
    yield f"{label} {kind}: line {finding['line']:,}{rank}{repeats}", style
    yield f"  > {finding['message']}", "bold"
    if claim := finding["false_success"]:
        yield f"  false success: line {claim['line']:,} still says: {claim['message']}", "red"
    yield f"  cause: {finding['cause']}", "plain"
    yield f"  next step: {finding['next_step']}", "plain"
    yield f"  probe: {finding['command']}", "plain"
    for follower in finding["followed_by"]:
        yield f"  then, line {follower['line']:,}: {follower['message'][:100]}", "plain"
