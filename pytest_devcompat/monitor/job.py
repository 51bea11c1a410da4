"""Runs a command, follows all the processes that it starts, and reads their output as it comes."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import FileView
from pytest_devcompat.logs.explanation import Explanation
from pytest_devcompat.logs.finding import LogFinding
from pytest_devcompat.system.memory import held_by

GRACE_SECONDS = 5
"""A job has this long to end by itself after SIGTERM."""
POLL_SECONDS = 0.05
DRAIN_SECONDS = 20
"""The longest wait for the rest of the output of a job that has ended."""
SHORT_DRAIN_SECONDS = 2
"""The same, if the job has left a process behind. That process can keep the output open for ever."""
READ_BYTES = 1 << 16


class Usage(NamedTuple):
    """What all the processes of a job use together."""

    memory: int
    cpu_seconds: float
    """Since the last measurement."""


class Job:
    def __init__(
        self, command: Sequence[str], view: FileView, on_output: Callable[[bytes], None] | None = None
    ) -> None:
        """Starts the command. `on_output` is called from another thread. Raises SetupError if it cannot start."""
        self._popen = _start(command, view)
        self._on_output = on_output
        self._cpu_seconds = {psutil.Process(self._popen.pid): 0.0}
        """Each known process of the job, with its CPU time at the last measurement."""
        self._explanation = Explanation()
        self._is_explaining = True
        self._explanation_lock = threading.Lock()
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    @property
    def pids(self) -> set[int]:
        # Another thread calls this, so it works on a copy.
        return {process.pid for process in list(self._cpu_seconds)}

    def wait(self, seconds: float) -> int | None:
        """Returns the exit status, or None if the job still runs after that time."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(seconds)
        return self._popen.returncode

    def usage(self) -> Usage:
        memory = 0
        cpu_seconds = 0.0
        for process in self.living_processes():
            with contextlib.suppress(psutil.Error):
                times = process.cpu_times()
                total = times.user + times.system
                cpu_seconds += total - self._cpu_seconds[process]
                self._cpu_seconds[process] = total
                memory += held_by(process)
        return Usage(memory, cpu_seconds)

    def stop(self) -> None:
        """Asks the job's processes to end, and kills those that do not."""
        for process in self.living_processes():
            with contextlib.suppress(psutil.Error):
                process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        while self.living_processes() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        self.kill()

    def kill(self) -> None:
        for process in self.living_processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        self._popen.wait()

    def findings(self) -> list[LogFinding]:
        """The errors in the output so far. Later output still goes to `on_output`, but is not judged."""
        if self._popen.returncode is not None:
            self._reader.join(SHORT_DRAIN_SECONDS if self.living_processes() else DRAIN_SECONDS)
        with self._explanation_lock:
            self._is_explaining = False
            return self._explanation.findings()

    def living_processes(self) -> list[psutil.Process]:
        """A process whose parent has ended is included, if an earlier call has seen it."""
        descendants: set[psutil.Process] = set()
        for process in list(self._cpu_seconds):
            try:
                if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
                    del self._cpu_seconds[process]
                elif process not in descendants:
                    descendants.update(process.children(recursive=True))
            except psutil.Error:
                del self._cpu_seconds[process]
        for process in descendants.difference(self._cpu_seconds):
            with contextlib.suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    self._cpu_seconds[process] = 0.0
        return list(self._cpu_seconds)

    def _read_output(self) -> None:
        assert self._popen.stdout
        while block := os.read(self._popen.stdout.fileno(), READ_BYTES):
            with self._explanation_lock:
                if self._is_explaining:
                    self._explanation.feed(block)
            if self._on_output:
                # If this thread died of a full disk or a closed terminal, the job would block on its next write.
                with contextlib.suppress(OSError, ValueError):
                    self._on_output(block)


def _start(command: Sequence[str], view: FileView) -> subprocess.Popen[bytes]:
    program, *arguments = command
    try:
        # A view starts a wrapper first, so Popen would not notice that the program is missing.
        if not (shutil.which(program) or os.path.exists(program)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        arguments = [view.argument(argument) for argument in arguments]
        return subprocess.Popen(
            view.command([program, *arguments]),
            cwd=view.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={"PYTHONUNBUFFERED": "1", **os.environ, **view.variables()},
        )
    except OSError as error:
        message = f"cannot start {program}: {error.strerror}."
        if " " in program:
            message += " Give the program and each argument as a word of its own."
        raise SetupError(message) from None
