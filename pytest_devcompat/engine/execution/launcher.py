"""Starts workers with a framework loaded: by forking where that is safe, since an import takes seconds."""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.record import Backend
from pytest_devcompat.engine.execution.process import RequestFailed, Worker, WorkerLost
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.engine.target import Target
from pytest_devcompat.variables import current_variables

CAN_FORK = sys.platform == "linux"
THREAD_LIMITS = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
"""Cases are tiny, and thread pools that spin only slow them. A count that the user has set stays."""


class Launcher:
    """For one framework in one interpreter. Threads may share it."""

    def __init__(self, supervisor: Supervisor, python: str, backend: Backend) -> None:
        self._supervisor, self._python, self._backend = supervisor, python, backend
        self._lock = threading.RLock()
        self._parent: Worker | None = None
        self._description: dict[str, Any] = {}

    def spawn(self, variables: Mapping[str, str], keep: Sequence[int] = ()) -> tuple[Worker, dict[str, Any]]:
        """A new interpreter, and what its framework says of itself."""
        worker = Worker.spawn(
            self._supervisor, self._python, {**THREAD_LIMITS, **current_variables(), **variables}, keep
        )
        try:
            return worker, worker.ask("load", backend=self._backend.package, folder=str(self._backend.folder))
        except RequestFailed:
            worker.stop()
            raise

    def describe_on_cpu(self) -> dict[str, Any]:
        with self._lock:
            self._running_parent()
            return self._description

    def start_on_cpu(self) -> Worker:
        if not CAN_FORK:
            return self.spawn(self._backend.devices.hide_accelerators)[0]
        with self._lock:
            with contextlib.suppress(WorkerLost):  # something killed the parent; the second try has a new one
                return self._fork()
            return self._fork()

    def close(self) -> None:
        with self._lock:
            if self._parent:
                self._parent.stop()
                if CAN_FORK:
                    self._mailbox.close()
            self._parent = None

    def _running_parent(self) -> Worker:
        """A process that has imported the framework, sees no card, and never runs an op."""
        if not (self._parent and self._parent.alive):
            self.close()
            if not CAN_FORK:
                self._parent, self._description = self.spawn(self._backend.devices.hide_accelerators)
                return self._parent
            ours, theirs = socket.socketpair()
            with theirs, contextlib.ExitStack() as on_failure:
                on_failure.enter_context(ours)
                self._parent, self._description = self.spawn(self._backend.devices.hide_accelerators, [theirs.fileno()])
                self._mailbox, self._their_mailbox = ours, theirs.fileno()
                on_failure.pop_all()
        return self._parent

    def _fork(self) -> Worker:
        parent, folder = self._running_parent(), self._supervisor.new_folder()
        (their_requests, requests), (replies, their_replies) = os.pipe(), os.pipe()
        channel = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        theirs = [their_requests, their_replies, os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)]
        with contextlib.suppress(OSError):  # a dead parent shows in the request below
            socket.send_fds(self._mailbox, [b"."], theirs)
        for descriptor in theirs:
            os.close(descriptor)
        pid = parent.ask("fork", mailbox=self._their_mailbox, folder=str(folder))["pid"]

        def wait() -> int | None:
            with self._lock, contextlib.suppress(WorkerLost):
                return parent.ask("reap", pid=pid)["status"] if parent.alive else None
            return None

        return Worker(self._supervisor, pid, channel, folder, wait)


class Launchers:
    """Those of a run, and the supervisor that they share."""

    def __init__(self) -> None:
        self.supervisor = Supervisor()
        self._by_install: dict[tuple[str, str], Launcher] = {}

    def of(self, python: str, framework: str) -> Launcher:
        launcher = Launcher(self.supervisor, python, registry.load(framework))
        return self._by_install.setdefault((python, framework), launcher)

    def of_target(self, target: Target) -> Launcher:
        return self.of(target.python, target.record.framework)

    def close(self) -> None:
        self.supervisor.close()
        for launcher in self._by_install.values():
            launcher.close()
