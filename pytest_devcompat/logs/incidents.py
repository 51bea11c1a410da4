"""Groups the errors of a log into incidents, and finds the root cause of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_devcompat.logs.error_kinds import COLLECTIVE, DEVICE_FAULT, MACHINE_KINDS
from pytest_devcompat.logs.events import Event
from pytest_devcompat.logs.signatures import WRAPPER

INCIDENT_LINES = 200
"""An error that comes after this many lines without one starts a new incident."""
MESSAGE_LINES = 30
"""The details of an error come within this many lines of its first line."""

_ENDINGS_BEFORE_A_MESSAGE = (":", "In user code", "In transformed code")
"""An exception whose line ends like this has its message further down."""


@dataclass
class Incident:
    root: Event
    followers: Sequence[Event] = ()

    @property
    def events(self) -> list[Event]:
        return [self.root, *self.followers]

    @property
    def is_fatal(self) -> bool:
        return any(event.is_fatal for event in self.events)


def incidents_in(events: Sequence[Event]) -> list[Incident]:
    """Errors come first, then warnings, and last the errors without a known cause that the job outlived."""
    warnings = [event for event in events if event.is_warning]
    errors = [event for event in events if not event.is_warning]
    groups = _merge_aftermaths(_split_at_gaps(errors))
    incidents = [_incident(group, warnings) for group in groups]

    outlived = [incident for incident in incidents[:-1] if _has_no_known_cause(incident.root)]
    important = [incident for incident in incidents if incident not in outlived]
    roots = [incident.root for incident in incidents]
    other_warnings = [Incident(warning) for warning in warnings if warning not in roots]
    return important + other_warnings + outlived


def _split_at_gaps(errors: Sequence[Event]) -> list[list[Event]]:
    groups: list[list[Event]] = []
    last_line_number = 0
    for event in errors:
        if not groups or event.line.number - last_line_number >= INCIDENT_LINES:
            groups.append([])
        groups[-1].append(event)
        last_line_number = max(last_line_number, event.line.number)
    return groups


def _merge_aftermaths(groups: Sequence[list[Event]]) -> list[list[Event]]:
    """When one rank dies, the other ranks and the launcher may go on for long before they complain."""
    merged: list[list[Event]] = []
    for group in groups:
        follows_fatal_error = bool(merged) and any(event.is_fatal for event in merged[-1])
        is_aftermath = all(event.signature.is_symptom or event.signature.kind == COLLECTIVE for event in group)
        if follows_fatal_error and is_aftermath:
            merged[-1].extend(group)
        else:
            merged.append(group)
    return merged


def _incident(errors: Sequence[Event], warnings: Sequence[Event]) -> Incident:
    first_error = _first_unexplained(errors)
    root = _warning_behind(first_error, warnings) or first_error
    return Incident(root, [event for event in errors if event is not root])


def _first_unexplained(errors: Sequence[Event]) -> Event:
    """The first error that is not the effect of a later one."""
    for index, event in enumerate(errors[:-1]):
        if not any(_explains(later, event) for later in errors[index + 1 :]):
            return event
    return errors[-1]


def _warning_behind(error: Event, warnings: Sequence[Event]) -> Event | None:
    """Native code often logs the real cause as a warning, and then crashes or raises an error that says little."""
    if error.signature.is_symptom or error.signature.kind == DEVICE_FAULT:
        for warning in warnings:
            if warning.line.number <= error.line.number and warning.signature.kind in MACHINE_KINDS:
                return warning
    if error.signature.name == WRAPPER:
        for warning in warnings:
            if 0 <= warning.line.number - error.line.number <= MESSAGE_LINES:
                return warning
    return None


def _explains(later: Event, earlier: Event) -> bool:
    """Whether the later error is a better root cause than the earlier one."""
    if earlier.signature.is_symptom:
        if not later.signature.is_symptom:
            return True
        # Among symptoms, a wrapper says the least.
        return earlier.signature.name == WRAPPER and later.signature.name != WRAPPER
    if not earlier.signature.is_unknown:
        return later.signature.kind in earlier.signature.effect_of
    return _explains_unknown_error(later, earlier)


def _explains_unknown_error(later: Event, earlier: Event) -> bool:
    if later.signature.is_symptom:
        return False
    if not earlier.is_raised:
        return later.is_raised or not later.signature.is_unknown
    if earlier.line.text.rstrip().endswith(_ENDINGS_BEFORE_A_MESSAGE):
        return True
    is_part_of_message = not later.is_raised and later.line.number - earlier.line.number <= MESSAGE_LINES
    names_a_cause = not later.signature.is_unknown and not later.signature.effect_of
    return is_part_of_message and names_a_cause


def _has_no_known_cause(event: Event) -> bool:
    return event.signature.is_unknown or event.signature.is_symptom
