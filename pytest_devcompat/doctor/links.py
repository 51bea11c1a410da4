"""One step between the hardware and a right answer, and what became of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from pytest_devcompat.system.cards import Survey

State = Literal["ok", "absent", "warning", "broken"]
"""`absent` and `warning` are no faults, since machines work in spite of them. They are blamed if a card is not seen."""


@dataclass(frozen=True)
class Link:
    name: str
    state: State
    text: str
    fix: str = ""
    kind: str = "other"
    """As in `explain`, or `no-device`, `wrong-result` or `timeout`."""
    error: str = ""
    """The framework's own words."""


def broken_numpy(python: str, error: str) -> Link:
    fix = f"Install it anew: {python} -m pip install --force-reinstall numpy"
    return Link("numpy", "broken", "NumPy cannot be imported", fix, error=error)


class Broken(Exception):
    def __init__(self, name: str, text: str, fix: str, kind: str = "other", error: str = "") -> None:
        self.link = Link(name, "broken", text, fix, kind, error)


@dataclass
class Chain:
    subject: str
    links: list[Link] = field(default_factory=list)

    def add(self, name: str, text: str) -> None:
        self.links.append(Link(name, "ok", text))

    @property
    def fault(self) -> Link | None:
        return next((link for link in self.links if link.state == "broken"), None)

    @property
    def suspect(self) -> Link | None:
        """What is positively amiss counts before what is only not there."""
        return next((link for state in ("warning", "absent") for link in self.links if link.state == state), None)


@dataclass
class Examination:
    chains: list[Chain] = field(default_factory=list)
    surveys: dict[str, Survey] = field(default_factory=dict)

    @property
    def faults(self) -> list[Link]:
        return [chain.fault for chain in self.chains if chain.fault]
