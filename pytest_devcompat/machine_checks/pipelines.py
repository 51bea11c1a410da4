"""Checks that the framework's own data loader, with worker processes, gives each sample once and unchanged."""

from __future__ import annotations

import shutil
import sys
from dataclasses import asdict, dataclass, replace

from pytest_devcompat.machine_checks.context import CheckContext
from pytest_devcompat.machine_checks.result import Result, Verdict
from pytest_devcompat.system.memory import GB, in_words

DELAY_SECONDS = {"smoke": 2, "default": 10, "deep": 330}
"""How late the late consumer is at each level. MindSpore's queues give up after five minutes."""
SMALL_SHARED_MEMORY = 1 * GB


@dataclass(frozen=True)
class _LoaderRun:
    """The arguments of `read` in `worker/tasks/pipeline.py`."""

    count: int = 48
    side: int = 8
    """The height and the width of each image."""
    batch: int = 4
    workers: int = 2
    shared: bool = False
    """Whether the batches go through shared memory."""
    epochs: int = 1
    delay: float = 0


def worker_processes(context: CheckContext) -> Result:
    return _read(context, _LoaderRun())


def shared_memory(context: CheckContext) -> Result:
    """The batches have the size that an image classifier uses."""
    free = _free_shared_memory()
    run = _LoaderRun(count=256, side=224, batch=32, shared=True)
    # A loader crashes when shared memory is full. `context.run` makes a result of that, so that it gets the advice.
    result = context.run(lambda _: _read(context, run, detail=", in batches of 18 MB"))
    if free is None or free >= SMALL_SHARED_MEMORY or result.verdict is Verdict.NOT_RUN:
        return result
    advice = f"/dev/shm has only {in_words(free)} free. In a container, raise --shm-size"
    return replace(result, message=f"{result.message}; {advice}")


def second_epoch(context: CheckContext) -> Result:
    return _read(context, _LoaderRun(epochs=3, shared=True), detail=", in each of 3 epochs")


def late_consumer(context: CheckContext) -> Result:
    delay = DELAY_SECONDS[context.settings.level]
    return _read(context, _LoaderRun(shared=True, delay=delay), detail=f", to a consumer that began {delay} s late")


def _read(context: CheckContext, run: _LoaderRun, detail: str = "") -> Result:
    """`detail` ends the message of a pass."""
    with context.process() as process:
        reply = process.perform("pipeline.read", extra_seconds=run.delay, **asdict(run))
    for epoch, order in enumerate(reply["orders"], start=1):
        if sorted(order) != list(range(run.count)):
            found = f"{len(order)} samples, {len(set(order))} of them different"
            return Result(Verdict.WRONG, f"epoch {epoch} gave {found}, and the data set has {run.count}")
        if order != sorted(order):
            return Result(Verdict.WRONG, f"epoch {epoch} changed the order of the samples, with shuffling off")
    if reply["corrupt"]:
        return Result(Verdict.WRONG, f"{reply['corrupt']} samples arrived with other values than they were given")
    if not reply["worker_processes"]:
        return Result(Verdict.NOT_RUN, "the samples were right, but the loader used no worker process")
    return Result(Verdict.PASS, f"{run.count} samples came right from worker processes{detail}")


def _free_shared_memory() -> int | None:
    if sys.platform != "linux":
        return None
    try:
        return shutil.disk_usage("/dev/shm").free
    except OSError:
        return None
