"""Finds the largest batch with which a command fits in memory."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import FileView
from pytest_devcompat.logs.signatures import ANY_KIND, signatures
from pytest_devcompat.monitor.job import Job
from pytest_devcompat.system.memory import in_words

PLACEHOLDER = "{batch}"
WATCH_SECONDS = 0.02
_KILLED = (-getattr(signal, "SIGKILL", 9), 137)
"""By the system, as for want of memory; the second is how a shell reports it."""


@dataclass(frozen=True)
class Trial:
    batch: int
    fits: bool
    why: str


def largest_that_fits(fits: Callable[[int], bool], start: int, most: int) -> int:
    """0 if not even 1 does. Doubles and then halves, so that no try is far beyond what fits."""
    good, bad, size = 0, most + 1, min(start, most)
    while bad - good > 1:
        if fits(size):
            good = size
        else:
            bad = size
        size = min(2 * good, most) if bad > most else (good + bad) // 2
    return good


def try_batch(
    command: Sequence[str], batch: int, cap: int, seconds: float | None, is_sound: bool, view: FileView
) -> Trial:
    """A job that still runs after `seconds` fits. Raises SetupError if it fails for another reason than memory.

    `is_sound` says that a smaller batch has run, so that a failure with no cause can be put down to the size.
    """
    job = Job([word.replace(PLACEHOLDER, str(batch)) for word in command], lambda block: None, view)
    started, peak, status = time.monotonic(), 0, None
    try:
        while peak <= cap and (status := job.wait(WATCH_SECONDS)) is None:
            peak = max(peak, job.usage()[0])
            if seconds and time.monotonic() - started > seconds:
                break
    finally:
        job.stop(grace=0)
    errors = [finding for finding in job.findings() if finding["fatal"]]
    if peak > cap:
        return Trial(batch, False, f"it went over the cap of {in_words(cap)} on host memory")
    if errors and errors[0]["kind"] == "out-of-memory":
        return Trial(batch, False, errors[0]["message"])
    if status in _KILLED:
        return Trial(batch, False, "it was killed, as the system does when memory runs out")
    if errors or status:
        cause = errors[0]["message"] if errors else f"exit status {status}"
        if is_sound and (not errors or errors[0]["signature"] in _without_a_cause()):
            return Trial(batch, False, f"it failed with no cause given: {cause}")
        advice = f". {view.advice}." if view.advice else ""
        raise SetupError(f"with a batch of {batch} the job fails, and not for want of memory: {cause}{advice}")
    return Trial(batch, True, f"{in_words(peak)} of host memory")


def _without_a_cause() -> list[str]:
    return [signature.name for signature in signatures() if ANY_KIND in signature.effect_of]
