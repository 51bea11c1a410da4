"""Trains a tiny layer, so many steps at a time."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import sys
import time
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from pytest_devcompat.worker.tasks import workloads_of

if TYPE_CHECKING:
    from pytest_devcompat.worker.serve import Server

_trainers: list[Callable[[Any, Any], float]] = []
_random = np.random.RandomState(0)


def steps(server: Server, batches: list[int]) -> dict[str, Any]:
    workloads = workloads_of(server)
    if not _trainers:
        _trainers.append(workloads.trainer(3, 2))
    durations, losses = [], []
    for batch in batches:
        x = _random.uniform(-1, 1, (batch, 3)).astype("float32")
        y = x[:, :2] + 5  # far from where any new layer starts
        started = time.perf_counter()
        losses.append(_trainers[0](x, y))
        durations.append(time.perf_counter() - started)
    _tidy_up()
    # The fastest step, since other work on the machine can only make one slower.
    return {"seconds": min(durations), "loss": float(np.mean(losses)), "device_bytes": workloads.device_bytes()}


def _tidy_up() -> None:
    """Garbage would pass for a leak, and free pages that the allocator keeps would hide one."""
    gc.collect()
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # only glibc has it
            ctypes.CDLL(None).malloc_trim(0)
