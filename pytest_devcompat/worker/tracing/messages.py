"""What the host and the process of a traced script tell each other, through two JSON files in one folder."""

from __future__ import annotations

import enum
from dataclasses import dataclass

ORDER_FILE = "order.json"
TRACE_FILE = "trace.json"


@dataclass
class Order:
    """What to trace."""

    script: str
    arguments: list[str]
    steps: int
    seconds: float
    backends: dict[str, str]
    """For each framework that can be traced, the package that has its `tracing.py`."""


class Ending(str, enum.Enum):
    """Why tracing stopped."""

    ENOUGH_STEPS = "enough_steps"
    TIMEOUT = "timeout"
    SCRIPT_ENDED = "script_ended"
    SCRIPT_FAILED = "script_failed"
