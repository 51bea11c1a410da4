"""Owns the scratch folder, enforces deadlines, and makes sure that no worker outlives the run."""

from __future__ import annotations

import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_devcompat.engine.execution import reaper

WATCH_INTERVAL = 0.1

Renewal = Callable[[], float | None]
"""Gives the seconds of a new deadline if the process has made progress."""


class RunEnded(BaseException):
    """Unwinds a thread that is still probing when the run is over; the death of its worker is no finding."""


class Supervisor:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="devcompat-"))
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", reaper.__file__, str(self.folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._lock = threading.Lock()
        self._deadlines: dict[int, tuple[float, Renewal]] = {}
        self._overdue: set[int] = set()
        self._ended = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def new_folder(self) -> Path:
        self.raise_if_ended()
        return Path(tempfile.mkdtemp(dir=self.folder))

    def adopt(self, pid: int) -> None:
        if not self._tell_reaper(f"+{pid}"):
            reaper.kill_group(pid)
            raise RunEnded

    def forget(self, pid: int) -> None:
        self._overdue.discard(pid)
        self._tell_reaper(f"-{pid}")

    @contextlib.contextmanager
    def deadline(self, pid: int, seconds: float, renewal: Renewal = lambda: None) -> Iterator[None]:
        """Kills the process if the block lasts longer."""
        self._deadlines[pid] = seconds, renewal
        try:
            yield
        finally:
            with self._lock:
                self._deadlines.pop(pid, None)

    def was_overdue(self, pid: int) -> bool:
        return pid in self._overdue

    def raise_if_ended(self) -> None:
        if self._ended.is_set():
            raise RunEnded

    def close(self) -> None:
        with self._lock:
            self._ended.set()
            assert self._reaper.stdin
            self._reaper.stdin.close()
        self._reaper.wait()

    def _tell_reaper(self, line: str) -> bool:
        with self._lock:
            if self._ended.is_set():
                return False
            assert self._reaper.stdin
            self._reaper.stdin.write(f"{line}\n".encode())
            return True

    def _watch(self) -> None:
        last = time.monotonic()
        while not self._ended.wait(WATCH_INTERVAL):
            # Capped, so that the time for which pytest was suspended makes no worker late.
            passed, last = min(time.monotonic() - last, 5 * WATCH_INTERVAL), time.monotonic()
            with self._lock:
                for pid, (left, renewal) in list(self._deadlines.items()):
                    left = renewal() or left - passed
                    self._deadlines[pid] = left, renewal
                    if left < -WATCH_INTERVAL:
                        self._overdue.add(pid)
                        reaper.kill_group(pid)
