"""What the user is told about one incident in a log, as JSON and as text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from pytest_devcompat.logs.error_kinds import LONGEST_MESSAGE
from pytest_devcompat.logs.incidents import Incident
from pytest_devcompat.logs.prefilter import Line
from pytest_devcompat.logs.signatures import UNKNOWN, WRAPPER, Signature
from pytest_devcompat.privacy import hide_secrets

MOST_FOLLOWERS = 5
SHOWN_FOLLOWER_LENGTH = 100


@dataclass(frozen=True)
class Quote:
    """A line of the log, shortened and without secrets."""

    line: int
    message: str

    @classmethod
    def of(cls, line: Line) -> Quote:
        text = " ".join(hide_secrets(line.text).split())
        if len(text) > LONGEST_MESSAGE:
            text = text[:LONGEST_MESSAGE] + "..."
        return cls(line.number, text)


@dataclass(frozen=True)
class Follower:
    """An error that followed from the root cause."""

    kind: str
    quote: Quote


@dataclass(frozen=True)
class LogFinding:
    signature: Signature
    is_fatal: bool
    quote: Quote
    rank: int | None
    repeats: int
    command: str
    """The command that tests the machine for this error."""
    false_success: Quote | None
    """A later line that says that all went well."""
    followers: list[Follower]

    @classmethod
    def of(cls, incident: Incident) -> LogFinding:
        root = incident.root
        later = [event for event in incident.followers if event.line.number > root.line.number]
        claims = [event.false_success for event in incident.events if event.false_success]
        whole_text = " ".join(event.line.text for event in incident.events)
        return cls(
            signature=root.signature,
            is_fatal=incident.is_fatal,
            quote=Quote.of(root.line),
            rank=root.rank,
            repeats=root.repeats,
            command=root.signature.command_for(whole_text),
            false_success=Quote.of(claims[0]) if claims else None,
            followers=[Follower(event.signature.kind, Quote.of(event.line)) for event in later[:MOST_FOLLOWERS]],
        )

    @property
    def kind(self) -> str:
        return self.signature.kind

    @property
    def message(self) -> str:
        return self.quote.message

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "signature": self.signature.name,
            "fatal": self.is_fatal,
            "line": self.quote.line,
            "message": self.message,
            "rank": self.rank,
            "repeats": self.repeats,
            "cause": self.signature.cause,
            "next_step": self.signature.step,
            "command": self.command,
            "false_success": asdict(self.false_success) if self.false_success else None,
            "followed_by": [{"kind": follower.kind, **asdict(follower.quote)} for follower in self.followers],
        }

    def lines(self) -> Iterator[tuple[str, str]]:
        """Lines of text, each with its style."""
        if self.is_fatal:
            yield f"ERROR {self._heading()}", "red"
        else:
            yield f"WARNING {self._heading()}", "yellow"
        yield f"  > {self.message}", "bold"
        if self.false_success:
            yield f"  false success: line {self.false_success.line:,} still says: {self.false_success.message}", "red"
        yield f"  cause: {self.signature.cause}", "plain"
        yield f"  next step: {self.signature.step}", "plain"
        yield f"  probe: {self.command}", "plain"
        for follower in self.followers:
            yield f"  then, line {follower.quote.line:,}: {follower.quote.message[:SHOWN_FOLLOWER_LENGTH]}", "plain"

    def _heading(self) -> str:
        kind = "unknown error" if self.signature.name in (UNKNOWN, WRAPPER) else self.kind
        heading = f"{kind}: line {self.quote.line:,}"
        if self.rank is not None:
            heading += f", rank {self.rank}"
        if self.repeats > 1:
            heading += f", and at least {self.repeats - 1:,} more like it"
        return heading
