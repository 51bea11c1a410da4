"""Watches a job to its end, and judges it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.guarding.view import FileView
from pytest_devcompat.logs.explanation import described
from pytest_devcompat.monitor.growth import Growth, growth_of
from pytest_devcompat.monitor.job import Job
from pytest_devcompat.monitor.samples import CPU, HOST, Sampler, Series
from pytest_devcompat.system import memory
from pytest_devcompat.system.memory import in_words

LEAST_SECONDS = 3
SHORT_JOB_SECONDS = 2 * LEAST_SECONDS
LEAST_SHARE = 0.02
"""Of what the job held before: a large job's memory creeps by more than a small one's."""
WARM_UPS = (0.25, 0.5)
"""The second is for a job that takes long to start, or a leak that does."""


@dataclass(frozen=True)
class Limits:
    interval: float
    duration: float | None
    warm_up: float | None
    leak_bytes: int
    cap: int | None


@dataclass
class Soak:
    command: Sequence[str]
    status: int | None
    """None if the job was stopped."""
    seconds: float
    series: dict[str, Series]
    findings: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    was_judged_for_leaks: bool = True
    was_seen_to_end: bool = True

    @property
    def has_failed(self) -> bool:
        return any(finding["fatal"] for finding in self.findings)

    @property
    def lacks_evidence(self) -> bool:
        """A short job that came to its end had no time to leak. One that was cut short might have."""
        return not (self.was_judged_for_leaks or (self.was_seen_to_end and self.seconds < SHORT_JOB_SECONDS))

    def lines(self) -> Iterator[tuple[str, str]]:
        for finding in self.findings:
            if "line" in finding:
                yield from described(finding)
            else:
                yield f"ERROR {finding['kind']}: {finding['message']}", "red"
        yield from ((f"note: {note}", "yellow") for note in self.notes)
        ending = "was stopped" if self.status is None else f"exited with {self.status}"
        hidden = ", in spite of that" * (self.status == 0 and self.has_failed)
        peak = f"its host memory peaked at {in_words(self.series[HOST].peak)}"
        yield f"The job {ending} after {duration_in_words(self.seconds)}{hidden}; {peak}.", "plain"
        if self.has_failed:
            return
        if self.lacks_evidence:
            yield (
                "Too little was seen to tell whether it leaks. Watch it for longer, or shorten --warm-up.",
                "red",
            )
        else:
            yield "No leak or fatal error found." if self.was_judged_for_leaks else "No fatal error found.", "green"


def soak(
    command: Sequence[str], limits: Limits, on_output: Callable[[bytes], None], on_sample: Callable[[Sampler], None]
) -> Soak:
    """Ctrl-C ends the job, and what was seen until then is judged."""
    sampler, status, is_over_the_cap = Sampler(), None, False
    job = Job(command, on_output, FileView())  # this is the user's real run, so it writes its real files
    sampler.follow(job)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            while not is_over_the_cap and (status := job.wait(limits.interval)) is None:
                sampler.sample(job)
                on_sample(sampler)
                is_over_the_cap = bool(limits.cap and sampler.series[HOST].latest > limits.cap)
                if limits.duration and sampler.seconds >= limits.duration:
                    break
    finally:
        result = Soak(command, status, sampler.seconds, sampler.end(), notes=sampler.notes)
        errors = job.findings()  # before it is stopped, which makes errors of its own
        if status is None:
            job.stop()
    if status is None:  # Ctrl-C has reached the job too
        errors = [error for error in errors if error["signature"] not in ("interrupted", "wrapper")]
    result.findings = [*(e for e in errors if e["fatal"]), *_leaks(result, limits)]
    if is_over_the_cap:
        result.findings.append(_fatal("out-of-memory", f"the job went over the cap of {in_words(limits.cap or 0)}"))
    if status and not any(error["fatal"] for error in errors):
        result.findings.append(_fatal("exit-status", f"the job exited with {status}, and its output does not say why"))
    result.findings += [error for error in errors if not error["fatal"]]
    if count := job.left_behind():
        result.notes.append(f"{count} of the job's processes still run, and are no longer watched")
    result.was_seen_to_end = status is not None and not count
    return result


def duration_in_words(seconds: float) -> str:
    for unit, factor in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * factor:
            return f"{seconds / factor:,.1f} {unit}"
    return f"{seconds:.0f} s"


def _fatal(kind: str, message: str, **more: Any) -> dict[str, Any]:
    return {"kind": kind, "fatal": True, "message": message, **more}


def _leaks(result: Soak, limits: Limits) -> Iterator[dict[str, Any]]:
    for name, series in result.series.items():
        if name == CPU or not series.is_the_jobs:
            continue
        growths = _growths(series, limits)
        if not growths and name == HOST:
            result.was_judged_for_leaks = False
            result.notes.append("the job was too short to be judged for leaks")
        if leak := next(
            (g for g in growths if g.is_steady and g.rise >= max(limits.leak_bytes, LEAST_SHARE * g.first)), None
        ):
            left = (memory.available() if name == HOST else max(0, series.total - leak.last)) / leak.rate
            rate = f"{name} grows steadily by {in_words(60 * leak.rate)} a minute"
            message = f"{rate}, and would run out after {duration_in_words(left)} more"
            yield _fatal("leak", message, series=name, bytes_per_second=round(leak.rate), seconds_left=round(left))


def _growths(series: Series, limits: Limits) -> list[Growth]:
    points = [point for point in series.points if point[0] >= (limits.warm_up or 0)]
    if not points or points[-1][0] - points[0][0] < LEAST_SECONDS:
        return []
    return list(filter(None, (growth_of(points, share) for share in ((0, 0.5) if limits.warm_up else WARM_UPS))))
