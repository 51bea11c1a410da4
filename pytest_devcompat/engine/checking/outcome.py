"""What one phase of one case came to."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    verdict: str = "pass"
    symptom: str = ""
    """A word for what was seen: value, shape, dtype, nonfinite, or the kind of an error."""
    message: str = ""
    detail: str = ""
    """Tells apart two failures with one symptom, and is the same for every case of one failure."""
    error_over_bound: float = 0.0
    relative_errors: tuple[float, ...] = ()
    """A sample of them, where the result is imprecise."""
    raised: bool = False
    poisoned: bool = False
    """The device was unusable afterwards, until a new process opened it."""
    late: bool = False
    """The phase itself ended well, and the failure came in the check after it."""
    ends_case: bool = False
    """No later phase could be run."""
    lowered: bool = False
    """Mixed precision left its mark on the result."""

    @property
    def signature(self) -> tuple[str, str, str]:
        return self.verdict, self.symptom, self.detail

    @property
    def is_right(self) -> bool:
        return self.verdict in ("pass", "fallback")

    @property
    def costs_worker(self) -> bool:
        return self.verdict in ("crash", "timeout") or self.poisoned


Outcomes = dict[str, Outcome]
"""By phase. A phase that was never reached is missing."""


def outcome_in(outcomes: Outcomes, phase: str) -> Outcome:
    """That of the phase, or of the earlier one that kept it from running."""
    return outcomes.get(phase) or next(reversed(outcomes.values()))


class OwnFault(Exception):
    """A mistake in a reference or a binding. It must never be recorded against the framework."""
