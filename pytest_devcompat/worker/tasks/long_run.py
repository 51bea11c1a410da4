"""Trains a tiny linear layer, a few steps for each request."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import sys
import time
from typing import TYPE_CHECKING, Any, Callable

import numpy as np

from pytest_devcompat.worker.tasks import workloads_of

if TYPE_CHECKING:
    from pytest_devcompat.worker.serve import Server

INPUTS = 3
OUTPUTS = 2
TARGET_OFFSET = 5
"""It puts the targets far from the outputs of any new layer, so that the loss must fall."""

_random = np.random.RandomState(0)


def steps(server: Server, batches: list[int]) -> dict[str, Any]:
    """Makes one step for each batch size."""
    train_step = _train_step(server)
    durations = []
    losses = []
    for batch in batches:
        x = _random.uniform(-1, 1, (batch, INPUTS)).astype("float32")
        y = x[:, :OUTPUTS] + TARGET_OFFSET
        started = time.perf_counter()
        losses.append(train_step(x, y))
        durations.append(time.perf_counter() - started)
    _free_unused_memory()
    return {
        # The fastest step counts, because other work on the machine can only make a step slower.
        "seconds": min(durations),
        "loss": float(np.mean(losses)),
        "device_bytes": workloads_of(server).device_bytes(),
    }


@functools.lru_cache(maxsize=None)
def _train_step(server: Server) -> Callable[[Any, Any], float]:
    """It is cached, so that every request trains the same layer."""
    return workloads_of(server).trainer(INPUTS, OUTPUTS)


def _free_unused_memory() -> None:
    """Garbage would look like a leak, and free pages that the allocator keeps would hide one."""
    gc.collect()
    if sys.platform == "linux":
        # Only glibc has this function.
        with contextlib.suppress(AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
