"""A command and all that it starts, with its output read as it comes."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import psutil

from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import FileView
from pytest_devcompat.logs.explanation import Explanation
from pytest_devcompat.system.memory import held_by

GRACE_SECONDS = 5
DRAIN_SECONDS = 2
"""A process that the job has left behind can hold its output open for good."""


class Job:
    def __init__(self, command: Sequence[str], on_output: Callable[[bytes], None], view: FileView) -> None:
        try:
            if not (shutil.which(command[0]) or os.path.exists(command[0])):  # in a view it would show too late
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            self._popen = subprocess.Popen(
                view.command([command[0], *map(view.argument, command[1:])]),
                cwd=view.folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={"PYTHONUNBUFFERED": "1", **os.environ, **view.variables()},
            )
        except OSError as error:
            advice = " Give the program and each argument as a word of its own." * (" " in command[0])
            raise SetupError(f"cannot start {command[0]}: {error.strerror}.{advice}") from None
        self._family = {psutil.Process(self._popen.pid): 0.0}
        self._explanation, self._lock = Explanation(), threading.Lock()
        self._is_heard = True
        self._reader = threading.Thread(target=self._read, args=(on_output,), daemon=True)
        self._reader.start()

    @property
    def pids(self) -> set[int]:
        return {process.pid for process in list(self._family)}

    def wait(self, seconds: float) -> int | None:
        """Its exit status, if it has ended by then."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(seconds)
        return self._popen.returncode

    def usage(self) -> tuple[int, float]:
        """The memory of all its processes, and the CPU seconds that they have used since the last call."""
        held, seconds = 0, 0.0
        for process in self._living():
            with contextlib.suppress(psutil.Error):
                total = sum(process.cpu_times()[:2])
                seconds, self._family[process] = seconds + total - self._family[process], total
                held += held_by(process)
        return held, seconds

    def stop(self, grace: float = GRACE_SECONDS) -> None:
        living, end = self._living(), time.monotonic() + grace
        for signal in ("terminate", "kill") if grace else ("kill",):
            for process in living:
                with contextlib.suppress(psutil.Error):
                    getattr(process, signal)()
            while (living := self._living()) and time.monotonic() < end:
                time.sleep(0.05)
        self._popen.wait()

    def left_behind(self) -> int:
        return len(self._living())

    def findings(self) -> list[dict[str, Any]]:
        """In its output. What it prints after this call is passed on, and not judged."""
        if self._popen.returncode is not None:
            self._reader.join(DRAIN_SECONDS if self._living() else 10 * DRAIN_SECONDS)
        with self._lock:
            self._is_heard = False
            return self._explanation.findings()

    def _living(self) -> list[psutil.Process]:
        """One whose parent has ended is still followed, if it was seen before that."""
        descendants: set[psutil.Process] = set()
        for process in list(self._family):
            try:
                if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
                    del self._family[process]
                elif process not in descendants:
                    descendants.update(process.children(recursive=True))
            except psutil.Error:
                del self._family[process]
        for process in descendants - set(self._family):
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    self._family[process] = 0.0
        return list(self._family)

    def _read(self, on_output: Callable[[bytes], None]) -> None:
        assert self._popen.stdout
        while block := os.read(self._popen.stdout.fileno(), 1 << 16):
            with self._lock:
                if self._is_heard:
                    self._explanation.feed(block)
            with contextlib.suppress(OSError, ValueError):  # a full disk or a closed terminal must not block the job
                on_output(block)
