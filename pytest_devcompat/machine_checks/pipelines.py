"""The framework's own data loader, with worker processes."""

from __future__ import annotations

import contextlib
import shutil
import sys
from dataclasses import asdict, dataclass, replace

from pytest_devcompat.machine_checks.context import Rig
from pytest_devcompat.machine_checks.result import Result
from pytest_devcompat.system.memory import MB, in_words

LATENESS = {"smoke": 2, "default": 10, "deep": 330}
"""Seconds. The last is beyond the five minutes after which MindSpore's queues give up."""
SMALL_SHARED_MEMORY = 1024 * MB


@dataclass(frozen=True)
class _Reading:
    count: int = 48
    side: int = 8
    batch: int = 4
    workers: int = 2
    shared: bool = False
    epochs: int = 1
    delay: float = 0


def worker_processes(rig: Rig) -> Result:
    return _read(rig, _Reading(), "")


def shared_memory(rig: Rig) -> Result:
    """Batches of 32 images of 224 by 224, as a classifier has them."""
    free = None
    with contextlib.suppress(OSError):
        free = shutil.disk_usage("/dev/shm").free if sys.platform == "linux" else None
    result = rig.run(lambda rig: _read(rig, _Reading(256, 224, 32, shared=True), ", in batches of 18 MB"))
    if free is None or free >= SMALL_SHARED_MEMORY or result.verdict == "not-run":
        return result
    advice = f"/dev/shm has only {in_words(free)} free. In a container, raise --shm-size"
    return replace(result, message=f"{result.message}; {advice}")


def second_epoch(rig: Rig) -> Result:
    return _read(rig, _Reading(epochs=3, shared=True), ", in each of 3 epochs")


def late_consumer(rig: Rig) -> Result:
    delay = LATENESS[rig.settings.level]
    return _read(rig, _Reading(shared=True, delay=delay), f", to a consumer that began {delay} s late")


def _read(rig: Rig, reading: _Reading, circumstances: str) -> Result:
    with rig.process() as process:
        reply = process.perform("pipeline.read", reading.delay, **asdict(reading))
    for epoch, order in enumerate(reply["orders"], 1):
        if sorted(order) != list(range(reading.count)):
            found = f"{len(order)} samples, {len(set(order))} of them different"
            return Result("wrong", f"epoch {epoch} gave {found}, and the data set has {reading.count}")
        if order != sorted(order):
            return Result("wrong", f"epoch {epoch} changed the order of the samples, with shuffling off")
    if reply["spoilt"]:
        return Result("wrong", f"{reply['spoilt']} samples arrived with other values than they were given")
    if not reply["processes"]:
        return Result("not-run", "the samples were right, but the loader used no worker process")
    return Result("pass", f"{reading.count} samples came right from worker processes{circumstances}")
