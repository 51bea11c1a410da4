"""How many host processes can probe the CPU at once."""

from __future__ import annotations

import math
import os
from pathlib import Path

from pytest_devcompat.system import memory

BYTES_FOR_A_HOST = 1 << 30
"""A host with a worker of each framework. Forked workers share the framework's pages, and spawned ones do not."""
_CGROUPS = Path("/sys/fs/cgroup")


def cpu_hosts(card_hosts: int) -> int:
    """A host and its worker take turns, so together they keep one core busy. Each card's host takes a core too."""
    by_cores = usable_cores() - card_hosts
    by_memory = memory.available() // BYTES_FOR_A_HOST - card_hosts
    return max(1, min(by_cores, by_memory))


def usable_cores(cgroups: Path = _CGROUPS) -> int:
    """A container often sees every core of the machine, but may use the time of only a few."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas(cgroups)])


def _quotas(cgroups: Path) -> list[int]:
    """Version 2 of cgroups has the quota and its period in one file, and version 1 in two."""
    quotas = []
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            words = " ".join((cgroups / name).read_text() for name in names).split()
            quota, period = map(int, words)
        except (OSError, ValueError):  # There is no such file, or the quota is "max".
            continue
        if quota > 0:
            quotas.append(math.ceil(quota / period))
    return quotas
