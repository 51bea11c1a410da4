"""How much can be allocated, and what happens when there is no more."""

from __future__ import annotations

import sys

from pytest_devcompat.engine.execution.process import RequestFailed, WorkerLost
from pytest_devcompat.logs.error_kinds import kind_of
from pytest_devcompat.machine_checks.context import Process, Rig, failure
from pytest_devcompat.machine_checks.result import Result
from pytest_devcompat.system import cards
from pytest_devcompat.system.memory import MB, in_words

BLOCK = 32 * MB
LEAST_CAP = 4 * BLOCK
MOST_BYTES = 1 << 39
"""More than any card has: blocks beyond that are not real."""
LOSS_SLACK = 1.5
"""A new layer's bias is within 1/32 of 0, so its loss is well within this factor of 1."""


def capacity(rig: Rig) -> Result:
    if obstacle := _obstacle(rig):
        return obstacle
    cap, free = rig.host_cap(), _free_on_card(rig)
    with rig.process(with_all_memory=True) as process:
        taken, end = _fill(process, cap)
        measured = {"bytes": taken, "host_cap": cap}
        if isinstance(end, WorkerLost) and end.timed_out:
            return failure(end, f"after {in_words(taken)}")
        spoilt = 0
        if not isinstance(end, WorkerLost):
            if end:  # room for the kernels that read the rest
                process.perform("memory.give_back", count=4)
            spoilt = process.perform("memory.spoilt_blocks")["count"]
    amount = f"{in_words(taken)} could be allocated"
    if spoilt:
        return Result("wrong", f"{amount}, but {spoilt} blocks do not hold what was written to them", measured)
    if end and taken < max(LEAST_CAP, (free if rig.device.is_accelerator else cap) / 2):
        return Result("error", f"only {amount}{f', of {in_words(free)} free' * bool(free)}: {end}", measured)
    return Result(
        "pass", amount + f"; the cap of {in_words(cap)} on host memory ended the search" * (not end), measured
    )


def running_out(rig: Rig) -> Result:
    if obstacle := _obstacle(rig, needs_a_limit=True):
        return obstacle
    cap = rig.host_cap()
    with rig.process(with_all_memory=True) as process:
        if not rig.device.is_accelerator:
            # Threads and pools are made at the first step, and are not what is to run out.
            process.perform("memory.train")
            process.perform("memory.limit", more=max(cap // 4, LEAST_CAP // 2 + 8 * MB))
        taken, end = _fill(process, cap)
        if not end:
            return Result("not-run", f"the cap of {in_words(cap)} on host memory came before memory ran out")
        if isinstance(end, WorkerLost):
            return failure(end, f"running out of memory, after {in_words(taken)}, is no error that can be caught")
        try:
            process.perform("memory.give_back")
            for _ in range(max(1, taken // BLOCK // 2)):
                process.perform("memory.take", size=BLOCK)
            spoilt, loss = process.perform("memory.spoilt_blocks")["count"], process.perform("memory.train")
        except (WorkerLost, RequestFailed) as error:
            return failure(error, "the process does not recover from running out of memory")
    vague = f", though it does not name memory ({end})" * (kind_of(str(end)) != "out-of-memory")
    if spoilt or not 1 / LOSS_SLACK < loss["loss"] < LOSS_SLACK:
        return Result("wrong", "after running out of memory, the process computes wrong values")
    return Result(
        "pass",
        f"after {in_words(taken)} it is an error that can be caught{vague}, and training can go on",
        {"bytes": taken},
    )


def _obstacle(rig: Rig, needs_a_limit: bool = False) -> Result | None:
    if rig.host_cap() < LEAST_CAP:
        return Result("not-run", f"it needs a cap of {in_words(LEAST_CAP)}, and has {in_words(rig.host_cap())}")
    if rig.device.is_accelerator and (busy := cards.survey(rig.device.kind).card(rig.device.index or 0).busy):
        return Result("not-run", f"filling {rig.device} would harm other jobs: {busy}")
    if needs_a_limit and not rig.device.is_accelerator and sys.platform != "linux":
        return Result("not-run", "only on Linux can a process be made to run out of host memory safely")
    return None


def _fill(process: Process, cap: int) -> tuple[int, Exception | None]:
    """What was taken, and the error unless the cap came first. A card's memory may be the host's, so it counts too."""
    before, taken = process.host_bytes(), 0
    while process.host_bytes() - before + BLOCK <= cap and taken < MOST_BYTES:
        try:
            process.perform("memory.take", size=BLOCK)
        except (WorkerLost, RequestFailed) as error:
            return taken, error
        taken += BLOCK
    return taken, None


def _free_on_card(rig: Rig) -> int:
    card = cards.survey(rig.device.kind).card(rig.device.index or 0)
    return (card.total_mb - card.used_mb) * MB
