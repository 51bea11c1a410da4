"""Tells the errors that began something from those that followed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pytest_devcompat.logs.error_kinds import MACHINE_KINDS
from pytest_devcompat.logs.events import Event
from pytest_devcompat.logs.signatures import ANY_KIND, unknown

INCIDENT_LINES = 200
"""An error after so many quiet lines is a new one."""
MESSAGE_LINES = 30
"""The details of an error come within so many lines of its first."""


@dataclass
class Incident:
    root: Event
    followers: list[Event] = field(default_factory=list)

    @property
    def is_fatal(self) -> bool:
        """Not a warning, nor an unknown line that a logger merely marked as an error."""
        events = (self.root, *self.followers)
        return any(not e.is_warning and (e.is_raised or e.signature is not unknown()) for e in events)


def incidents_in(events: Sequence[Event]) -> list[Incident]:
    """The root cause comes first. Warnings and unknown errors that the job outlived come last."""
    warnings = [event for event in events if event.is_warning]
    incidents = [_incident(group, warnings) for group in _groups([event for event in events if not event.is_warning])]
    outlived = [incident for incident in incidents[:-1] if _is_vague(incident.root)]
    kept = [incident for incident in incidents if incident not in outlived]
    blamed = [incident.root for incident in incidents]
    return [*kept, *(Incident(warning) for warning in warnings if warning not in blamed), *outlived]


def _groups(errors: Sequence[Event]) -> list[list[Event]]:
    groups: list[list[Event]] = []
    end = -INCIDENT_LINES
    for event in errors:
        if event.line.number - end >= INCIDENT_LINES:
            groups.append([])
        groups[-1].append(event)
        end = max(end, event.line.number)
    # However long the other ranks or the launcher went on, their complaints are the earlier error's doing.
    merged = groups[:1]
    for group in groups[1:]:
        is_aftermath = all(_is_wrapper(event) or event.signature.kind == "collective" for event in group)
        if is_aftermath and Incident(merged[-1][0], merged[-1][1:]).is_fatal:
            merged[-1] += group
        else:
            merged.append(group)
    return merged


def _incident(errors: list[Event], warnings: Sequence[Event]) -> Incident:
    root = next(
        event for place, event in enumerate(errors) if not any(_explains(later, event) for later in errors[place + 1 :])
    )
    earlier = [w for w in warnings if w.line.number <= root.line.number and w.signature.kind in MACHINE_KINDS]
    within = [w for w in warnings if 0 <= w.line.number - root.line.number <= MESSAGE_LINES]
    if earlier and (_is_wrapper(root) or root.signature.kind == "device-fault"):
        root = earlier[0]
    elif within and root.signature.name == "wrapper":
        root = within[0]
    return Incident(root, [event for event in errors if event is not root])


def _explains(later: Event, event: Event) -> bool:
    if _is_wrapper(event):
        return not _is_wrapper(later) or (event.signature.name == "wrapper" and later.signature.name != "wrapper")
    if event.signature is not unknown():
        return later.signature.kind in event.signature.effect_of
    if _is_wrapper(later):
        return False
    if not event.is_raised:
        return later.is_raised or later.signature is not unknown()
    is_detail = not later.is_raised and later.line.number - event.line.number <= MESSAGE_LINES
    has_no_message = event.line.text.rstrip().endswith((":", "In user code", "In transformed code"))
    is_cause = later.signature is not unknown() and not later.signature.effect_of
    return has_no_message or (is_detail and is_cause)


def _is_wrapper(event: Event) -> bool:
    return ANY_KIND in event.signature.effect_of


def _is_vague(event: Event) -> bool:
    return event.signature is unknown() or _is_wrapper(event)
