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
import types
from typing import Any

ELEMENTS = 1 << 16
LINGER_SECONDS = 10
"""After an error: the launcher would end the other ranks before they could be asked where they are."""


def main() -> None:
    folder, backend, backend_folder, kind = sys.argv[2:]
    sys.modules[backend] = package = types.ModuleType(backend)
    package.__path__ = [backend_folder]
    # MindSpore's scheduler runs the same command, and is no rank.
    stem = os.path.join(
        folder, ("scheduler-" if os.environ.get("MS_ROLE") == "MS_SCHED" else "rank-") + str(os.getpid())
    )
    with open(stem + ".jsonl", "w") as journal, open(stem + ".stack", "w") as stack:

        def tell(**news: Any) -> None:
            print(json.dumps(news), file=journal, flush=True)

        faulthandler.register(signal.SIGUSR1, stack, all_threads=True)
        tell(pid=os.getpid(), rank=os.environ.get(os.environ.get("DEVCOMPAT_RANK_IS_IN", "RANK")), stage="import")
        try:
            _exchange(importlib.import_module(backend + ".calls"), backend, kind, tell)
        except Exception as error:
            tell(error=f"{type(error).__name__}: {error}"[:20000])
            time.sleep(LINGER_SECONDS)
            raise


def _exchange(calls: Any, backend: str, kind: str, tell: Any) -> None:
    import numpy as np

    workloads = importlib.import_module(backend + ".workloads")
    tell(stage="join")
    rank, size = workloads.join_ranks(kind)
    tell(rank=rank, size=size)
    parts = [(np.arange(ELEMENTS) % 101 + 1) * (other + 1.0) for other in range(size)]
    for stage, expected, arguments in (
        ("all_reduce", sum(parts), ()),
        ("broadcast", parts[-1], (size - 1,)),
        ("all_gather", np.concatenate(parts), ()),
    ):
        tell(stage=stage)
        result = getattr(workloads, stage)(calls.tensor(parts[rank], "float32"), *arguments)
        calls.synchronize()
        place, values = calls.device_of(result), calls.to_numpy(result)
        if values.shape != np.shape(expected):
            tell(wrong=f"{stage} gives shape {values.shape}, expected {np.shape(expected)}")
        elif (values != expected).any():
            off = values != expected
            tell(wrong=f"{stage} gives {values[off][0]:g} where {np.asarray(expected)[off][0]:g} is right")
        elif place and not place.startswith(kind):
            tell(wrong=f"{stage} leaves its result on {place}")
    tell(stage="done")
