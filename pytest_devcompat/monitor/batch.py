"""Finds the largest batch size with which a command fits in memory."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import FileView
from pytest_devcompat.logs.error_kinds import OUT_OF_MEMORY
from pytest_devcompat.logs.finding import LogFinding
from pytest_devcompat.monitor.job import Job
from pytest_devcompat.system.memory import in_words

PLACEHOLDER = "{batch}"
POLL_SECONDS = 0.02
KILLED_STATUSES = (-9, 128 + 9)
"""How Python and a shell report SIGKILL, which the system sends when the host's memory runs out."""


@dataclass(frozen=True)
class Attempt:
    """One run of the job. The fields are keys of `--json`."""

    batch: int
    fits: bool
    why: str


@dataclass(frozen=True)
class _Ending:
    status: int | None
    """None if the job was stopped."""
    peak_memory: int
    first_error: LogFinding | None


def largest_that_fits(fits: Callable[[int], bool], start: int, most: int) -> int:
    """Returns 0 if not even 1 fits.

    The size doubles until it does not fit, and then the gap is halved. So no attempt is far beyond what fits.
    """
    largest_good = 0
    smallest_bad = most + 1
    size = min(start, most)
    while smallest_bad - largest_good > 1:
        if fits(size):
            largest_good = size
        else:
            smallest_bad = size
        has_fit_each_time = smallest_bad > most
        size = min(2 * largest_good, most) if has_fit_each_time else (largest_good + smallest_bad) // 2
    return largest_good


def try_batch(
    command: Sequence[str], batch: int, view: FileView, *, cap: int, seconds: float | None, smaller_has_fit: bool
) -> Attempt:
    """A job that still runs after `seconds` fits. Raises SetupError if it fails for another reason than memory."""
    command = [word.replace(PLACEHOLDER, str(batch)) for word in command]
    ending = _run(command, view, cap, seconds)
    error = ending.first_error
    if ending.peak_memory > cap:
        return Attempt(batch, False, f"it went over the cap of {in_words(cap)} on host memory")
    if error and error.kind == OUT_OF_MEMORY:
        return Attempt(batch, False, error.message)
    if ending.status in KILLED_STATUSES:
        return Attempt(batch, False, "it was killed, as the system does when memory runs out")
    if not error and not ending.status:
        return Attempt(batch, True, f"{in_words(ending.peak_memory)} of host memory")

    cause = error.message if error else f"exit status {ending.status}"
    gives_no_cause = error is None or error.signature.is_symptom
    if smaller_has_fit and gives_no_cause:
        # The job itself works, so the size is to blame.
        return Attempt(batch, False, f"it failed with no cause given: {cause}")
    advice = f". {view.advice}." if view.advice else ""
    raise SetupError(f"with a batch of {batch} the job fails, and not for want of memory: {cause}{advice}")


def _run(command: Sequence[str], view: FileView, cap: int, seconds: float | None) -> _Ending:
    job = Job(command, view)
    started = time.monotonic()
    peak_memory = 0
    status = None
    try:
        while peak_memory <= cap:
            status = job.wait(POLL_SECONDS)
            if status is not None:
                break
            peak_memory = max(peak_memory, job.usage().memory)
            if seconds and time.monotonic() - started > seconds:
                break
    finally:
        job.kill()
    errors = [finding for finding in job.findings() if finding.is_fatal]
    return _Ending(status, peak_memory, errors[0] if errors else None)
