"""What a framework's launcher must know. A backend's `ranks.py` turns it into a command."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Ranks:
    python: str
    script: Sequence[str]
    folder: Path
    kind: str
    counts: Sequence[int]
    """Of ranks, on each machine."""
    node: int
    master: str
    port: int
    own_address: str
    seconds: float

    @property
    def local(self) -> int:
        return self.counts[self.node]


RANK_IS_IN = "DEVCOMPAT_RANK_IS_IN"
"""A variable that names the one in which the launcher tells each process its rank."""

Launch = tuple[list[str], dict[str, str]]
"""A command, and the variables that it needs."""
