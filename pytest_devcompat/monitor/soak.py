"""Watches a job to its end, and judges its memory, its output and its exit status."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pytest_devcompat.guarding.view import FileView
from pytest_devcompat.logs.error_kinds import OUT_OF_MEMORY
from pytest_devcompat.logs.finding import LogFinding
from pytest_devcompat.logs.signatures import INTERRUPTED, WRAPPER
from pytest_devcompat.monitor.growth import Growth, growth_of
from pytest_devcompat.monitor.job import Job
from pytest_devcompat.monitor.samples import CPU, HOST_MEMORY, Sampler, Series
from pytest_devcompat.monitor.soak_result import JobFailure, Leak, SoakResult, duration_in_words
from pytest_devcompat.system import memory
from pytest_devcompat.system.memory import in_words

LEAST_SECONDS = 3
"""A series must cover this long after the warm-up to be judged for leaks."""
LEAST_LEAK_SHARE = 0.02
"""A leak must add this share to what the job held before, since a large job's memory creeps by more."""
DEFAULT_WARM_UP_SHARE = 0.25
LATE_WARM_UP_SHARE = 0.5
"""The last half of a run is judged by itself too, for a job that starts slowly or a leak that starts late."""


@dataclass(frozen=True)
class SoakOptions:
    """The options of `devcompat soak`. Times are in seconds, and sizes in bytes."""

    interval: float
    duration: float | None
    warm_up: float | None
    least_leak: int
    memory_cap: int | None


def soak(
    command: Sequence[str],
    options: SoakOptions,
    on_output: Callable[[bytes], None],
    on_sample: Callable[[Sampler], None],
) -> SoakResult:
    """Ctrl-C ends the job, and what was seen until then is judged."""
    sampler = Sampler()
    # This is the user's real run, so it writes the real files.
    job = Job(command, FileView(), on_output)
    sampler.watch_cards(job)
    status = None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            status = _watch(job, sampler, options, on_sample)
    finally:
        seconds = sampler.seconds
        series = sampler.end()
        # The output is judged before the job is stopped, because stopping it causes errors too.
        in_output = job.findings()
        if status is None:
            job.stop()

    notes = list(sampler.notes)
    was_judged_for_leaks = bool(_growths(series[HOST_MEMORY], options))
    if not was_judged_for_leaks:
        notes.append("the job was too short to be judged for leaks")
    left_behind = len(job.living_processes())
    if left_behind:
        notes.append(f"{left_behind} of the job's processes still run, and are no longer watched")
    return SoakResult(
        command=command,
        status=status,
        seconds=seconds,
        series=series,
        findings=_findings(in_output, status, series, options),
        notes=notes,
        was_judged_for_leaks=was_judged_for_leaks,
        was_seen_to_end=status is not None and not left_behind,
    )


def _watch(job: Job, sampler: Sampler, options: SoakOptions, on_sample: Callable[[Sampler], None]) -> int | None:
    """Returns the job's exit status, or None if the job has to be stopped."""
    while True:
        status = job.wait(options.interval)
        if status is not None:
            return status
        sampler.sample_host(job)
        on_sample(sampler)
        if options.memory_cap and sampler.series[HOST_MEMORY].latest > options.memory_cap:
            return None
        if options.duration and sampler.seconds >= options.duration:
            return None


def _findings(
    in_output: Sequence[LogFinding], status: int | None, series: Mapping[str, Series], options: SoakOptions
) -> list[LogFinding | JobFailure]:
    """The fatal ones come first."""
    if status is None:
        # Ctrl-C has reached the job too, and what the job prints about that is no fault.
        in_output = [finding for finding in in_output if finding.signature.name not in (INTERRUPTED, WRAPPER)]
    errors = [finding for finding in in_output if finding.is_fatal]
    warnings = [finding for finding in in_output if not finding.is_fatal]

    failures: list[JobFailure] = list(find_leaks(series, options))
    if options.memory_cap and series[HOST_MEMORY].latest > options.memory_cap:
        failures.append(JobFailure(OUT_OF_MEMORY, f"the job went over the cap of {in_words(options.memory_cap)}"))
    if status and not errors:
        failures.append(JobFailure("exit-status", f"the job exited with {status}, and its output does not say why"))
    return [*errors, *failures, *warnings]


def find_leaks(all_series: Mapping[str, Series], options: SoakOptions) -> list[Leak]:
    leaks = []
    for name, series in all_series.items():
        if name == CPU or not series.is_the_jobs:
            continue
        for growth in _growths(series, options):
            if growth.is_steady and growth.rise >= max(options.least_leak, LEAST_LEAK_SHARE * growth.first):
                leaks.append(_leak(name, series, growth))
                break
    return leaks


def _leak(name: str, series: Series, growth: Growth) -> Leak:
    bytes_left = memory.available() if name == HOST_MEMORY else max(0, series.card_bytes - growth.last)
    seconds_left = bytes_left / growth.rate
    message = (
        f"{name} grows steadily by {in_words(60 * growth.rate)} a minute, "
        f"and would run out after {duration_in_words(seconds_left)} more"
    )
    return Leak("leak", message, name, bytes_per_second=round(growth.rate), seconds_left=round(seconds_left))


def _growths(series: Series, options: SoakOptions) -> list[Growth]:
    """The growth after the warm-up, and that in the last half. The list is empty if the series is too short."""
    if options.warm_up:
        points = [(seconds, value) for seconds, value in series.points if seconds >= options.warm_up]
        warm_up_share = 0.0
    else:
        points = series.points
        warm_up_share = DEFAULT_WARM_UP_SHARE
    if not points or points[-1][0] - points[0][0] < LEAST_SECONDS:
        return []
    growths = [growth_of(points, warm_up_share), growth_of(points, LATE_WARM_UP_SHARE)]
    return [growth for growth in growths if growth]
