"""What a framework's launcher must know. A backend's `ranks.py` turns it into a command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Ranks:
    """The processes of one distributed job, as one of its machines sees them."""

    python: str
    script: Sequence[str]
    """The script that each rank runs, and its arguments."""
    folder: Path
    kind: str
    """The kind of device, such as "npu"."""
    counts: Sequence[int]
    """How many ranks each machine has."""
    node: int
    """This machine's index in `counts`."""
    master: str
    port: int
    own_address: str
    seconds: float

    @property
    def local(self) -> int:
        """How many ranks this machine has."""
        return self.counts[self.node]


RANK_IS_IN = "DEVCOMPAT_RANK_IS_IN"
"""Each launcher tells a process its rank in a variable of its own. This variable holds that variable's name."""


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]


def as_flags(options: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in options.items()]
