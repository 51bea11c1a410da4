"""Takes memory block by block, and gives it back."""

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

WIDTH = 1024
_blocks: list[Any] = []


def open_device(server: Server, kind: str, index: int | None, whole: bool) -> dict[str, Any]:
    (workloads_of(server).open_whole if whole else server.calls.open_device)(kind, index)
    server.calls.warm_up()
    return {"pid": os.getpid()}


def limit(server: Server, more: int) -> dict[str, Any]:
    """Makes the system refuse the process this many bytes beyond what it has. Linux only."""
    if sys.platform == "linux":
        import resource

        with open("/proc/self/status") as status:
            held = int(re.findall(r"VmData:\s*(\d+)", status.read())[0]) << 10
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        resource.setrlimit(resource.RLIMIT_DATA, (held + more if hard < 0 else min(hard, held + more), hard))
    return {}


def take(server: Server, size: int) -> dict[str, Any]:
    block = workloads_of(server).filled(size // 4, float(len(_blocks) % 2000 + 1))
    server.calls.synchronize()
    _blocks.append(block)
    return {}


def spoilt_blocks(server: Server) -> dict[str, Any]:
    """Each has its own value, so blocks that share memory show too."""
    extremes = workloads_of(server).extremes
    return {"count": sum(extremes(block) != [place % 2000 + 1] * 2 for place, block in enumerate(_blocks))}


def give_back(server: Server, count: int | None = None) -> dict[str, Any]:
    del _blocks[-count if count else 0 :]
    gc.collect()
    workloads_of(server).release_cache()
    return {}


def train(server: Server) -> dict[str, Any]:
    """One step of a new layer. The loss is about 1 whatever its weights are."""
    return {"loss": workloads_of(server).trainer(WIDTH, 1)(np.zeros((2, WIDTH), "float32"), np.ones((2, 1), "float32"))}
