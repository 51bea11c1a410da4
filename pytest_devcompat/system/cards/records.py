"""What a vendor's tool says about the cards of one kind."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Holder:
    """A process that uses a card."""

    pid: int
    name: str
    used_mb: int


@dataclass
class Card:
    """A field that the tool does not report is empty or 0."""

    name: str = ""
    used_mb: int = 0
    total_mb: int = 0
    holders: list[Holder] = field(default_factory=list)
    uuid: str = ""
    health: str = ""

    @property
    def busy(self) -> str:
        """Why the card counts as in use. It is empty for a free card."""
        if len(self.holders) == 1:
            return "1 other process on it"
        if self.holders:
            return f"{len(self.holders)} other processes on it"
        # A container cannot see the processes of other containers, but it sees the memory that they take.
        if self.total_mb and self.used_mb > self.total_mb / 2:
            return f"{self.used_mb} of {self.total_mb} MB in use"
        return ""


@dataclass(frozen=True)
class ToolFailure:
    message: str
    timed_out: bool = False

    @classmethod
    def timeout(cls, tool: str, seconds: float) -> ToolFailure:
        return cls(f"{tool} hangs: it gave no answer within {seconds:g} s", timed_out=True)


@dataclass
class Survey:
    cards: list[Card] = field(default_factory=list)
    """They are in the order in which frameworks number them."""
    versions: dict[str, str] = field(default_factory=dict)
    """The versions of `driver` and `cann`, where they are known."""
    failure: ToolFailure | None = None
    """It is set if the vendor's tool is installed, but fails."""

    def card(self, index: int) -> Card:
        """Returns an empty card if the tool does not list one with this index."""
        return self.cards[index] if index < len(self.cards) else Card()
