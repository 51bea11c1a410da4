"""Keeps a CPU worker's threads together while cases run."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from typing import Iterator

_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """MindSpore's threads hand a kernel on by spinning, which across busy cores takes three times as long."""
    if _LIBC is None or os.environ.get("OMP_NUM_THREADS") != "1":
        yield
        return
    allowed, here = os.sched_getaffinity(0), {_LIBC.sched_getcpu()}
    with contextlib.suppress(OSError):  # a thread has just ended, or a sandbox forbids it
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), here)
    yield
    # The next ones may then start on whichever core is idle.
    with contextlib.suppress(OSError):
        os.sched_setaffinity(0, allowed)
