"""One rank, as a framework's launcher starts it: `python launch.py --rank FOLDER PACKAGE PACKAGE_FOLDER KIND`.

It tells how far it has come through a file of its own, which can be read even while it hangs.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import signal
import sys
import time
from typing import IO, Any

from pytest_devcompat.worker.execute import describe_error
from pytest_devcompat.worker.loading import register_backend

ELEMENTS = 1 << 16
LINGER_SECONDS = 10
"""A rank waits this long after an error. Otherwise the launcher would end the others before they can be examined."""


def main() -> None:
    folder, backend, backend_folder, kind = sys.argv[2:]
    register_backend(backend, backend_folder)
    # MindSpore's scheduler runs the same command, but is no rank.
    role = "scheduler" if os.environ.get("MS_ROLE") == "MS_SCHED" else "rank"
    stem = os.path.join(folder, f"{role}-{os.getpid()}")
    rank_variable = os.environ.get("DEVCOMPAT_RANK_IS_IN", "RANK")
    with open(stem + ".jsonl", "w") as journal, open(stem + ".stack", "w") as stack:
        faulthandler.register(signal.SIGUSR1, stack, all_threads=True)
        _tell(journal, pid=os.getpid(), rank=os.environ.get(rank_variable), stage="import")
        try:
            _exchange(backend, kind, journal)
        except Exception as error:
            _tell(journal, error=describe_error(error))
            time.sleep(LINGER_SECONDS)
            raise


def _tell(journal: IO[str], **fields: Any) -> None:
    print(json.dumps(fields), file=journal, flush=True)


def _exchange(backend: str, kind: str, journal: IO[str]) -> None:
    calls = importlib.import_module(backend + ".calls")
    workloads = importlib.import_module(backend + ".workloads")
    import numpy as np  # This is late, so that a missing NumPy is reported like any other error.

    _tell(journal, stage="join")
    rank, size = workloads.join_ranks(kind)
    _tell(journal, rank=rank, size=size)
    pattern = np.arange(ELEMENTS) % 101 + 1.0
    parts = [pattern * (other + 1) for other in range(size)]
    last_rank = size - 1
    collectives = (
        ("all_reduce", (), np.sum(parts, axis=0)),
        ("broadcast", (last_rank,), parts[last_rank]),
        ("all_gather", (), np.concatenate(parts)),
    )
    for name, arguments, expected in collectives:
        _tell(journal, stage=name)
        result = getattr(workloads, name)(calls.tensor(parts[rank], "float32"), *arguments)
        calls.synchronize()
        fault = _fault_of(calls.to_numpy(result), expected, calls.device_of(result), kind)
        if fault:
            _tell(journal, wrong=f"{name} {fault}")
    _tell(journal, stage="done")


def _fault_of(values: Any, expected: Any, place: str | None, kind: str) -> str:
    if values.shape != expected.shape:
        return f"gives shape {values.shape}, expected {expected.shape}"
    is_off = values != expected
    if is_off.any():
        return f"gives {values[is_off][0]:g} where {expected[is_off][0]:g} is right"
    if place and not place.startswith(kind):
        return f"leaves its result on {place}"
    return ""
