"""Allocates memory block by block, and frees it again."""

from __future__ import annotations

import gc
import os
import re
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_devcompat.worker.tasks import workloads_of

if TYPE_CHECKING:
    from pytest_devcompat.worker.serve import Server

LAYER_WIDTH = 1024
FLOAT32_BYTES = 4
DISTINCT_VALUES = 2000
"""Whole numbers up to this are exact even on a card that computes in float16."""

_blocks: list[Any] = []


def open_device(server: Server, kind: str, index: int | None, with_all_memory: bool) -> dict[str, Any]:
    """`with_all_memory` lifts the limit that a worker normally puts on the framework's memory pool."""
    if with_all_memory:
        workloads_of(server).open_whole(kind, index)
    else:
        server.calls.open_device(kind, index)
    server.calls.warm_up()
    return {"pid": os.getpid()}


def limit(server: Server, more: int) -> dict[str, Any]:
    """From now on the system gives the process only this many more bytes. It works on Linux only."""
    if sys.platform == "linux":
        import resource

        with open("/proc/self/status") as status:
            held_kb = int(re.findall(r"VmData:\s*(\d+)", status.read())[0])
        soft_limit = 1024 * held_kb + more
        _, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
        if hard_limit != resource.RLIM_INFINITY:
            soft_limit = min(soft_limit, hard_limit)
        resource.setrlimit(resource.RLIMIT_DATA, (soft_limit, hard_limit))
    return {}


def allocate(server: Server, size: int) -> dict[str, Any]:
    block = workloads_of(server).filled(size // FLOAT32_BYTES, _value_of_block(len(_blocks)))
    server.calls.synchronize()
    _blocks.append(block)
    return {}


def count_corrupt_blocks(server: Server) -> dict[str, Any]:
    count = 0
    for index, block in enumerate(_blocks):
        value = _value_of_block(index)
        if workloads_of(server).extremes(block) != [value, value]:
            count += 1
    return {"count": count}


def free(server: Server, count: int | None = None) -> dict[str, Any]:
    """Frees the last `count` blocks, or all of them."""
    if count is None:
        _blocks.clear()
    else:
        del _blocks[-count:]
    gc.collect()
    workloads_of(server).release_cache()
    return {}


def train(server: Server) -> dict[str, Any]:
    """Makes one step with a new layer. The inputs are 0 and the targets 1, so the loss is near 1 for any weights."""
    train_step = workloads_of(server).trainer(LAYER_WIDTH, 1)
    inputs = np.zeros((2, LAYER_WIDTH), "float32")
    targets = np.ones((2, 1), "float32")
    return {"loss": train_step(inputs, targets)}


def _value_of_block(index: int) -> float:
    """Each block has its own value, so that two blocks that share memory are noticed."""
    return float(index % DISTINCT_VALUES + 1)
