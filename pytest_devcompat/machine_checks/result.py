"""What one check of the machine found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Verdict = Literal["pass", "leak", "slowdown", "wrong", "crash", "timeout", "error", "not-run"]


@dataclass
class Result:
    verdict: Verdict
    message: str
    measured: dict[str, Any] = field(default_factory=dict)
    known: str | None = None
    """The ID of the framework's known defect that this is."""
