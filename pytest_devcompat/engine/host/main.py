"""The main loop of a host process. `scheduling/host_process.py` starts it, and is the other side of its pipes."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import os
import pickle
import queue
import sys
import threading
import traceback
from pathlib import Path
from typing import IO, NoReturn

from pytest_devcompat.engine.execution.supervisor import RunEnded
from pytest_devcompat.engine.host.executor import Executor
from pytest_devcompat.engine.host.protocol import GREETING, Answer, Idle, Order, Setup
from pytest_devcompat.extension import load as load_extension


class _Channel:
    """An extension may print or read, so the pipes are moved away from stdout and stdin."""

    def __init__(self) -> None:
        self.orders: IO[bytes] = os.fdopen(os.dup(0), "rb")
        self._answers: IO[bytes] = os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._answers.write(GREETING)

    def send(self, answer: Answer) -> None:
        # If the controller is gone, the listening thread ends this process.
        with self._lock, contextlib.suppress(OSError):
            pickle.dump(answer, self._answers)
            self._answers.flush()


def main(setup_file: str) -> None:
    faulthandler.enable()
    channel = _Channel()
    setup: Setup = pickle.loads(Path(setup_file).read_bytes())
    for source in setup.plan.settings.extensions:
        load_extension(source)
    executor = Executor(setup, channel.send)
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    listener = threading.Thread(target=_listen, args=(channel, orders, executor), daemon=True)
    listener.start()
    gc.freeze()  # The catalogue lives for good, and scanning it would slow every collection.
    try:
        while True:
            channel.send(Idle())
            executor.execute(orders.get())
    except RunEnded:
        listener.join()
    except BaseException:
        # The controller sees the process end, and gives the job to a new one.
        traceback.print_exc()
        _exit(1)


def _listen(channel: _Channel, orders: queue.SimpleQueue[Order], executor: Executor) -> None:
    """The end of the pipe ends the process at once, also in the middle of a job."""
    try:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                orders.put(pickle.load(channel.orders))
        executor.close()
    finally:
        _exit(0)


def _exit(status: int) -> NoReturn:
    """Python's own shutdown would wait for the thread that reads the pipe."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
