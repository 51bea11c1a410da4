"""The result of a soak, as JSON and as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_devcompat.logs.finding import LogFinding
from pytest_devcompat.monitor.samples import HOST_MEMORY, Series
from pytest_devcompat.system.memory import in_words

SHORT_JOB_SECONDS = 6
"""A job that ends by itself within this time passes without being judged for leaks."""

_SECONDS_PER_UNIT = {"days": 86400, "h": 3600, "min": 60}


@dataclass(frozen=True)
class JobFailure:
    """A failure that was seen from outside, and not read in the job's output."""

    kind: str
    message: str

    @property
    def is_fatal(self) -> bool:
        return True

    def as_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "fatal": True, "message": self.message}

    def lines(self) -> Iterator[tuple[str, str]]:
        yield f"ERROR {self.kind}: {self.message}", "red"


@dataclass(frozen=True)
class Leak(JobFailure):
    series: str
    bytes_per_second: int
    seconds_left: int

    def as_json(self) -> dict[str, Any]:
        details = {"series": self.series, "bytes_per_second": self.bytes_per_second, "seconds_left": self.seconds_left}
        return super().as_json() | details


@dataclass(frozen=True)
class SoakResult:
    command: Sequence[str]
    status: int | None
    """None if the job was stopped."""
    seconds: float
    series: dict[str, Series]
    findings: Sequence[LogFinding | JobFailure]
    notes: Sequence[str]
    was_judged_for_leaks: bool
    was_seen_to_end: bool
    """The job ended by itself, and left no process behind."""

    @property
    def has_failed(self) -> bool:
        return any(finding.is_fatal for finding in self.findings)

    @property
    def lacks_evidence(self) -> bool:
        """A short job that came to its end had no time to leak. One that was stopped early might still have leaked."""
        is_short_job = self.was_seen_to_end and self.seconds < SHORT_JOB_SECONDS
        return not self.was_judged_for_leaks and not is_short_job

    def as_json(self) -> dict[str, Any]:
        return {
            "findings": [finding.as_json() for finding in self.findings],
            "status": self.status,
            "seconds": round(self.seconds, 2),
            "notes": self.notes,
            "series": {name: series.points for name, series in self.series.items()},
        }

    def lines(self) -> Iterator[tuple[str, str]]:
        """Lines of text, each with its style."""
        for finding in self.findings:
            yield from finding.lines()
        for note in self.notes:
            yield f"note: {note}", "yellow"
        yield self._ending_in_words(), "plain"
        if self.has_failed:
            return
        if self.lacks_evidence:
            yield "Too little was seen to tell whether it leaks. Watch it for longer, or shorten --warm-up.", "red"
        elif self.was_judged_for_leaks:
            yield "No leak or fatal error found.", "green"
        else:
            yield "No fatal error found.", "green"

    def _ending_in_words(self) -> str:
        ending = "was stopped" if self.status is None else f"exited with {self.status}"
        text = f"The job {ending} after {duration_in_words(self.seconds)}"
        if self.status == 0 and self.has_failed:
            text += ", in spite of that"
        return f"{text}; its host memory peaked at {in_words(self.series[HOST_MEMORY].peak)}."


def duration_in_words(seconds: float) -> str:
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.1f} {unit}"
    return f"{seconds:.0f} s"
